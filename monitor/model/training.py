"""Chooses what a model learns from: healthy steps, usable channels, and their feature rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.config.detection import Detection
from monitor.model.features import DAY, LEVELS, MAX_WINDOW, Windows
from monitor.series import Array, Indices, Mask, Series, regrouped

MAX_STEPS = 50_000  # of history that one fit reads
MAX_ROWS = 3000  # feature rows, thinned evenly from those steps
FEWEST_ROWS = 8
SHOWN_RANGE = 2 * DAY  # of history, in which a healthy channel has shown how far it wanders
_WANDER = 400.0
_WANDER_STEPS = 400
_SETTLED = 0.05
_FLUCTUATION_SLACK = 0.02  # variance of a logarithm: a change by a seventh means nothing


class Unfit(Exception):
    """There is no model to be had from this history. Says why, for users."""


class Gap(NamedTuple):
    """Steps that start in [start, end) stay out of training: one channel's, or all."""

    start: float
    end: float = math.inf
    channel: str | None = None


class Source(NamedTuple):
    """The newest `steps` healthy steps of a station, up to the one that starts at `until`."""

    station: str
    until: float
    steps: int
    gaps: tuple[Gap, ...]


@dataclass(frozen=True)
class Training:
    windows: Windows
    rows: Array
    times: Array
    slack: Array  # variance that each column may show in health, beyond what the rows do
    profiles: dict[str, Array]
    histories: list[Series]


def healthy(series: Series, source: Source) -> tuple[Series, Mask]:
    """The steps to learn from, and which of them follow a stretch that was cut out."""
    kept = series.start <= source.until
    for gap in source.gaps:
        if gap.channel is None:
            kept &= (series.start < gap.start) | (series.start >= gap.end)
    places = np.flatnonzero(kept)[-source.steps :]
    series, after_cut = series[places], np.zeros(len(places), dtype=bool)
    for gap in source.gaps:
        first, end = np.searchsorted(series.start, gap[:2])
        if gap.channel is None:
            after_cut[first : first + 1] = True
        elif gap.channel in series.channels:
            series.mean[first:end, series.channels.index(gap.channel)] = np.nan
    after_cut[:1] = True
    return series, after_cut


