"""`init --from`, on made-up plant whose truth is known."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from monitor.config.channels import formula
from monitor.config.folder import TableSettings
from monitor.config.load import parse_config
from monitor.files.recordings import Recordings
from monitor.records import UserError
from monitor.starter.fit import fit_preset

START = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
NAMES = [
    "Außentemperatur [°C]",
    "VL 1",
    "RL 1",
    "VL 2",
    "RL 2",
    "Sollwert",
    "Energie [MWh]",
    "Batterie",
]


def substation(seed, summer_load=0.0):
    """A year and a half, at first every 8 hours and then every 4. It rests from May to October."""
    rng = np.random.default_rng(seed)
    hours = np.concatenate([np.arange(0, 8000, 8), np.arange(8000, 13000, 4)])
    day = hours / 24 % 365.25
    outdoor = 10 - 12 * np.cos(day / 58.1) + 4 * np.sin(hours / 70) + rng.normal(0, 0.3, len(day))
    load = np.where((day < 121) | (day > 274), 25 - outdoor, summer_load)
    target = 40 + 5 * np.round(load / 8)
    pipes = [20 + 2.2 * load, 20 + 0.9 * load, target, 20 + 0.8 * load]
    pipes = [pipe + rng.normal(0, 0.4, len(day)) for pipe in pipes]
    energy = 5000 + np.cumsum(load * np.gradient(hours)) / 100
    table = np.column_stack([outdoor, *pipes, target, energy, 3.6 - hours / 1e5]).round(2)
    table[rng.choice(len(day), 20), :7] = 0  # the logger fails
    table[rng.choice(len(day), 5), 2] = -45.5  # a broken wire
    return np.column_stack([START + 3600 * hours, table])


@pytest.fixture
def fit(tmp_path):
    def fit(preset, names, **stations):
        paths = [tmp_path / f"{station}.csv" for station in stations]
        for path, table in zip(paths, stations.values(), strict=True):
            header = ",".join(["time", *names])
            np.savetxt(path, table, "%.12g", ",", header=header, comments="", encoding="utf-8")
        fit.text, _ = fit_preset(preset, paths, TableSettings(), lambda _: None)
        return parse_config(fit.text)

    return fit


def test_a_utilitys_export(fit):
    config = fit("heating", NAMES, a=substation(1), b=substation(2), c=substation(3, summer_load=9))
    channels = [config.channel(name) for name in NAMES]
    assert [channel.means for channel in channels] == [
        *("outdoor_temp", "primary_supply_temp", "primary_return_temp"),
        *("secondary_supply_temp", "secondary_return_temp", None, "heat_power", None),
    ]
    assert [c.role for c in channels] == ["context", *["signal"] * 4, "context", "signal", "record"]
    assert [c.missing for c in channels] == [(0,), (0,), (-45.5, 0), *[(0,)] * 4, ()]
    assert [name for name in NAMES if config.channel(name).counter] == ["Energie [MWh]"]
    assert (channels[0].unit, channels[6].unit, config.step) == ("°C", "MW", 8 * 3600)
    seasonal, all_year = (config.settings_for(station) for station in "ac")
    assert seasonal.peers and all_year.season is None
    assert (9, 28) <= seasonal.season.first <= (10, 5) and (4, 27) <= seasonal.season.last <= (5, 4)


def test_names_that_say_nothing(fit):
    names = [f"AI{n}" for n in range(7)]
    config = fit("heating", names, a=substation(1)[:, :8], b=substation(2)[:, :8])
    assert [name for name in names if config.channel(name).role == "context"] == ["AI0", "AI5"]
    assert [name for name in names if config.channel(name).counter] == ["AI6"]
    assert all(0 in config.channel(name).missing for name in names)
    assert config.channel("AI0").means == "outdoor_temp"
    assert config.channel("AI1").means is None and "#    means: primary_supply_temp" in fit.text


def test_a_pump_that_is_off_really_reads_zero(fit):
    rng, minutes = np.random.default_rng(1), np.arange(2000)
    on = minutes % 50 < 20
    noisy = [level * on * rng.normal(1, 0.02, 2000) for level in (12, 30, 4)]
    bearing = np.where(minutes % 400 == 7, -127, rng.normal(50, 1, 2000))
    tank = 1 + minutes % 50 / 10
    table = np.column_stack([START + 60 * minutes, *noisy, bearing, np.cumsum(on), tank]).round(2)
    names = ["MotorCurrent", "flow_m3h", "x", "brg_temp", "y", "z"]
    config = fit("machinery", names, p=table)
    found = [(c.means, c.missing, c.counter, c.role) for c in map(config.channel, names)]
    assert found == [
        ("current", (), False, "signal"),
        ("flow", (), False, "signal"),
        (None, (), False, "signal"),
        ("bearing_temp", (-127,), False, "signal"),
        (None, (), True, "signal"),
        (None, (), False, "signal"),
    ]
    assert config.channel("flow_m3h").unit == "m³/h" and not config.groups


def test_frequent_gaps_lengthen_the_wait_for_a_silent_station(fit):
    minutes = np.array([n for n in range(3000) if n % 100 > 20])
    table = np.column_stack([START + 60 * minutes, np.sin(minutes)])
    assert fit("ops", ["a"], s=table).alerts.silent_after == 1800


def test_one_weather_station_serves_the_others(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(f"time,station,t_outside,flow\n{START},roof,3,\n{START},L1,,2\n")
    text, _ = fit_preset("heating", [path], TableSettings(), lambda _: None)
    assert parse_config(text).channel("t_outside").source == "roof"


@pytest.mark.parametrize("preset", ["heating", "machinery", "ops"])
def test_any_names_and_numbers_give_a_valid_config(preset, fit):
    names = ["null", "a: b # temp", "*[temp", "${HOME} temp", "007", "供水温度", "energy"]
    rng = np.random.default_rng(1)
    for rows in (1, 2, 60):
        table = rng.choice([0, 1, -999, 1e300, -1e300, 2.5], (rows, len(names)))
        table = np.column_stack([START + np.arange(rows) // 2, table])
        assert set(fit(preset, names, **{"${a}": table, "b": table}).channels) <= set(names)


def test_a_capture_is_read_by_the_inputs_that_it_gives(tmp_path):
    path = tmp_path / "capture.jsonl"
    traffic = [
        (f"tele/{station}/{level}", json.dumps(payload))
        for station in ("boiler", "cellar")
        for level, payload in (
            ("SENSOR", {"T": 5}),
            ("STATE", {"Wifi": {"RSSI": 7}}),
            ("LWT", "on"),
        )
    ]
    path.write_text(
        "\n".join(json.dumps({"tst": START, "topic": t, "payload": p}) for t, p in traffic)
    )
    config = parse_config(fit_preset("ops", [path], TableSettings(), lambda _: None)[0])
    assert {(s.station, *s.channels) for _, s in Recordings([path], config)} == {
        (station, channel) for station in ("boiler", "cellar") for channel in ("T", "Wifi.RSSI")
    }
    assert config.channel("Wifi.RSSI").role == "record"


def test_files_without_readings_give_no_config(fit):
    with pytest.raises(UserError, match="no readings"):
        fit("ops", ["a"], s=np.array([[START, np.nan]]))


def test_of_large_data_the_first_part_is_looked_at(fit, monkeypatch):
    monkeypatch.setattr("monitor.starter.dataset.MAX_BYTES", 60_000)
    config = fit("heating", NAMES, a=substation(1))
    assert config.channel("Energie [MWh]").counter and "more data than was looked at" in fit.text


def test_the_command_takes_what_a_shell_expands(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("time,rssi\n03/04/2026,1\n")
    arguments = [
        "init",
        "ops",
        "--from",
        *map(str, sorted(tmp_path.iterdir())),
        "--date-order",
        "dmy",
    ]
    printed = subprocess.check_output([sys.executable, "-m", "monitor", *arguments], text=True)
    assert printed.startswith("# Fitted to a, b, from 2026-04-03")


@pytest.mark.parametrize(("begins", "kept", "spare"), [(0, "kw", "e"), (900, "e", "kw")])
def test_of_a_total_and_its_rate_the_longer_record_is_judged(begins, kept, spare, fit):
    times, total = substation(1)[:, [0, 7]].T
    rate = 1000 * np.diff(total, prepend=total[0]) / np.diff(times / 3600, prepend=1)
    rate = np.where((rate < 0) | (rate > 1000) | (np.arange(len(rate)) < begins), np.nan, rate)
    config = fit("heating", ["e", "kw"], a=np.column_stack([times, total, rate]))
    assert (config.channel(kept).means, config.channel(spare).role) == ("heat_power", "record")


def registers(hours=1, digits=(0, 2, 0, 0)):
    """A house's meter, with a supply of 70 °C and a return of 32: kWh, m³ and twice m³·°C."""
    rng, steps = np.random.default_rng(1), np.arange(24 * 60)
    flow = 0.06 + 0.03 * np.sin(steps / 100) + rng.uniform(0, 0.01, len(steps))
    totals = 900 + np.cumsum([1.163 * 38 * flow, flow, 70 * flow, 32 * flow], axis=1)
    rounded = [total.round(places) for total, places in zip(totals, digits, strict=True)]
    return np.column_stack([START + 3600 * steps, *rounded])[::hours]


