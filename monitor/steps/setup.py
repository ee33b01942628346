"""What the streams of one group have in common: its settings, and parts of the fleet's state."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial

from monitor.config.channels import Channel
from monitor.config.detection import Detection
from monitor.records import Value
from monitor.steps.context import SharedContext
from monitor.steps.duplicates import RecentHashes

_CACHED = 512  # names, and sets of names


class Meaning(Value, frozen=True):
    """The settings that decide what a channel's values stand for."""

    per: float | None  # of a counter's rate
    formula: str | None
    unit: str | None


@dataclass(slots=True)
class Setup:
    """Stations refer to this, so what follows from the settings is worked out once for them all."""

    settings: Detection
    retention: float
    most_channels: int  # of one station
    context: SharedContext
    recent: RecentHashes
    rejections: Counter[str]  # of readings, by reason
    unwatched: set[str]  # stations that may have a channel which is not judged
    channel: Callable[[str], Channel] = field(init=False)
    meaning: Callable[[str], Meaning] = field(init=False)
    limited: Callable[[tuple[str, ...]], Mapping[str, Channel]] = field(init=False)

    def __post_init__(self) -> None:
        self.channel = lru_cache(_CACHED)(self.settings.channel)
        self.meaning = lru_cache(_CACHED)(partial(_meaning, self.settings))
        self.limited = lru_cache(_CACHED)(partial(_limited, self.settings))


def _meaning(settings: Detection, name: str) -> Meaning:
    channel = settings.channel(name)
    per = channel.per if channel.counter else None
    return Meaning(per, settings.derived.get(name), channel.unit)


def _limited(settings: Detection, names: tuple[str, ...]) -> dict[str, Channel]:
    """Those of these channels, and of the derived ones, that have a limit."""
    named = ((name, settings.channel(name)) for name in sorted({*names, *settings.derived}))
    return {name: each for name, each in named if each.limited and each.role != "ignore"}
