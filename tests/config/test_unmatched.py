from math import isnan, nan

import pytest

from monitor.cli.setup import check
from monitor.config.channels import formula
from monitor.config.load import parse_config
from monitor.config.unmatched import unmatched_channels
from monitor.records import UserError

CONFIG = parse_config(
    """
channels:
  presure: {max: 10}
  "*_TEMP": {min: 0, when: {channel: pump, above: 0}}
  "vib*": {direction: up}
  rssi: {role: ignore}
  outdoor: {from: weather}
  drop: {max: 30}
derived: {drop: supply_temp - 'return'}
groups:
  pumps: {stations: "P*", channels: {current: {max: 9}}}
  fans: {stations: "F*", channels: {speed: {max: 9}}}
"""
)


def test_names_that_no_station_has_are_told():
    stations = {
        "L1": ["pressure", "supply_temp", "current"],
        "P1": ["pump"],
        "weather": ["outdoor"],
    }
    assert unmatched_channels(CONFIG, stations) == [
        "The config names the channel presure, which no station has. Did you mean pressure?",
        "The config names the channel vib*, which no station has.",
        "The config names the channel return, which no station has.",
        "The config names the channel current, which no station has.",
    ]


def test_nothing_is_told_before_any_station_reports():
    assert unmatched_channels(CONFIG, {}) == []


def test_an_impact_that_can_never_be_worked_out_is_told(tmp_path, capsys):
    text = "worklist: {impact: 'exces_flow * 4.5 + max(heat, expected.load)'}"
    (told,) = unmatched_channels(parse_config(text), {"L1": ["load"]})
    assert told.endswith(
        "never be worked out: no station has exces_flow. Did you mean excess_flow?"
    )
    (tmp_path / "c.yaml").write_text(text.replace("max(heat, expected.load)", "heat"))
    check(tmp_path / "c.yaml")
    assert "unless a channel is called exces_flow" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"worklist\.impact: this always divides by zero"):
        parse_config("worklist: {impact: heat / (1 - 1)}")


@pytest.mark.parametrize(
    ("text", "value"), [("abs(-a)", 2), ("min(a, 1, 3)", 1), ("max(0, a - 5) + max(a, b)", 3)]
)
def test_a_formula_has_functions(text, value):
    assert formula(text)({"a": 2, "b": 3}) == value
    assert isnan(formula(text)({"a": nan, "b": 3}))


def test_stations_that_differ_only_in_case_or_width_are_told():
    (told,) = unmatched_channels(parse_config(""), dict.fromkeys(["l4", "L4", "Ｌ４", "L5"], ()))
    assert told.startswith("The stations L4 and l4 and Ｌ４ differ only")
