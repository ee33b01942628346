"""Finds wear in a history: a channel that has gradually moved one way, at the same load.

Refits follow so slow a change, and no single step ever looks odd.
"""

from typing import NamedTuple

import numpy as np

from monitor.config.detection import Detection
from monitor.diagnosis.meanings import MEANINGS, meaning_of
from monitor.model import method, state
from monitor.model.lines import expected_by, line_of
from monitor.model.training import Training, evenly
from monitor.records import Deviation, Line
from monitor.series import Array, Indices, Series

_HARMFUL = {"vibration": 1, "flow": -1}
_PERIODS, _FEWEST_PERIODS = 24, 9  # into which a history's time is cut
_STEPS, _FEWEST_STEPS = 48, 4  # that are looked at in a period


class Wear(NamedTuple):
    channel: str
    onset: float
    old_normal: Line  # its shift is how far the channel has moved
    others: tuple[Deviation, ...] = ()  # how the other channels have moved meanwhile


class Periods(NamedTuple):
    """A history's running steps."""

    channels: tuple[str, ...]
    rows: Array
    firsts: Indices  # the first row of each period
    times: Array  # and its start

    def means(self, values: Array) -> Array:
        known = ~np.isnan(values)
        counts = np.add.reduceat(known, self.firsts, dtype=float)
        return np.add.reduceat(np.where(known, values, 0), self.firsts) / np.where(
            counts, counts, np.nan
        )


def find_wear(training: Training, settings: Detection) -> Wear | None:
    """The channel that has most clearly worn, in the recent steps or over the weeks before."""
    whole, recent = training.histories[0], training.recent
    weeks = whole[whole.start > whole.start[-1] - 2 * method.METHOD.history]
    # No statistic tells a season from wear, so something else must speak against a season.
    explained = settings.has_peers or bool(training.context)
    stops, found = not np.isnan(training.cuts).all(), []
    for steps in [recent] + [weeks] * (len(weeks) > len(recent)):
        if (periods := _periods(steps, training)) is None:
            continue
        means = periods.means(periods.rows)
        blame = _blame(periods, means)
        for place, name in enumerate(training.signals, len(training.context)):
            meaning, channel = meaning_of(name, settings), settings.channel(name)
            machine = (stops or any(word in meaning for word in MEANINGS)) and "temp" not in meaning
            usual_harm = next((sign for word, sign in _HARMFUL.items() if word in meaning), 0)
            # Within a week it may only be the days' load, unless it is the harmful way.
            is_brief = float(np.ptp(periods.times)) < method.METHOD.calendar
            harm = channel.sign or usual_harm * is_brief
            if np.isinf(training.scale[place]) or not (harm or (explained or machine) > is_brief):
                continue
            worse = [other for n, other in enumerate(periods.channels) if blame[n] > blame[place]]
            any_trend = bool(channel.sign) or usual_harm > 0
            wear = _wear_of(periods, means, place, harm, any_trend, worse)
            if wear and abs(wear[1].old_normal.shift) > channel.min_deviation:
                found.append(wear)
    return max(found)[1] if found else None


def _periods(steps: Series, training: Training) -> Periods | None:
    running = state.running(steps.mean[:, len(training.context) :], training.cuts)
    usable = np.flatnonzero(running != 0)
    edges = np.linspace(steps.start[0], steps.start[-1], _PERIODS + 1)[1:-1]
    parts = np.split(usable, steps.start[usable].searchsorted(edges))
    parts = [part[:: len(part) // _STEPS + 1] for part in parts if len(part) >= _FEWEST_STEPS]
    if len(parts) < _FEWEST_PERIODS:
        return None
    rows = np.clip(steps.mean[np.concatenate(parts)], *training.plausible)
    firsts = np.cumsum([0, *map(len, parts[:-1])])
    return Periods(steps.channels, rows, firsts, steps.start[[part[0] for part in parts]])


def _blame(periods: Periods, means: Array) -> Array:
    """By channel, its move given the others, weighted by how far it has moved itself."""
    early = periods.rows[: periods.firsts[len(means) // 3]]
    centre = np.nan_to_num(means[: len(means) // 3].mean(axis=0))
    early, moves = np.nan_to_num(early - centre), np.nan_to_num(means[-4:].mean(axis=0) - centre)
    scale = np.maximum(early.std(axis=0), 1e-6 * np.abs(centre) + 1e-30)
    covariance = (early / scale).T @ (early / scale) / len(early)
    precision = np.linalg.inv(covariance + method.METHOD.least_variance * np.eye(len(scale)))
    given_others = np.abs(precision @ (moves / scale)) / np.sqrt(precision.diagonal())
    return np.asarray(given_others * (1 + np.abs(moves / scale)))


def _wear_of(
    periods: Periods, means: Array, place: int, harm: int, any_trend: bool, worse: list[str]
) -> tuple[float, Wear] | None:
    """`harm` is the one sign that counts, or 0 for both. Returns how clear the wear is, with it.

    Nothing is expected from the `worse` channels, or this one would look worn because they are.
    """
    constants, channels, third = method.METHOD, periods.channels, len(means) // 3
    before, lately = means[:third].mean(axis=0), means[-third // 2 :].mean(axis=0)
    own = lately[place] - before[place]
    if harm * own < 0 or not abs(own) > constants.least_wear / 4 * abs(before[place]):
        return None
    early = periods.rows[: periods.firsts[third]]
    line = line_of(channels, early[evenly(len(early), 256)], channels[place], worse)
    levels = periods.means(periods.rows[:, place] - expected_by(line, channels, periods.rows))
    move = float(levels[-2:].mean())
    if not (move * own > 0 and abs(move) > constants.least_wear * abs(line.level)):
        return None
    if not 2 * np.abs(levels[2:] - levels[:-2]).max() < abs(move):  # a sudden change is not wear
        return None
    noise = max(float(np.median(np.abs(np.diff(levels, 2)))) / 1.65, abs(move) / 1000)
    # Unless the move is known to be harmful, the channel must have been steady: seasons never are.
    scatter = noise if any_trend else max(float(levels[:third].std()), noise)
    if abs(move) < constants.steadiness / 2 * scatter or not _has_left(levels / scatter):
        return None
    onset = float(periods.times[max(np.flatnonzero(levels / move < 0.1), default=0)])
    errors = np.maximum(means[:third].std(axis=0), 1e-3 * np.abs(before) + 1e-30)
    moves = np.array([lately, before, (lately - before) / errors], np.float32).T.tolist()
    others = (Deviation(name, "value", *moved) for name, moved in zip(channels, moves, strict=True))
    kept = tuple(
        each for each in others if each.channel != channels[place] and np.isfinite(each[2:]).all()
    )
    return abs(move) / scatter, Wear(channels[place], onset, line._replace(shift=move), kept)


def _has_left(levels: Array) -> bool:
    """River's Page-Hinkley test of whether the levels, in standard deviations, have moved."""
    if not method.METHOD.page_hinkley:
        return True
    from river.drift import PageHinkley  # takes a second, and most stations never get here

    tolerance = method.METHOD.steadiness / 2
    test = PageHinkley(len(levels) // 3, delta=tolerance, threshold=tolerance / 2, alpha=1)
    for level in levels.tolist():
        test.update(level)
        if test.drift_detected:
            return True
    return False
