from monitor.config.load import parse_config
from monitor.config.unmatched import unmatched_channels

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
