"""When a station usually runs, and how far it departs from that in health.

A spell is one run or one stop. It is overdue by the time in it that the station usually spends in
the other state, at those hours of the week. So a weekend's stop is not overdue at all, and a
Tuesday's by every working hour.
"""

from typing import Any

import numpy as np
from msgspec import Struct

from monitor.model import method, state
from monitor.model.clock import HOURS_IN_A_WEEK, hours_of_week
from monitor.model.method import DAY, HOUR
from monitor.model.training import Training
from monitor.series import Array

WHOLE, UNKNOWN = 250, 255  # a share of an hour is stored in a byte
_KEPT_HOURS = 6 * HOURS_IN_A_WEEK
_FEWEST_SPELLS = 4


class Duty(Struct, frozen=True):
    load: str  # the channel that best tells running from off
    timetable: bytes  # by local hour of the week, the share of it in which the station runs
    most_overdue: tuple[float | None, float | None]  # seconds that alert: of a stop, of a run
    most_starts: float | None  # in any hour; None until some hours have been seen
    # The same shares for each past hour up to `end`. At short steps a fit reads less than the
    # weeks that a timetable takes, so each model hands them on.
    hours: bytes
    end: float


def learn_duty(training: Training, zone: str, previous: Duty | None) -> Duty | None:
    constants, steps, spacing = method.METHOD, training.recent, training.spacing
    readings = steps.mean[:, len(training.context) :]
    running = state.running(readings, training.cuts)
    if not (known := ~np.isnan(running)).any():
        return None
    agreement = ((readings > training.cuts) == running[:, None]).sum(axis=0)
    load = training.signals[int(np.where(np.isnan(training.cuts), -1, agreement).argmax())]
    times, running = steps.start[known], running[known]
    starts = times[1:][np.diff(running) > 0]
    most_starts = float(
        (starts.searchsorted(starts + HOUR) - np.arange(len(starts))).max(initial=0)
    )
    seconds = np.full(len(times), spacing)
    if previous:
        most_starts = max(most_starts, (previous.most_starts or 0) * constants.starts_kept)
        shares = np.frombuffer(previous.hours, np.uint8)
        past = previous.end - HOUR * np.arange(len(shares), 0, -1)
        older = (past + HOUR <= times[0]) & (shares != UNKNOWN)
        times, running = np.append(past[older], times), np.append(shares[older] / WHOLE, running)
        seconds = np.append(np.full(older.sum(), HOUR), seconds)

    breaks = (np.diff(running) != 0) | (np.diff(times) > constants.longest_gap * seconds[:-1])
    firsts = np.append(0, np.flatnonzero(breaks) + 1)
    lengths, states = np.add.reduceat(seconds, firsts), running[firsts]
    hours = (times // HOUR - times[0] // HOUR).astype(np.intp)
    slots = hours_of_week(times, zone)
    if lengths.max() < constants.shift:  # a machine that works round the clock has no timetable
        slots[:] = 0
    ran, seen = (np.bincount(slots, w, HOURS_IN_A_WEEK) for w in (seconds * running, seconds))
    ran_then, seen_then = (np.bincount(hours, w) for w in (seconds * running, seconds))
    # Each hour is judged by the others of its slot, or every spell would excuse itself.
    usual = _share(ran[slots] - ran_then[hours], seen[slots] - seen_then[hours])
    overdue = np.add.reduceat(np.nan_to_num(seconds * np.abs(running - usual)), firsts)
    judged = np.logical_or.reduceat(~np.isnan(usual), firsts) & (seen.sum() >= DAY)
    judged[-1] = False  # the present spell may be the beginning of a fault

    def limit(runs: bool) -> float | None:
        own = np.sort(overdue[judged & (states == runs)])
        if len(own) < _FEWEST_SPELLS:
            return None
        other = min(lengths[states == (not runs)].max(initial=0), constants.shift)
        return float(max(constants.more_overdue * own[-1], other, 3 * spacing))

    timetable = _share(ran, seen)[np.arange(HOURS_IN_A_WEEK) * slots.any()]
    return Duty(
        load,
        _stored(timetable),
        (limit(False), limit(True)),
        most_starts if seen.sum() >= constants.shift else None,
        _stored(_share(ran_then, seen_then)[-_KEPT_HOURS:]) if training.span < 28 * DAY else b"",
        float((times[-1] // HOUR + 1) * HOUR),
    )


def _share(part: Any, whole: Any) -> Array:
    return np.asarray(part / np.where(whole > 1e-3, whole, np.nan))


def _stored(shares: Array) -> bytes:
    return np.nan_to_num(np.rint(shares * WHOLE), nan=UNKNOWN).astype(np.uint8).tobytes()
