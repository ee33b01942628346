"""Chooses what a model learns from: healthy steps and usable channels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.config.detection import Detection
from monitor.model import method, state
from monitor.model.method import DAY
from monitor.model.stacked import select
from monitor.series import Array, Indices, Mask, Series, concatenate, regrouped

MAX_STEPS = 50_000  # of history that one fit reads
FEWEST_ROWS = 8


class Unfit(Exception):
    """There is no model to be had from this history. Says why, for users."""


class Gap(NamedTuple):
    """Steps that start in [start, end) stay out of training: one channel's, or all."""

    start: float
    end: float = math.inf
    channel: str | None = None
    suspected: bool = False  # only a model says that they were not healthy


class Source(NamedTuple):
    """The newest `steps` healthy steps of a station, up to the one that starts at `until`."""

    station: str
    until: float
    steps: int
    gaps: tuple[Gap, ...]


@dataclass(frozen=True)
class Training:
    """The sources' healthy steps, one source after another. Columns are context, then signals."""

    context: tuple[str, ...]
    signals: tuple[str, ...]
    times: Array
    values: Array
    spread: Array
    filled: Array  # the values, and stand-ins for those of a channel that was at fault
    resolution: Array
    cuts: Array  # by signal: see `state`
    spacing: float
    span: float  # the time that the longest source covers
    histories: list[Series]
    held: frozenset[str]  # channels that are still at fault


def healthy(series: Series, source: Source) -> Series:
    """The steps to learn from, with the readings of a channel that was at fault missing."""
    return _cut(series, source._replace(gaps=_believed(series, source)))[0]


def prepare(
    sources: Sequence[Source],
    series: Sequence[Series],
    settings: Detection,
    step: float,
    stand_in: Callable[[Series], Array],
) -> Training:
    """`stand_in` gives what a healthy station might have read in place of each missing value."""
    histories, stand_ins, held = [], [], set[str]()
    for source, part in zip(sources, series, strict=True):
        part = regrouped(part, step)
        source = source._replace(gaps=_believed(part, source))
        history, faulty = _cut(part, source)
        if len(history) >= FEWEST_ROWS:
            filled = Series(history.channels, history.table.copy()) if faulty.any() else history
            if faulty.any():
                filled.mean[faulty] = stand_in(history)[faulty]
            histories.append(history)
            stand_ins.append(filled)
            held |= {gap.channel for gap in source.gaps if gap.channel and gap.end == math.inf}
    if not histories:
        raise Unfit(f"there are fewer than {FEWEST_ROWS} healthy steps to learn from")
    longest = max(histories, key=len)
    spacing = max(step, float(np.median(np.diff(longest.start))))
    usable = _usable(stand_ins, settings, settings.model.warmup.in_steps(spacing))
    context = tuple(name for name in usable if settings.role_of(name) == "context")
    signals = tuple(name for name in usable if name not in context)
    if not signals:
        raise Unfit("no channel has both the role `signal` and enough history")
    histories = [history.with_channels(context + signals) for history in histories]
    steps, filled = concatenate(histories), concatenate(stand_ins).with_channels(context + signals)
    values, known = steps.mean.copy("F"), filled.mean.copy("F")
    if (~np.isnan(known).any(axis=1)).sum() < FEWEST_ROWS:
        raise Unfit("too few steps have a value for every channel")
    resolution = np.array([_resolution(column) for column in values.T])
    sample = select(known[:, len(context) :], evenly(len(known), method.METHOD.fit_rows))
    cuts = state.learn_cuts(sample)
    return Training(
        context, signals, steps.start, values, steps.spread.copy("F"), known,
        resolution, cuts, spacing, len(longest) * spacing, histories, frozenset(held),
    )  # fmt: skip


def evenly(count: int, most: int) -> Indices:
    return np.linspace(0, count - 1, min(count, most)).astype(np.intp)