@pytest.mark.parametrize(
    "names",
    [
        ["energy_heat_kwh", "volume_flow_m3", "inlet_flow_energy_m3xC", "back_flow_energy_m3xC"],
        ["E1", "V1", "E8", "E9"],
        ["d", "c 1", "return", "a"],
    ],
)
@pytest.mark.parametrize(("hours", "step"), [(1, 6 * 3600), (24, None)])
def test_four_registers_give_both_temperatures(names, hours, step, fit):
    config = fit("heating", names, house=registers(hours))
    assert [config.channel(name).means for name in names] == [
        *("heat_power", "flow", "flow_times_supply_temp", "flow_times_return_temp")
    ]
    rates = dict(zip(names, [1.163 * 38 * 2, 2, 140, 64], strict=True))
    derived = {name: formula(text)(rates) for name, text in config.derived.items()}
    assert derived == {"primary_supply_temp": 70, "primary_return_temp": 32}
    assert config.step == step and "no peers" in fit.text and "Nor is there weather" in fit.text


@pytest.mark.parametrize(
    ("names", "energy", "volume", "unit"),
    [
        (["Energi", "Volumen"], 1, 1, "kW"),
        (["Energi", "Volumen"], 1e-3, 1, "MW"),
        (["energy", "x"], 3.6e-3, 1, "GJ/h"),
        (["Heat (MWh)", "Water (l)"], 1e-3, 1e3, "MW"),
    ],
)
def test_two_registers_give_the_cooling_in_any_unit(names, energy, volume, unit, fit):
    table = registers(24)[:, :3] * [1, energy, volume]
    config = fit("heating", names, a=table, b=table * [1, 2, 2], c=table * [1, 3, 3])
    assert (config.channel(names[0]).unit, config.channel(names[1]).means) == (unit, "flow")
    rates = dict(zip(names, [1.163 * 38 * energy, volume], strict=True))
    assert formula(config.derived["cooling"])(rates) == pytest.approx(38, 1e-3)
    assert "no peers" not in fit.text


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("Supply Air Fan Status", 0, 1),
        ("Supply", 0, 1),
        ("Supply Air Temperature", 15, 25),
        ("Supply Valve", 10, 90),
        ("Supply temp (%)", 10, 90),
        ("Outdoor Air Damper Control Signal", 10, 50),
        ("Outdoor Air Flow", 10, 50),
        ("Outdoor temp (°C)", 300, 900),
        ("Exhaust Temperature", 90, 130),
        ("Chimney Temperature", 90, 130),
        ("Power factor", 0.5, 0.9),
    ],
)
def test_values_and_units_must_bear_a_name_out(name, low, high, fit):
    rng = np.random.default_rng(1)
    values = rng.integers(0, 2, 200) if high == 1 else rng.uniform(low, high, 200)
    table = np.column_stack([START + 600 * np.arange(200), values, rng.uniform(40, 50, 200)])
    channel = fit("heating", [name, "Water Temperature"], boiler=table).channel(name)
    assert (channel.means, channel.role) == (None, "signal")
