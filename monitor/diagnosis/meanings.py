"""What channels can mean. A channel means its `means` setting, or else its own name."""

from collections.abc import Iterable
from typing import NamedTuple

from monitor.config.detection import Detection


class Meaning(NamedTuple):
    label: str
    unit: str | None = None  # assumed where neither the config nor the input states one
    also: tuple[str, ...] = ()  # other names for it


MEANINGS = {
    "outdoor_temp": Meaning("outdoor temperature", "°C"),
    "primary_supply_temp": Meaning("primary supply", "°C", ("supply_temp",)),
    "primary_return_temp": Meaning("primary return", "°C", ("return_temp",)),
    "secondary_supply_temp": Meaning("secondary supply", "°C"),
    "secondary_return_temp": Meaning("secondary return", "°C"),
    "power": Meaning("power", also=("heat_power", "motor_power")),
    "flow": Meaning("flow", also=("primary_flow", "flow_rate")),
    "pressure": Meaning("pressure", also=("differential_pressure", "discharge_pressure")),
    "suction_pressure": Meaning("suction pressure"),
    "current": Meaning("current", also=("motor_current",)),
    "speed": Meaning("speed"),
    "vibration": Meaning("vibration"),
    "bearing_temp": Meaning("bearing temperature", "°C"),
    "motor_temp": Meaning("motor temperature", "°C", ("winding_temp",)),
    "leak": Meaning("leak sensor", also=("water_leak",)),
}
_BY_OTHER_NAME = {other: name for name, meaning in MEANINGS.items() for other in meaning.also}


def canonical(meaning: str) -> str:
    folded = meaning.casefold()
    return _BY_OTHER_NAME.get(folded, folded)


def meaning_of(channel: str, settings: Detection) -> str:
    return canonical(settings.channel(channel).means or channel)


def channels_by_meaning(channels: Iterable[str], settings: Detection) -> dict[str, str]:
    """Of several channels with one meaning, the first."""
    found: dict[str, str] = {}
    for channel in channels:
        found.setdefault(meaning_of(channel, settings), channel)
    return found


def unit_of(channel: str, settings: Detection, stated: str | None = None) -> str | None:
    """The config's unit, else the one that the input `stated`, else the meaning's."""
    meaning = MEANINGS.get(meaning_of(channel, settings))
    return settings.channel(channel).unit or stated or (meaning and meaning.unit) or None
