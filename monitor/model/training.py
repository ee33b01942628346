"""Chooses what a model learns from: the steps, the channels, and each channel's scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.config.detection import Detection
from monitor.model import method, state
from monitor.model.lines import expected_by, line_of
from monitor.model.method import DAY
from monitor.series import Array, Indices, Mask, Series, concatenate, regrouped

MAX_STEPS = 50_000  # of recent history that one fit reads
FEWEST_ROWS = 8
_SAMPLE = 3000  # steps from which the operating states are told apart
HUGE = 1e30  # readings are clipped to this, so that their squares and float32 results are finite


class Unfit(Exception):
    """There is no model to be had from this history. Says why, for users."""


class Gap(NamedTuple):
    """Steps that start in [start, end) stay out of training: one channel's, or all."""

    start: float
    end: float = math.inf
    channel: str | None = None
    moved: bool = False  # the channel's readings stay in, moved to the level that followed them


class Source(NamedTuple):
    """A station's newest `steps` steps outside the gaps, up to the one that starts at `until`."""

    station: str
    until: float
    steps: int
    gaps: tuple[Gap, ...]
    recalled: tuple[tuple[float, float], ...] = ()  # older stretches of time that are added


@dataclass(frozen=True)
class Training:
    """The sources' steps, one source after another. Columns are context, then signals."""

    context: tuple[str, ...]
    signals: tuple[str, ...]
    histories: list[Series]
    recent: Series  # the first source's steps, without the recalled ones
    times: Array
    readings: Array
    spread: Array
    spacing: float  # the usual time between steps
    span: float  # the time that the longest source covers
    blocks: Indices  # the first row of each, and the end of the last
    centre: Array
    deviation: Array  # the standard deviation of the plausible readings
    scale: Array  # the same, or the resolution; infinite where there is no level to keep
    resolution: Array
    plausible: Array  # by channel: the least, then the most. Readings beyond are glitches
    bounds: Array  # likewise, of the plausible readings that occurred
    cuts: Array  # by signal, and
    running: Array  # by step: see `state`

    @cached_property
    def usual_run(self) -> float:
        """The median steps from a start to the next stop; infinite if it never stops."""
        runs = self.running[-len(self.recent) :] == 1
        switches = np.flatnonzero(np.diff(runs, prepend=False, append=False))
        return float(np.median(np.diff(switches)[::2])) if len(switches) else math.inf

    @property
    def pulses(self) -> bool:
        """Whether it runs for only a step or two at a time, as a coarse total seems to."""
        return self.usual_run < 3

    def sample(self, most: int, seed: int) -> Indices:
        """Rows from all over the history. Their spacing varies, or it could match a daily cycle."""
        count = len(self.times)
        if count <= most:
            return np.arange(count)
        places = np.arange(most) + np.random.default_rng(seed).random(most)
        return (places * count / most).astype(np.intp)

    def near_blocks(self, rows: Indices) -> Mask:
        """By block and row, whether the row is in it, or so near that it is the same occasion."""
        margin = min(method.METHOD.occasion / self.spacing, len(self.times) / 16)
        return (rows >= self.blocks[:-1, None] - margin) & (rows < self.blocks[1:, None] + margin)


def learnt_steps(series: Series, source: Source) -> tuple[Series, int]:
    """The source's steps, and how many of them are recent. `series` holds at least those."""
    times, kept = series.start, series.start <= source.until
    for start, end, channel, _ in source.gaps:
        if channel is None:
            kept[slice(*times.searchsorted((start, end)))] = False
    recent = np.flatnonzero(kept)[-source.steps :]
    wanted = np.zeros_like(kept)
    for stretch in source.recalled:
        wanted[slice(*times.searchsorted(stretch))] = True
    wanted[recent] = True
    series = series[wanted & kept]
    series.mean[:] = np.clip(series.mean, -HUGE, HUGE)
    for gap in sorted(source.gaps, key=lambda gap: (gap.moved, gap.end)):
        if gap.channel in series.channels:
            first, end = series.start.searchsorted(gap[:2]).tolist()
            if not gap.moved:
                series.mean[first:end, series.channels.index(gap.channel)] = np.nan
            elif first < end < len(series):
                others = {other.channel for other in source.gaps if other[:2] == gap[:2]}
                _move(series, slice(first, end), gap.channel, {*filter(None, others)})
    return series, len(recent)


