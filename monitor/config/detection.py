"""How a station's readings become steps, scores and alerts."""

from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from monitor.config.channels import Channel, Features, FormulaText
from monitor.config.holidays import Holidays
from monitor.config.model import AlertSettings, ModelSettings
from monitor.config.values import Duration, Name, Section, parse_duration
from monitor.config.worklist import WorklistSettings

_PLAIN = Channel()


def _step(value: Any) -> float | None:
    if str(value).lower() == "auto":
        return None
    if (seconds := parse_duration(value)) < 0.001:
        raise ValueError("write auto, or a duration such as 1s or 15m")
    return seconds


class Detection(Section):
    """The settings that a group can override."""

    step: Annotated[float | None, BeforeValidator(_step)] = None
    lateness: Duration = 0.0
    holidays: Holidays = None
    channels: dict[Name, Channel] = {}
    derived: dict[Name, FormulaText] = {}
    model: ModelSettings = ModelSettings()
    alerts: AlertSettings = AlertSettings()
    worklist: WorklistSettings = WorklistSettings()

    @model_validator(mode="after")
    def _borrows_by_name(self) -> Self:
        for name, channel in self.channels.items():
            if channel.source and any(mark in name for mark in "*?["):
                raise ValueError(f"channels.{name}: `from` needs a channel's name, not a pattern")
        return self

    @cached_property
    def borrowed(self) -> dict[str, tuple[str, str]]:
        """Context from other stations: by its name in the steps, its station and channel."""
        sources = {name: channel.source for name, channel in self.channels.items()}
        return {f"{name}@{source}": (source, name) for name, source in sources.items() if source}

    @property
    def has_peers(self) -> bool:
        return False

    def role_of(self, name: str) -> str:
        """To the model. Borrowed context stands in for the station's own sensor of that name."""
        if name in self.borrowed:
            return "context"
        channel = self.channel(name)
        return "ignore" if channel.source or channel.role == "record" else channel.role

    def features_of(self, name: str) -> Features | None:
        return self.channel(name).features or self.model.features

    def channel(self, name: str) -> Channel:
        """By its name, else by the first pattern that matches, in any letter case."""
        if name in self.channels:
            return self.channels[name]
        key = _matching_key(name, tuple(self.channels))
        return _PLAIN if key is None else self.channels[key]


@lru_cache(maxsize=65_536)
def _matching_key(name: str, keys: tuple[str, ...]) -> str | None:
    folded, by_folded = name.casefold(), {key.casefold(): key for key in keys}
    matches = (key for pattern, key in by_folded.items() if fnmatchcase(folded, pattern))
    return by_folded.get(folded) or next(matches, None)