def prepare(
    sources: Sequence[Source], series: Sequence[Series], settings: Detection, zone: str, step: float
) -> Training:
    parts = {
        s.station: healthy(regrouped(part, step), s)
        for s, part in zip(sources, series, strict=True)
    }
    parts = {name: part for name, part in parts.items() if len(part[0]) >= FEWEST_ROWS}
    if not parts:
        raise Unfit(f"there are fewer than {FEWEST_ROWS} healthy steps to learn from")
    longest = max((history for history, _ in parts.values()), key=len)
    spacing = max(step, float(np.median(np.diff(longest.start))))
    warmup = settings.model.warmup.in_steps(spacing)
    channels = _usable([history for history, _ in parts.values()], settings, warmup)
    histories = [history.with_channels(channels) for history, _ in parts.values()]
    if settings.model.scaler != "range":
        for history in histories:
            _drop_glitches(history.mean)
    values = np.concatenate([history.mean for history in histories])
    resolution = np.array([_resolution(column) for column in values.T])
    noise = np.maximum(resolution / 2, 0.02 * np.nanstd(values, axis=0))
    windows = _recipe(channels, noise, settings, zone, spacing, longest)

    tables, times, profiles = [], [], {}
    for (station, (_, after_cut)), history in zip(parts.items(), histories, strict=True):
        at = _thinned(history, after_cut, windows.reach, MAX_ROWS // len(parts))
        rows, profile = _rows(windows, history, at, spacing)
        complete = np.isfinite(rows).all(axis=1)
        tables.append(rows[complete])
        times.append(history.start[at][complete])
        if profile is not None:
            profiles[station] = profile
    order = np.argsort(np.concatenate(times), kind="stable")
    rows = np.concatenate(tables)[order]
    if len(rows) < FEWEST_ROWS // 2:
        raise Unfit("too few steps have a value for every channel")
    slack = _slack(windows, rows, resolution, longest.with_channels(channels))
    return Training(windows, rows, np.concatenate(times)[order], slack, profiles, histories)


def _usable(histories: Sequence[Series], settings: Detection, warmup: int) -> tuple[str, ...]:
    """Channels that still report, less the sparsest until enough steps have them all."""
    known = {name for history in histories for name in history.channels}
    names = tuple(sorted(name for name in known if settings.role_of(name) != "ignore"))
    present = [~np.isnan(history.with_channels(names).mean) for history in histories]
    alive = np.concatenate([part[-max(len(part) // 10, 1) :] for part in present]).sum(axis=0)
    table = np.concatenate(present)
    needed = min(len(table) / 2, 0.9 * warmup * len(histories))
    chosen = [i for i in np.argsort(-table.sum(axis=0), kind="stable").tolist() if alive[i]]
    while chosen and table[:, chosen].all(axis=1).sum() < needed:
        chosen.pop()
    if not chosen:
        raise Unfit("no channel has enough healthy readings")
    return tuple(names[i] for i in sorted(chosen))


def _drop_glitches(values: Array) -> None:
    """One 65535 in the history must not widen what counts as normal."""
    for column in values.T:
        if not np.isnan(column).all():
            low, high = np.percentile(column[~np.isnan(column)], [1, 99], method="nearest")
            reach = 5 * (high - low) or 100 * max(abs(high), 1)
            column[(column < low - reach) | (column > high + reach)] = np.nan


def _resolution(values: Array) -> float:
    """The sensor's smallest increment. A switch's two levels are far apart, so it is capped."""
    levels = np.unique(values[~np.isnan(values)])
    size = float(np.abs(levels).max(initial=0)) or 1.0
    if len(levels) < 2:
        return 0.01 * size
    return max(min(float(np.diff(levels).min()), 0.1 * size), 1e-9 * size, 1e-100)


def _recipe(
    channels: tuple[str, ...],
    noise: Array,
    settings: Detection,
    zone: str,
    spacing: float,
    history: Series,
) -> Windows:
    model, roles = settings.model, [settings.role_of(name) for name in channels]
    period = DAY if model.seasonality == "day" else 7 * DAY
    span = len(history) * spacing
    signals = tuple(
        (place, feature)
        for place, name in enumerate(channels)
        if roles[place] == "signal"
        for feature in settings.channel(name).features or model.features
        if feature != "seasonal" or (span >= 2 * period and spacing <= period / 2)
    )
    if not signals:
        raise Unfit("no channel has both the role `signal` and enough history for its features")
    context = tuple(place for place, role in enumerate(roles) if role == "context")
    window = min(max(model.window.in_steps(spacing), 1), MAX_WINDOW, max(len(history) // 8, 1))
    time_of_day = model.time_of_day and span >= 2 * DAY and spacing <= DAY / 4
    return Windows(channels, noise, context, signals, window, time_of_day, zone, period)


def _thinned(history: Series, after_cut: Mask, reach: int, most: int) -> Indices:
    """Steps whose whole window is healthy, evenly spread."""
    places = np.arange(len(history))
    age = places - np.maximum.accumulate(np.where(after_cut, places, 0))
    whole = places[age >= min(reach - 1, age.max() // 2)]
    return whole[evenly(len(whole), most)]


def evenly(count: int, most: int) -> Indices:
    return np.linspace(0, count - 1, min(count, most)).astype(np.intp)


def _rows(
    windows: Windows, history: Series, at: Indices, spacing: float
) -> tuple[Array, Array | None]:
    """Feature rows, and the seasonal profile where a feature needs one."""
    seasonal = [(i, place) for i, (place, f) in enumerate(windows.signals) if f == "seasonal"]
    if not seasonal:
        return windows.rows(history, at, None), None
    count = int(min(windows.period / spacing, 336))
    profile = np.zeros((count, len(windows.channels)))
    rows, slots = windows.rows(history, at, profile), windows.slots(history.start[at], count)
    cycles = (history.start[at] // windows.period).astype(np.intp)
    _, visits = np.unique(cycles * count + slots, return_inverse=True)
    for column, place in seasonal:
        level = rows[:, windows.given + column]
        known = np.isfinite(level)
        if known.any():
            values, overall = np.where(known, level, 0), level[known].mean()
            total, size = np.bincount(slots, values, count), np.bincount(slots, known, count)
            profile[:, place] = np.where(size > 0, total / np.maximum(size, 1), overall)
            # A training row is compared with the other days, as a fresh one will be.
            total = total[slots] - np.bincount(visits, values)[visits]
            size = size[slots] - np.bincount(visits, known)[visits]
            level -= np.where(size > 0, total / np.maximum(size, 1), overall)
    return rows, profile


def _slack(windows: Windows, rows: Array, resolution: Array, history: Series) -> Array:
    slack = np.full(rows.shape[1], 0.01)
    slack[windows.given :] = _FLUCTUATION_SLACK
    short = history.start[-1] - history.start[0] < SHOWN_RANGE
    columns = [*enumerate((place, "mean") for place in windows.context)]
    for column, (place, feature) in [*columns, *enumerate(windows.signals, windows.given)]:
        if feature in (*LEVELS, "slope"):
            slack[column] = resolution[place] ** 2 / 12
        if feature in LEVELS and short:
            slack[column] += _wander(rows[:, column], history.mean[:, place])
    return slack


def _wander(levels: Array, readings: Array) -> float:
    """Allows for a smooth channel that is still on the move, as a warming motor's temperature is.

    Such a channel has not shown its range yet.
    """
    readings = readings[~np.isnan(readings)][-_WANDER_STEPS:]
    if len(readings) < FEWEST_ROWS or not levels.var() or not readings.var():
        return 0.0
    smoothness = max(1 - np.diff(readings).var() / (2 * readings.var()), 0)
    # One that has been up and down several times already looks alike in each quarter.
    slow_share = np.var([part.mean() for part in np.array_split(levels, 4)]) / levels.var()
    return float(_WANDER * readings.var() * smoothness**3 * max(slow_share - _SETTLED, 0))
