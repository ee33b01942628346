"""`stationwatch rank` on meter files, against the same sums worked out with the csv module."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta
from statistics import median

import pytest

from monitor.cli.main import app
from monitor.records import UserError

HEADER = ["customer_id", "meter_id", "time", "energy_kwh", "volume_m3"]
CHANNELS = {
    "energy_kwh": {"means": "heat_power", "counter": True},
    "volume_m3": {"means": "flow", "counter": True},
}
# A customer's heat in kWh a day, and its cooling.
FLEET = {str(n): (60 + 7 * n, 33 + n % 5) for n in range(1, 10)}
FLEET |= {"school": (7000, 29), "house": (60, 20), "good": (900, 45)}
FIRST = datetime(2026, 1, 1, tzinfo=UTC)


def meter(customer, kwh, cooling, days=(0, 20), hours=24, number=None):
    """Rounded registers. From day 10 the load halves, and all cool less."""
    rng, energy, volume = random.Random(customer), 5000.0, 120.0
    for hour in range(days[1] * 24 + 1):
        if hour >= days[0] * 24 and not hour % hours:
            time = f"{FIRST + timedelta(hours=hour):%FT%TZ}"
            yield [customer, number or f"7{customer}", time, round(energy), round(volume, 2)]
        heat = kwh / 24 * rng.uniform(0.5, 1.5) * (1 if hour < 240 else 0.5)
        energy, volume = (
            energy + heat,
            volume + heat / 1.163 / cooling * (1 if hour < 240 else 1.25),
        )


def fleet(**options):
    return [row for name, size in FLEET.items() for row in meter(name, *size, **options)]


def by_hand(rows, since="", until="9"):
    """Last reading less first, for each customer."""
    used = {}
    for name in {row[0] for row in rows}:
        first, *_, last = sorted(
            row[2:] for row in rows if row[0] == name and since <= row[2] <= until
        )
        days = (datetime.fromisoformat(last[0]) - datetime.fromisoformat(first[0])).days
        used[name] = last[1] - first[1], last[2] - first[2], days
    sound = median(heat / volume / 1.163 for heat, volume, _ in used.values())
    found = {
        name: {
            "cooling": heat / volume / 1.163,
            "sound_cooling": sound,
            "heat": heat / days,
            "excess_flow": (volume - heat / 1.163 / sound) / days,
            "days": days,
        }
        for name, (heat, volume, days) in used.items()
    }
    return dict(sorted(found.items(), key=lambda item: -item[1]["excess_flow"]))


def agrees(found, expected, **tolerance):
    assert [*found] == [*expected]
    for name, figures in expected.items():
        own = {key: found[name][key] for key in figures}
        assert own == pytest.approx(figures, **{"abs": 1e-3} | tolerance)
    return True


@pytest.fixture
def rank(tmp_path, capsys):
    def rank(*tables, header=HEADER, options=("--json",), table=None, **settings):
        paths = [tmp_path / f"{number}.csv" for number in range(len(tables))]
        for place, rows in enumerate(tables):
            if isinstance(rows, bytes):
                paths[place] = paths[place].with_suffix(".csv.gz")
                paths[place].write_bytes(gzip.compress(rows))
            else:
                paths[place].write_text(
                    "".join(f"{','.join(map(str, r))}\n" for r in [header, *rows])
                )
        if table:
            (tmp_path / "table.csv").write_text(table)
            settings["station_table"] = "table.csv"
        (config := tmp_path / "c.yaml").write_text(json.dumps({"channels": CHANNELS} | settings))
        app(["rank", *map(str, paths), "-c", str(config), *options], standalone_mode=False)
        printed, rank.said = capsys.readouterr()
        if "--json" in options:
            return {row["station"]: row for row in json.loads(printed)}
        return printed

    return rank


@pytest.fixture(params=["by rows", "by columns"])
def either_reader(request, monkeypatch):
    if request.param == "by columns":
        monkeypatch.setattr("monitor.meters.loading.COLUMNAR_BYTES", 0)
        monkeypatch.setattr("monitor.meters.loading.LOOKAHEAD", 30)
        monkeypatch.setattr("monitor.meters.columnar._BLOCK_BYTES", 4000)


@pytest.mark.parametrize("hours", [1, 24])
def test_hourly_and_daily_readings_give_the_figures_worked_out_by_hand(hours, rank, either_reader):
    found = rank(fleet(hours=hours))
    assert agrees(found, by_hand(fleet())) and rank.said == ""
    assert [*found][:2] == ["school", "house"] and [*found][-1] == "good"


def test_a_period(rank):
    since, until = "2026-01-05T00:00:00Z", "2026-01-15T00:00:00Z"
    found = rank(fleet(), options=["--json", "--since", since, "--until", until])
    assert agrees(found, by_hand(fleet(), since, until))
    with pytest.raises(UserError, match="must be after"):
        rank(fleet(), options=["--since", until, "--until", since])


def test_months_that_overlap_and_come_in_any_order(rank, either_reader):
    assert agrees(rank(fleet(days=(8, 20))[::-1], fleet(days=(0, 10))), by_hand(fleet()))


@pytest.mark.parametrize("spelling", ["danish", "long", "scattered", "untidy", "late decimals"])
def test_other_spellings_of_the_same_readings(spelling, rank, either_reader):
    rows, settings = fleet(), {}
    lines = [",".join(map(str, row)) for row in [HEADER, *rows]]
    if spelling == "danish":
        settings = {"timezone": "Europe/Copenhagen"}
        lines = ["Forbrug", "", "Kundenummer;Adresse;Dato;Tid;energy_kwh [MWh];volume_m3 [l];"]
        for c, _, t, e, v in rows:
            mwh = f"{e / 1000:.4f}".replace(".", ",")
            lines += [f'{c};"Vej; {c}";{t[8:10]}.01.2026;01:00;{mwh};{v * 1000:.0f};']
    elif spelling == "long":
        lines = ["customer_id,time,register,value,unit,quality"]
        for c, _, t, e, v in rows:
            lines += [
                f"{c},{t},energy_kwh,{e * 0.0036:.4f},GJ,Good",
                f"{c},{t},volume_m3,{v},m3,Good",
            ]
            lines += [f"{c},{t[:11]}06:00:00Z,volume_m3,0,m3,Bad"]
    elif spelling == "scattered":
        lines = [line.replace("T00:00:00Z", " 01:07:30.5+01:00") for line in lines]
    elif spelling == "untidy":
        lines[70] = lines[70].rpartition(",")[0] + ",n/a"
        lines[90:90] = ["", "# checked", lines[0], ",7,2026-01-02,1,1", "1,7,never,1,1", "Total,12"]
    else:
        lines = [line.replace(",", ";").replace(".", ",") for line in lines]
        lines[1:1] = [f"idle;1;2025-{n // 25 + 1:02}-{n % 25 + 1:02};5;5" for n in range(250)]
    found = rank("\r\n".join(lines).encode(), **settings)
    assert found.pop("idle", {"reason": "idle"})["reason"]
    assert agrees(found, by_hand(rows))
    assert ("1 no station" in rank.said) == (spelling == "untidy")


def test_a_second_table_far_down_a_file(rank, either_reader):
    rows = fleet()
    swapped = [[*row[:3], row[4], row[3]] for row in [HEADER, *rows[105:]]]
    assert agrees(rank(rows[:105] + swapped), by_hand(rows))


@pytest.mark.parametrize("trouble", ["swap", "unmarked swap", "leap", "zero", "dip", "wrong year"])
def test_a_swapped_meter_or_a_glitch_hardly_changes_the_figures(trouble, rank, either_reader):
    rows = fleet()
    expected = by_hand(rows)["school"]
    school = [row for row in rows if row[0] == "school"]
    if trouble == "zero":
        school[5][3:] = school[6][3:] = 0, 0
    elif trouble == "dip":
        school[5][4] = 12
    elif trouble == "wrong year":
        school[5][2] = "2062-01-06T00:00:00Z"
    for row in school[6:] if "swap" in trouble or trouble == "leap" else ():
        row[1] = "new" if trouble == "swap" else row[1]
        row[3:] = (
            (row[3] + 9e6, row[4] + 3e5) if trouble == "leap" else (row[3] - 4e4, row[4] - 900)
        )
    found = rank(rows)
    assert len(found) == len(FLEET) and 18 <= found["school"]["days"] <= 20
    for figure in ("cooling", "excess_flow"):
        assert found["school"][figure] == pytest.approx(expected[figure], 0.06)


def test_a_station_with_part_of_the_period_is_held_against_its_peers_then(rank):
    found = rank([*fleet(), *meter("new", 5000, 35, days=(10, 20))])["new"]
    late = by_hand(fleet(), since="2026-01-11")
    assert found["sound_cooling"] == pytest.approx(late["1"]["sound_cooling"], 0.01)
    assert found["days"] == 10 and abs(found["excess_flow"]) < 1


def test_peers_by_a_column_of_the_station_table(rank):
    flats = [row for n in (1, 2, 3) for row in meter(f"flats{n}", 3000, 21 + n)]
    table = "customer_id,type\nschool,school\n" + "".join(f"flats{n},flats\n" for n in (1, 2, 3))
    everyone = by_hand(fleet() + flats)["school"]["sound_cooling"]
    for way in ({"worklist": {"peers_by": "type"}}, {"options": ["--json", "--peers-by", "type"]}):
        found = rank(fleet() + flats, table=table, **way)
        assert (found["flats2"]["excess_flow"], found["flats2"]["peers"]) == (0, "flats")
        assert found["school"]["sound_cooling"] == pytest.approx(everyone, abs=1e-3)
        assert "too few stations share its `type`" in rank.said
    with pytest.raises(UserError, match=r"no column 'kind'\. Its columns: type"):
        rank(flats, table=table, options=["--peers-by", "kind"])


def test_money_by_the_day_and_by_the_year(rank):
    tariff = "max(0, sound_cooling - cooling) * heat / 1000 * price + 0 * abs(excess_flow)"
    worklist = {"impact": tariff, "impact_unit": "kr/day", "sound_cooling": 30}
    table = "customer_id,name,price\nschool,=Åsen,6\n"
    found = rank(fleet(), worklist=worklist, table=table)
    school = by_hand(fleet())["school"]
    daily = (30 - school["cooling"]) * school["heat"] / 1000 * 6
    assert found["school"]["impact"] == {"value": pytest.approx(daily, 1e-4), "unit": "kr/day"}
    yearly = {"value": pytest.approx(365 * daily, 1e-4), "unit": "kr/year"}
    assert found["school"]["impact_per_year"] == yearly
    assert found["house"]["impact"]["unit"] == "m³/day" and "cannot be worked out" in rank.said

    text = rank(fleet(), worklist=worklist, table=table, options=["--limit", "1"])
    assert f"{365 * daily:,.0f} kr" in text.splitlines()[1] and "would save" in text
    printed = rank(fleet(), worklist=worklist, table=table, options=["--csv"])
    first, *others = csv.DictReader(io.StringIO(printed))
    assert (first["name"], len(others)) == ("'=Åsen", len(FLEET) - 1)
    assert float(first["impact.value"]) == found["school"]["impact"]["value"]


@pytest.mark.parametrize("area", ["1.250,5", "1 250,5", "1250.5", "1250,5 m²"])
def test_a_formula_reads_the_station_tables_numbers_as_a_spreadsheet_writes_them(area, rank):
    table = f"customer_id;area\nschool;{area}\n"
    found = rank(fleet(), worklist={"impact": "area", "impact_unit": "m²"}, table=table)
    assert found["school"]["impact"]["value"] == 1250.5
    with pytest.raises(UserError, match="could be a decimal or a whole number"):
        rank(fleet(), worklist={"impact": "area"}, table="customer_id;area\nschool;1.250\n")


def test_an_id_that_was_saved_as_a_float_is_the_same_customer(rank):
    months = meter("70", 50, 20, days=(0, 5)), meter("70.0", 50, 20, days=(5, 10))
    found = rank(fleet(), *months, table="customer_id,name\n70.0,Mill\n")
    assert (found["70"]["days"], found["70"]["name"], "70.0" in found) == (10, "Mill", False)


def test_stations_that_cannot_be_ranked_come_last_and_say_why(rank):
    odd = [*meter("away", 0, 30), *meter("once", 50, 30, days=(0, 0))]
    odd += [[*row[:4], ""] for row in meter("no volume", 50, 30)]
    odd += [[*row[:4], 7] for row in meter("still", 50, 30)]
    odd += [[*row[:3], 1000 * row[3], row[4]] for row in meter("in Wh", 50, 30)]
    odd += [*meter("twins", 50, 30), *meter("twins", 90, 20)]
    found = rank(fleet() + odd)
    assert agrees({name: found.pop(name) for name in [*found][: len(FLEET)]}, by_hand(fleet()))
    words = {"away": "no heat", "in Wh": "`unit`", "no volume": "no volume", "once": "too few"}
    words |= {"still": "stands still", "twins": "several values"}
    assert [*found] == [*words]
    for name, row in found.items():
        assert words[name] in row["reason"] and row["reason"] in rank.said
        assert [row[key] for key in ("cooling", "heat", "excess_flow", "impact")] == [None] * 4


def test_a_ranking_without_figures_says_what_to_do(rank):
    alone = [*meter("a", 50, 20)]
    assert "sound_cooling" in rank(alone)["a"]["reason"]
    assert rank(alone, worklist={"sound_cooling": 30})["a"]["excess_flow"] > 0
    assert "init heating --from" in rank(alone, channels={})["a"]["reason"]
    totals = {"energy_kwh": {"means": "energy"}, "volume_m3": {"means": "volume"}}
    assert "counter: true" in rank(alone, channels=totals)["a"]["reason"]
    assert "No substation" in rank(fleet(), options=["--since", "2026-06-01"])
    assert "no readings in this period" in rank.said


@pytest.mark.parametrize(
    ("header", "values", "counters"),
    [
        (["supply_temp", "return_temp", "flow"], lambda day: (70, 50, 2), []),
        (["supply_temp", "return_temp", "heat_power"], lambda day: (70, 50, 46.52), []),
        (["energy", "volume"], lambda day: (46.52 * 24, 48), []),
        (["energy", "supply_temp", "return_temp"], lambda day: (46.52 * 24 * day, 70, 50), [0]),
        (
            ["volume", "flow_times_supply_temp", "flow_times_return_temp"],
            lambda day: (48 * day, 70 * 48 * day, 50 * 48 * day),
            [0, 1, 2],
        ),
    ],
)
def test_any_channels_that_tell_the_heat_and_the_water(header, values, counters, rank):
    rows = [[f"2026-01-{day:02}", *values(day)] for day in range(1, 11)]
    channels = {header[place]: {"counter": True} for place in counters}
    found = rank(rows, header=["time", *header], channels=channels, worklist={"sound_cooling": 40})
    assert agrees(found, {"0": {"cooling": 20, "heat": 46.52 * 24, "excess_flow": 24}})
