"""Detection settings."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import BeforeValidator

from monitor.config.values import Section, one_or_many


class Channel(Section):
    role: Literal["signal", "context", "ignore"] = "signal"
    missing: Annotated[tuple[float, ...], BeforeValidator(one_or_many)] = ()
    min: float | None = None
    max: float | None = None
    counter: bool = False
    on_change: bool | None = None


class Detection(Section):
    channels: dict[str, Channel] = {}

    def channel(self, name: str) -> Channel:
        if name in self.channels:
            return self.channels[name]
        return next((c for p, c in self.channels.items() if fnmatchcase(name, p)), Channel())
