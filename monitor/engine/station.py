"""A station and a group as the engine holds them: stored state, settings and recent steps."""

import zlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.channels import Channel
from monitor.config.detection import Detection
from monitor.config.groups import Group as GroupSettings
from monitor.engine.model import Model
from monitor.engine.state import Episode, GroupState, StationState, Track
from monitor.features.series import FIXED, PER_CHANNEL, SCORE, THRESHOLD, Array, Series, blank
from monitor.features.windows import MAX_WINDOW, reach

BLOCK_ROWS = 64
MAX_EPISODES = 500


class Block(NamedTuple):
    """Steps to store. It replaces the block of the same origin and number; late ones have none."""

    station: str
    origin: int
    number: int | None
    series: Series


class Layout(NamedTuple):
    """What a message with these channels means for this station, worked out once."""

    seed: int
    tracks: tuple[Track | None, ...]  # None for a channel that is not kept
    plain: tuple[Track, ...] | None  # the same, where every value is kept as it comes
    counters: tuple[tuple[int, float], ...]  # a place, and the time that its rate is per
    limits: tuple[tuple[str, Channel], ...]


@dataclass(eq=False)
class Group:
    name: str
    settings: GroupSettings
    state: GroupState
    zone: ZoneInfo
    members: dict[str, "Station"] = field(default_factory=dict)

    def paused(self, time: float) -> bool:
        season = self.settings.season
        return (season is not None and not season.covers(time, self.zone)) or any(
            action.type == "pause" and action.covers(time) for action in self.state.actions
        )


class Station:
    def __init__(
        self,
        name: str,
        state: StationState,
        settings: Detection,
        group: Group | None,
        info: dict[str, str],
        recent: Series | None = None,
    ) -> None:
        self.name, self.state, self.settings, self.group, self.info = (
            name, state, settings, group, info,
        )  # fmt: skip
        self.seed = zlib.crc32(name.encode())
        self.peers = group if group and group.settings.peers else None
        self.pool = group if settings.model.scope != "station" else None
        # Steps are judged in order within a lane, so a lane waits for any model that it needs.
        self.lane = self.peers or self.pool or self
        self.layouts: dict[tuple[str, ...], Layout] = {}
        self.late: list[Series] = []
        self.scores: dict[int, float] = {}  # worked out ahead, by row
        self.features: tuple[int, Array] | None = None  # of those rows, and the first's number
        self.scored_by: Model | None = None
        self.due = inf  # when, on the listening clock, to look whether it has gone quiet

        recent = recent or blank(())
        self.channels = recent.channels
        self._values = array("d", recent.table.tobytes())
        self._first = state.rows - len(recent)  # the number of the oldest row held
        self.stored = state.judged  # rows before this one are on disk, and will not change

    def paused(self, time: float) -> bool:
        return self.group is not None and self.group.paused(time)

    def silenced(self, time: float) -> bool:
        return any(a.type == "silence" and a.covers(time) for a in self.state.actions)

    def begin(self, episode: Episode) -> None:
        episodes = self.state.episodes
        if self.episode(episode.cause, episode.channel) is None:
            episodes.append(episode)
        if len(episodes) > MAX_EPISODES:
            episodes.remove(next(old for old in episodes if old.end < inf))

    def episode(self, cause: str, channel: str | None = None) -> Episode | None:
        """The one that is still going on."""
        for episode in reversed(self.state.episodes):
            if episode.end == inf and (episode.cause, episode.channel) == (cause, channel):
                return episode
        return None

    def end(self, cause: str, channel: str | None, time: float) -> None:
        if episode := self.episode(cause, channel):
            episode.end = time

    # Recent steps. Rows are numbered from the station's first.

    @property
    def _width(self) -> int:
        return FIXED + PER_CHANNEL * len(self.channels)

    def use_channels(self, channels: tuple[str, ...]) -> None:
        widened = self.steps(0, self.state.rows).with_channels(channels)
        self.channels, self._values = channels, array("d", widened.table.tobytes())

    def append(self, row: Sequence[float]) -> None:
        self._values.extend(row)
        self.state.rows += 1

    def row(self, number: int) -> Sequence[float]:
        first = (number - self._first) * self._width
        return self._values[first : first + self._width]

    def record(self, number: int, score: float, threshold: float) -> None:
        first = (number - self._first) * self._width
        self._values[first + SCORE], self._values[first + THRESHOLD] = score, threshold

    def steps(self, first: int, end: int) -> Series:
        """A copy of the rows in [first, end), as far back as they are held."""
        width = self._width
        part = self._values[max(first - self._first, 0) * width : (end - self._first) * width]
        return Series(self.channels, np.frombuffer(part).reshape(-1, width))

    def unstored(self) -> tuple[int, Series]:
        """The number of the first block that is not on disk as it will stay, and its steps on."""
        number = self.stored // BLOCK_ROWS
        return number, self.steps(number * BLOCK_ROWS, self.state.rows)

    def blocks(self) -> list[Block]:
        number, steps = self.unstored()
        if self.stored == self.state.rows:
            return []
        return [
            Block(self.name, self.state.origin, number + i, steps[first : first + BLOCK_ROWS])
            for i, first in enumerate(range(0, len(steps), BLOCK_ROWS))
        ]

    def mark_stored(self, model_reach: int) -> None:
        self.stored, self.late = self.state.judged, []
        first = first_row_needed(self.state, self.settings, model_reach)
        if first > self._first:
            del self._values[: (first - self._first) * self._width]
            self._first = first


LOOK_BACK = 8  # steps over which an alert's causes are weighed


def first_row_needed(state: StationState, settings: Detection, model_reach: int) -> int:
    """Windows look back from the first row still to be judged, and its block is written whole."""
    window = min(settings.model.window.in_steps(state.step or 1) + 1, MAX_WINDOW)
    features = {*settings.model.features}
    features.update(*(channel.features or () for channel in settings.channels.values()))
    longest = max(model_reach, window, *(reach(feature, window) for feature in features))
    return max(min(state.judged - longest - LOOK_BACK, state.judged // BLOCK_ROWS * BLOCK_ROWS), 0)
