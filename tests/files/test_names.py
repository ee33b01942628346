"""CSV that we write, and the station table."""

import csv
import io

import pytest

from monitor.config.root import Config
from monitor.files.csv_out import CsvWriter
from monitor.files.recordings import Recordings
from monitor.files.station_table import read_station_table
from monitor.records import Sample, UserError, format_time
from tests.support.decoding import T0

NAMES = ["=1+1", "+a", "-a", "@a", "'=a", "''=a", "'s-Hertogenbosch", "'", " a ", "' a", 'a;=b,"c"']
NAMES += ["007", "time", "'time", "Station", "channel", "value", "供水温度"]


def test_names_stay_text_and_come_back_exactly(tmp_path):
    path, channels = tmp_path / "out.csv", tuple(sorted(NAMES))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = CsvWriter(file, ["time", "station"], channels)
        for station in NAMES:
            writer.write([format_time(T0), station, *[-1.234] * len(NAMES)])
    cells = {cell for row in csv.reader(path.read_text("utf-8").splitlines()) for cell in row}
    assert {cell for cell in cells if cell.startswith(("=", "+", "-", "@"))} == {"-1.234"}
    assert [sample for _, sample in Recordings([path], Config())] == [
        Sample(station, T0, channels, (-1.234,) * len(NAMES)) for station in channels
    ]


def test_channels_that_are_called_like_flags_or_ids_come_back(tmp_path):
    channels = (
        "a",
        "a_quality",
        "device_id",
        "quality",
        "sensor",
        "status",
        "utc_offset",
        "valid",
        "value",
    )
    samples = [Sample("s", T0 + n, channels, (float(n % 2),) * len(channels)) for n in range(8)]
    with (tmp_path / "out.csv").open("w", newline="") as file:
        writer = CsvWriter(file, ["time", "station"], channels)
        for sample in samples:
            writer.write([format_time(sample.time), "s", *sample.values])
    assert [sample for _, sample in Recordings([tmp_path / "out.csv"], Config())] == samples


def test_missing_numbers_are_empty_cells():
    stream = io.StringIO()
    CsvWriter(stream, "abcd").write([None, float("nan"), -2, 0.1])
    assert stream.getvalue() == "a,b,c,d\n,,-2,0.1\n"


def test_station_table(tmp_path):
    path = tmp_path / "stations.csv"
    path.write_text(
        "\ufeffStations\r\n\r\nNAME;Station;Rated load (kW);Zone;\r\n"
        "Åsen skole;007;1.250;north;\r\n;;;;\r\n'=B;no;12,5\r\n;Total;1.262,5\r\n",
        "utf-8",
    )
    assert read_station_table(path) == {
        "007": {"name": "Åsen skole", "rated_load": "1250", "Zone": "north"},
        "no": {"name": "=B", "rated_load": "12.5"},
    }


@pytest.mark.parametrize("units", ["", ",,kW\n", "[-],,[kW]\n", "Unit,-,kW\n"])
def test_a_station_table_with_units(units, tmp_path):
    path = tmp_path / "stations.csv"
    path.write_text(f"station,name,rated load\n{units}Mu\u0308hle,,300 kW\nB,,1.2 MW\n", "utf-8")
    assert read_station_table(path) == {"Mühle": {"rated_load": "300"}, "B": {"rated_load": "1200"}}


def test_a_group_cell_may_differ_in_case_but_must_name_a_group():
    groups = {"Pumps": {"channels": {"current": {"max": 9}}}}
    config = Config(station_table="stations.csv", groups=groups)
    assert (
        config.with_table({"a": {"group": "PUMPS"}}).settings_for("a").channel("current").max == 9
    )
    with pytest.raises(UserError, match=r"a is in the group 'pump'.*one of Pumps"):
        config.with_table({"a": {"group": "pump"}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name,address\nA,B\n", "`station` column"),
        (b"station,name\n1,A\n1,B\n", "line 3: '1' has a row already"),
        (b"station,address\n1,Main St 1, Oslo\n", "line 2: more cells"),
        (b"station,rated_load\n1,300 kW\n2,4 bar\n", "line 3: the rated load '4 bar'"),
        (b"station;rated_load\n1;1,250\n", "1250 or 1.25"),
        (b"station,name\n1,\xc5sen\n", "UTF-8 CSV"),
    ],
)
def test_a_bad_station_table_is_explained(content, message, tmp_path):
    (tmp_path / "stations.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_station_table(tmp_path / "stations.csv")


@pytest.mark.parametrize("header", ["customer_id", "Kundennummer", "Meter ID", "Installation No"])
def test_a_station_table_may_call_its_id_as_the_export_does(header, tmp_path):
    (tmp_path / "stations.csv").write_text(f"name,{header}\nSchool,007\n", "utf-8")
    assert read_station_table(tmp_path / "stations.csv") == {"007": {"name": "School"}}