def _believed(series: Series, source: Source) -> tuple[Gap, ...]:
    """The source's gaps, less the suspicions of a model that had not seen enough to have any."""
    constants, certain = method.METHOD, [gap for gap in source.gaps if not gap.suspected]
    if len(certain) == len(source.gaps):
        return source.gaps
    # How much more than the wanted steps has been read depends on the blocks, and must not count.
    wanted = np.flatnonzero(_outside(series, source.until, source.gaps))[-source.steps :]
    is_whole = len(wanted) < source.steps
    series = series if is_whole else series[wanted[0] :]
    series = series[_outside(series, source.until, certain)]
    if not len(series):
        return source.gaps
    breaks = [g.end for g in certain if not g.channel and g.end - g.start > constants.long_break]
    breaks += series.start[1:][np.diff(series.start) > constants.long_break].tolist()
    unknown = [(end - DAY, end + constants.calendar) for end in breaks]
    young = -math.inf  # until when it may have been the first night or weekend
    if is_whole:
        unknown, young = unknown + _first_run(series), series.start[0] + constants.calendar

    def doubtful(gap: Gap) -> bool:
        passed = gap.start + constants.calendar_event < gap.end < young
        return passed or any(first <= gap.start < end for first, end in unknown)

    return tuple(gap for gap in source.gaps if not (gap.suspected and doubtful(gap)))


def _first_run(series: Series) -> list[tuple[float, float]]:
    """The time in which a station first ran, if it began with a stop far longer than any since."""
    cuts = state.learn_cuts(select(series.mean, evenly(len(series), method.METHOD.fit_rows)))
    if 2 * (~np.isnan(cuts)).sum() < max(len(cuts), 4):
        return []
    runs = np.flatnonzero(state.running(series.mean.copy("F"), cuts) == 1)
    if runs[0] < 3 * np.diff(runs).max() or runs[0] < method.METHOD.first_run:
        return []
    return [(series.start[runs[0] // 2], series.start[runs[: method.METHOD.first_run][-1]])]


def _outside(series: Series, until: float, gaps: Sequence[Gap]) -> Mask:
    kept = series.start <= until
    for gap in gaps:
        if gap.channel is None:
            kept[slice(*np.searchsorted(series.start, gap[:2]))] = False
    return kept


def _cut(series: Series, source: Source) -> tuple[Series, Mask]:
    """The healthy steps, and which readings were taken out for a fault rather than a reset."""
    series = series[np.flatnonzero(_outside(series, source.until, source.gaps))[-source.steps :]]
    faulty, read = np.zeros(series.mean.shape, dtype=bool), ~np.isnan(series.mean)
    for gap in sorted(source.gaps, key=lambda gap: -gap.start):
        if gap.channel in series.channels:
            first, end = np.searchsorted(series.start, gap[:2])
            at = slice(first, end), series.channels.index(gap.channel)
            series.mean[at], faulty[at] = np.nan, gap.start > 0
    return series, faulty & read


def _usable(histories: Sequence[Series], settings: Detection, warmup: int) -> tuple[str, ...]:
    """Channels that still report, less the sparsest until enough steps have them all."""
    known = {name for history in histories for name in history.channels}
    names = tuple(sorted(name for name in known if settings.role_of(name) != "ignore"))
    present = [~np.isnan(history.with_channels(names).mean) for history in histories]
    alive = np.concatenate([part[-max(len(part) // 10, 1) :] for part in present]).sum(axis=0)
    table = np.asfortranarray(np.concatenate(present))
    needed = min(len(table) / 2, 0.9 * warmup * len(histories))
    chosen = [i for i in np.argsort(-table.sum(axis=0), kind="stable").tolist() if alive[i]]
    while chosen and table[:, chosen].all(axis=1).sum() < needed:
        chosen.pop()
    if not chosen:
        raise Unfit("no channel has enough healthy readings")
    return tuple(names[i] for i in sorted(chosen))


def _resolution(values: Array) -> float:
    """The least that the sensor moves by. A switch's two levels are far apart, so it is capped."""
    values = values[~np.isnan(values)]
    size, moves = float(np.abs(values).max(initial=0)) or 1.0, np.abs(np.diff(values))
    if not moves.any():
        return 0.01 * size
    return max(min(float(moves[moves > 0].min()), 0.1 * size), 1e-9 * size, 1e-100)
