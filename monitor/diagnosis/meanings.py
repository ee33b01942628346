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
    "cooling": Meaning("cooling", "K"),
    "power": Meaning("power", also=("heat_power", "motor_power")),
    "flow": Meaning("flow", also=("primary_flow", "flow_rate")),
    "energy": Meaning("energy", also=("heat_energy",)),  # used in a reading's period
    "volume": Meaning("volume"),
    "flow_times_supply_temp": Meaning("flow times supply temperature"),
    "flow_times_return_temp": Meaning("flow times return temperature"),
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
_HEAT = ("heat_power", "heat_energy", "energy")
AMOUNTS = {"energy": "power", "volume": "flow"}  # used in a reading's period, and their rates


def canonical(meaning: str) -> str:
    folded = meaning.casefold()
    return _BY_OTHER_NAME.get(folded, folded)


def meaning_of(channel: str, settings: Detection) -> str:
    """A counter's channel is its rate, so a counter of energy means power."""
    own = settings.channel(channel)
    meaning = canonical(own.means or channel)
    return AMOUNTS.get(meaning, meaning) if own.counter else meaning


def channels_by_meaning(channels: Iterable[str], settings: Detection) -> dict[str, str]:
    """Of several channels with one meaning, a counter, since it misses nothing; else the first.

    Power that is known to be heat, and not a motor's, is also listed as `heat_power`.
    """
    found: dict[str, str] = {}
    for channel in sorted(channels, key=lambda name: not settings.channel(name).counter):
        found.setdefault(meaning_of(channel, settings), channel)
        if (settings.channel(channel).means or channel).casefold() in _HEAT:
            found.setdefault("heat_power", channel)
    return found


def unit_of(channel: str, settings: Detection, stated: str | None = None) -> str | None:
    """The config's unit, else the one that the input `stated`, else the meaning's."""
    meaning = MEANINGS.get(meaning_of(channel, settings))
    return settings.channel(channel).unit or stated or (meaning and meaning.unit) or None
