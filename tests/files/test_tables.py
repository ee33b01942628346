"""Tables as people export them give the same samples as the clean file, or say what is unclear."""

import json
import random
import sys
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from msgspec.structs import astuple

from monitor.config.folder import TableSettings
from monitor.config.root import Config
from monitor.files.recordings import Recordings
from monitor.records import Sample, UserError
from tests.support.decoding import T0, values

START = datetime(2026, 3, 12, 23, 0)
ROWS = [
    (START + timedelta(minutes=30 * n), station, 1234.5 + n, -0.25 * n)
    for n in range(4)
    for station in ("007", "Åsen")
]
EXPECTED = [
    Sample(station, moment.replace(tzinfo=UTC).timestamp(), ("flow", "supply"), (flow, supply))
    for moment, station, supply, flow in ROWS
]


def table(header="time,station,supply,flow", row="{0:%FT%TZ},{1},{2},{3}", rows=ROWS):
    return "\n".join([header, *(row.format(*cells) for cells in rows)]) + "\n"


def dated(spelling):
    return table(row='"{0:' + spelling + '}",{1},{2},{3}')


CLEAN = table()
SEMICOLONS = CLEAN.replace(",", ";")
LONG = [(t, s, name, row[i]) for i, name in enumerate(("supply", "flow")) for t, s, *row in ROWS]
SAME = {
    "clean": CLEAN,
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "padded names": CLEAN.replace("007", "007\0\0"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "grouped digits": SEMICOLONS.replace(".", ",").replace(";123", ";1.23").replace(";-", ";−"),
    "quoted groups": table(row='{0:%FT%TZ},{1},"{2:,}",{3}'),
    "title": "Plant report, March\nDate,2026-04-01 10:00\nUnit,metric\n\n" + CLEAN,
    "units and total": table("time,station,supply,flow\n,,°C,m3/h") + ",,,\n\nTotal,,9,9\n",
    "newest first": table(rows=ROWS[::-1]),
    "by station": table(rows=sorted(ROWS, key=lambda row: row[1])),
    "long": table("Time,Station,Channel,Value", rows=LONG),
    "other script": "报表\n" + table("记录时刻,站点,supply,flow"),
    "index column": table(",TIMESTAMP,STATION,supply,flow", "5,{0},{1},{2},{3}"),
    "date and time": table("Date,Time,station,supply,flow", "{0:%d.%m.%Y,%H:%M},{1},{2},{3}"),
    "midnight and time": table("d,t,station,supply,flow", "{0:%F 00:00:00,%T},{1},{2},{3}"),
    "epoch ms": table(
        "t,station,flow,supply",
        "{0:.0f},{1},{2},{3}",
        [(s.time * 1e3, s.station, *s.values) for s in EXPECTED],
    ),
    **{
        spelling: dated(spelling)
        for spelling in (
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M:%S %p",
            "%d-%b-%y %H:%M:%S.000",
            "%B %d, %Y %H:%M",
            "%Y年%m月%d日 %H:%M",
            "%Y%m%d%H%M%S",
        )
    },
}
UNEVEN = "time,Foo,value\n" + "".join(f"2026-01-0{n},{x},1\n" for n, x in enumerate("xxyxxy", 1))
NUMBERED = "time,n,a\n" + "".join(f"2026-01-0{day},{n},{day}\n" for day in (1, 2) for n in (5, 6))


@pytest.fixture
def read(tmp_path):
    def read(content, config=None, **options):
        path = tmp_path / "pump.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        read.last = Recordings([path], Config(**config or {}), TableSettings(**options))
        return [sample for _, sample in read.last]

    return read


@pytest.mark.parametrize("name", SAME)
def test_same_as_the_clean_file(name, read):
    assert [sample.replace(units=()) for sample in read(SAME[name])] == EXPECTED


@pytest.mark.parametrize(
    ("content", "option", "value", "first"),
    [
        ("time,a\n03/04/2026,1\n", "date_order", "mdy", (1_772_582_400, 1)),
        ("time,a\n03/04/2026,1\n", "date_order", "dmy", (1_775_174_400, 1)),
        ("time,°C\n2026-01-01,1\n".encode("cp1252"), "encoding", "cp1252", (T0, 1)),
        ("time,a\n2026-01-01,1\n".encode("utf-16-le"), "encoding", "utf-16-le", (T0, 1)),
        ("made,to,a\n2025-12-31,2026-01-01,1\n", "time_column", "To", (T0, 1)),
        ("time,timestamp,a\n2025-12-31,1767225600,1\n", "time_column", "timestamp", (T0, 1)),
        ("time;a\n2026-01-01;1,234\n", "decimal", "comma", (T0, 1.234)),
        ("time;a\n2026-01-01;1.234\n", "decimal", "comma", (T0, 1234)),
        ("time,a\n46023.5,1\n", "time_unit", "excel", (T0 + 43_200, 1)),
        (UNEVEN, "station_column", "Foo", (T0, 1)),
        (UNEVEN, "channel_column", "foo", (T0, 1)),
        (UNEVEN, "ignore_column", ["foo"], (T0, 1)),
        (NUMBERED, "station_column", "n", (T0, 1)),
        (
            "time,tag,value,quality\n2026-01-01,a,1,0\n2026-01-02,a,2,1\n",
            "good_quality",
            "0",
            (T0, 1),
        ),
        ("time a\n2026-01-01 1\n", "delimiter", " ", (T0, 1)),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(content, option, value, first, read):
    with pytest.raises(UserError, match="--" + option.replace("_", "-").removesuffix("s")):
        read(content)
    sample = read(content, **{option: value})[0]
    assert (sample.time, sample.values[0]) == first


def test_evidence_far_down_the_file_settles_a_doubt(read):
    first = read("time;a\n" + "03/04/2026;1,234\n" * 500 + "13/04/2026;0,5\n")[0]
    assert (first.time, first.values) == (1_775_174_400, (1.234,))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("2026-01-01 1\n2026-01-02 2\n", "no header row"),
        ("a,b\n1,2\n", "no time column"),
        ("time,a\n2026-01-01,1,5\n", "line 2: no row can be read: more cells"),
        ('time,a\n2026-01-01,"1\n2026-01-02,2\n', "line 2: not valid CSV"),
        ("time,a\n13/04/2026,1\n04/14/2026,1\n", "does not fit the date order"),
        ("time,a\n2026-01-01 10:00 CST,1\n", "set `timezone`.*America/Chicago or Asia/Shanghai"),
        ("time,a\n2026-01-01,950\n2026-01-02,1.2 K\n", "'a' shortens thousands"),
        (
            "Tag:,A\n\ntime,a\n2026-01-01,1\n2026-01-02,1\nTag:,B\ntime,a\n2026-01-01,2\n",
            "line 7: another table",
        ),
        pytest.param(
            "time,a\n2026-01-01," + "1," * 2_000_000, "line 2: longer than", id="long line"
        ),
        pytest.param("time," * 30_000, "more than 20,000 columns", id="wide"),
        ('{"not": "a capture"}\n', "holds no messages"),
    ],
)
def test_an_unusable_file_is_explained(content, message, read):
    with pytest.raises(UserError, match=message):
        read(content)


def test_everything_left_out_is_counted(read):
    cells = ["Bad", "#N/A", "", "NaN", "1_0", "-127", "on"]
    rows = "".join(f"{T0 + n:.0f},s,{cell},9\n" for n, cell in enumerate(cells))
    config = {"channels": {"outdoor_temp": {"missing": [-127]}, "rssi": {"role": "ignore"}}}
    faults = f"soon,s,1,1\n{T0},,1,1\n{T0},s,1,1,1\n{T0},a\tb,1,1\n"
    samples = read("time,station,Outdoor Temp,RSSI\n" + rows + faults, config)
    assert samples == [Sample("s", T0 + 6, ("outdoor_temp",), (1,))]
    assert read.last.missing_cells == {("s", "outdoor_temp"): 5}
    assert read.last.rejections == {"bad_time": 1, "no_station": 1, "bad_row": 1, "bad_name": 1}


def test_bad_quality_is_missing(read):
    content = "time,TagName,Value,Quality\n2026-01-01,a,0,Bad\n2026-01-01,b,2,Good\n"
    assert values(read(content)) == {"b": 2}


def test_times_are_kept_and_repeats_keep_their_order(read):
    samples = read("timestamp,value\n2026-01-01,3\n1970-01-02,2\n1970-01-02,1\n")
    assert [astuple(sample)[:4] for sample in samples] == [
        ("pump", 86_400, ("value",), (2,)),
        ("pump", 86_400, ("value",), (1,)),
        ("pump", T0, ("value",), (3,)),
    ]


def test_rows_in_the_future_are_refused_by_name(tmp_path):
    path, soon = tmp_path / "a.csv", datetime.now(UTC) + timedelta(days=1)
    path.write_text(f"time,x\n2062-01-01,1\n{datetime.now(UTC)},2\n{soon},3\n2062-01-02,4\n")
    for past_only, kept in ((False, [2, 3]), (True, [2])):
        recordings = Recordings([path], Config(), past_only=past_only)
        assert [sample.values[0] for _, sample in recordings] == kept
        [said] = recordings.left_out()
        assert "a.csv, line 2: 2062-01-01T00:00:00Z is in the future; a.csv, line 5" in said


def test_reading_nothing_is_an_error(read):
    assert read("time,a\n2026-01-01,Bad\n") == []
    with pytest.raises(UserError, match=r"no readings.*\n  1 cells without"):
        read.last.require_readings()


def test_a_header_that_says_utc_overrides_the_timezone(read):
    assert read("Time (UTC),a\n2026-01-01 00:00,1\n", {"timezone": "Asia/Tokyo"})[0].time == T0


@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize("order", ["oldest", "newest", "station", "clock"])
def test_the_repeated_hour(order, minutes, read):
    zone, start = ZoneInfo("Europe/Oslo"), 1_792_882_800  # 01:00 on the night of the change
    times = range(start, start + 4 * 3600, minutes * 60)
    rows = [(f"{datetime.fromtimestamp(t, zone):%F %T}", s, t) for t in times for s in "ab"]
    rows = {
        "oldest": rows,
        "newest": rows[::-1],
        "station": sorted(rows, key=lambda row: row[1]),
        "clock": sorted(rows),
    }[order]
    samples = read(table("time,station,true", "{},{},{}", rows), {"timezone": zone})
    assert [(s.time, s.values[0]) for s in samples] == [(t, t) for t in times for _ in "ab"]


def test_rows_of_one_time_and_station_keep_their_order(read):
    rng = random.Random(1)
    rows = [(rng.randrange(300), rng.choice("abc"), n) for n in range(3000)]
    samples = read(table("time,station,n", "{},{},{}", rows))
    assert [(s.time, s.station, *s.values) for s in samples] == sorted(rows)


def test_tables_and_captures_merge_by_arrival(tmp_path):
    (tmp_path / "b.csv").write_text(table("time,x", "{},1", [(T0 + n,) for n in range(2000)]))
    (tmp_path / "a.csv").write_text(f"time,x\n{T0 + 1},1\n")
    message = {"tst": T0 + 0.5, "topic": "plant/c", "payload": {"ts": T0 - 60, "x": 1}}
    (tmp_path / "c.txt").write_text(json.dumps(message))
    fractions = []
    found = list(Recordings(tmp_path.iterdir(), Config(), TableSettings(), fractions.append))
    assert [(arrival - T0, s.station, s.time - T0) for arrival, s in found[:4]] == [
        (0, "b", 0),
        (0.5, "c", -60),
        (1, "a", 1),
        (1, "b", 1),
    ]
    assert fractions == sorted(fractions) and 0 < fractions[0] < fractions[-1] == 1


def test_workbooks(tmp_path):
    def read(**options):
        book.save(tmp_path / "book.xlsx")
        found = Recordings([tmp_path / "book.xlsx"], Config(), TableSettings(**options))
        return [sample for _, sample in found]

    book = openpyxl.Workbook()
    book.active.append(["Exported by the control room"])
    for row in [("Title",), (), ("time", "station", "supply", "flow"), *ROWS]:
        (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
    assert read() == EXPECTED
    other = book.create_sheet("Other")
    other.append(["Date", "Time", "Station", "a", "b"])
    other.append([date(2026, 1, 1), time(0, 1), 7, 1.234, "#N/A"])
    with pytest.raises(UserError, match="Data, Other with --sheet"):
        read()
    assert read(sheet="Other") == [Sample("7", T0 + 60, ("a",), (1.234,))]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_a_stray_far_cell_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in [("time", "station", "supply", "flow"), *ROWS]:
        book.active.append(row)
    book.active["Z1048576"] = "x"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(UserError, match="stray cell"):
        list(Recordings([tmp_path / "book.xlsx"], Config()))


def test_damaged_tables_give_samples_or_a_message(read):
    rng, outcomes = random.Random(1), set()
    for _ in range(400):
        content = list(rng.choice(list(SAME.values()))[:200])
        for _ in range(4):
            content[rng.randrange(len(content))] = rng.choice([*',;"\n\0-/.:09a ', ""])
        try:
            samples = read("".join(content))
        except UserError:
            outcomes.add("message")
        else:
            outcomes.add("samples")
            assert samples == sorted(samples, key=lambda sample: sample.time)
    assert outcomes == {"message", "samples"}