def prepare(
    sources: Sequence[Source], series: Sequence[Series], settings: Detection, step: float
) -> Training:
    """Raises `Unfit`."""
    parts = [learnt_steps(regrouped(s, step), src) for src, s in zip(sources, series, strict=True)]
    parts = [(history, recent) for history, recent in parts if recent >= FEWEST_ROWS]
    if not parts:
        raise Unfit(f"there are fewer than {FEWEST_ROWS} healthy steps to learn from")
    longest = max((history for history, _ in parts), key=len)
    spacing = max(step, float(np.median(np.diff(longest.start))))
    usable = _usable([history for history, _ in parts], settings, spacing)
    context = tuple(name for name in usable if settings.role_of(name) == "context")
    signals = tuple(name for name in usable if name not in context)
    if not signals:
        raise Unfit("no channel has both the role `signal` and enough history")
    histories = [history.with_channels(context + signals) for history, _ in parts]
    steps, constants = concatenate(histories), method.METHOD
    readings = np.ascontiguousarray(steps.mean)
    columns = np.array([_statistics(column) for column in readings.T.copy()]).T
    centre, deviation, scale, resolution = columns[:4]
    count = min(max(len(steps) // constants.shortest_block, 4), constants.blocks)
    sample = np.clip(readings[evenly(len(readings), _SAMPLE)], *columns[4:6])
    cuts = state.learn_cuts(sample[:, len(context) :])
    running = state.running(readings[:, len(context) :], cuts)
    return Training(
        context, signals, histories, histories[0][-parts[0][1] :], steps.start, readings,
        steps.spread, spacing, len(longest) * spacing, np.arange(count + 1) * len(steps) // count,
        centre, deviation, scale, resolution, columns[4:6], columns[6:],
        cuts, running,
    )  # fmt: skip


def recalled_stretches(until: float, steps: int, step: float) -> tuple[tuple[float, float], ...]:
    """Older stretches of time that a fit adds to its recent `steps`: each a start and an end."""
    constants, span = method.METHOD, steps * step
    season, then = min(constants.season, span / 3), until - 364 * DAY  # the same days of the week
    stretches = [(then - season / 4, then + 3 * season / 4)]
    if span < constants.calendar:  # the hours ahead as they were on other days, and all the weeks
        ahead = min(constants.longest_refit * step, span / 6)
        days = until - DAY * np.array(constants.recalled_days)
        glimpses = np.arange(until - constants.history, until, constants.glimpse_every)
        stretches += [(day - ahead / 8, day + ahead) for day in days.tolist()]
        stretches += [(start, start + span / 100) for start in glimpses.tolist()]
    return tuple((start, end) for start, end in stretches if start < min(end, until - span))


def evenly(count: int, most: int) -> Indices:
    return np.arange(min(count, most)) * (count - 1) // max(min(count, most) - 1, 1)


def _move(series: Series, rows: slice, channel: str, changed: set[str]) -> None:
    """Moves a channel's readings by as much as the next ones are off, given the other channels.

    Running and resting steps are moved apart, since a current that has risen is still 0 at rest.
    """
    values, place = series.mean, series.channels.index(channel)
    running = state.running(values, state.learn_cuts(values[evenly(len(values), _SAMPLE)]))
    for in_state in (running != 0, running == 0):
        steps = np.flatnonzero(in_state & ~np.isnan(values[:, place]))
        before = steps[(steps >= rows.start) & (steps < rows.stop)]
        after = steps[steps >= rows.stop][: method.METHOD.new_level_steps]
        if len(before) and len(after):
            line = line_of(series.channels, values[before], channel, changed)
            off = values[after, place] - expected_by(line, series.channels, values[after])
            lowest = -np.inf if np.median(values[after, place]) < 0 else line.lowest
            values[before, place] = np.maximum(values[before, place] + np.median(off), lowest)


def _usable(histories: Sequence[Series], settings: Detection, spacing: float) -> tuple[str, ...]:
    """The channels that have about a warm-up's worth of readings, or readings in half the steps."""
    known = {name for history in histories for name in history.channels}
    names = tuple(sorted(name for name in known if settings.role_of(name) != "ignore"))
    counts = (~np.isnan(concatenate(histories).with_channels(names).mean)).sum(axis=0)
    warmup = settings.model.warmup_steps(spacing) * len(histories)
    needed = max(min(sum(map(len, histories)) / 2, 0.9 * warmup), FEWEST_ROWS)
    return tuple(name for name, count in zip(names, counts, strict=True) if count >= needed)


def _statistics(column: Array) -> tuple[float, ...]:
    """A channel's part of `Training`, from its centre to its bounds."""
    values = column[~np.isnan(column)]
    ordered, rare = np.sort(values), max(len(values) // 100, 1)
    low, high = ordered[rare], ordered[-1 - rare]
    moves = np.diff(values)
    sizes = np.abs(moves[moves != 0])
    size = max(abs(low), abs(high)) or float(sizes.min(initial=1.0))
    # The least that the sensor moves by. A switch's two levels are far apart, so it is capped.
    resolution = max(min(sizes.min(), 0.1 * size), 1e-6 * size) if len(sizes) else 0.01 * size
    margin = high - low + resolution
    least, most = low - margin, high + margin
    clipped = np.clip(values, least, most)
    seen = ordered[ordered.searchsorted(least)], ordered[ordered.searchsorted(most, "right") - 1]
    deviation = float(clipped.std())
    # A total or a battery only ever moves one way.
    one_way = len(sizes) >= FEWEST_ROWS and ((moves >= 0).all() or (moves <= 0).all())
    scale = np.inf if one_way else max(deviation, resolution)
    return clipped.mean(), deviation, scale, resolution, least, most, *seen
