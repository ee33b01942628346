"""Gathers a station's readings into steps, on their own time.

    readings   a  a b   a|  a b  |         |a          steps are [start, end), aligned to the epoch
    steps     [---------)[-------)         [---open    a stretch with no reading has no step

A step closes once a reading is `lateness` past its end, or when the station has gone idle. A
reading for a closed step is late: it is stored, but not scored.
"""

import statistics
from collections.abc import Callable
from itertools import pairwise
from math import floor, inf, isfinite, isnan, nan, sqrt

import numpy as np

from monitor.config.channels import formula
from monitor.engine.context import Feeds
from monitor.engine.ledger import Ledger, slot
from monitor.engine.limits import check_limit
from monitor.engine.rhythm import PATIENCE
from monitor.engine.state import OpenStep, Track, Work
from monitor.engine.station import Station
from monitor.features.series import Series
from monitor.records import Cause, Sample, format_duration

SHORTEST_SILENCE = 60.0
_ROUND_STEPS = (
    *(1, 2, 3, 5, 10, 15, 20, 30),
    *(60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 4, 6, 12, 24)),
)
_GAPS_TO_SETTLE = 7
_MAX_EARLY = 2000
_MAX_WARMUP_STEPS = 25_000
_MAX_HELD_STEPS = 1000  # made up for one pause of a station that reports only on change
_HOLD = 2.5  # a value is held for so many of its channel's usual gaps
_MISSING = (nan, 0.0, 0.0)


class Gatherer:
    def __init__(self, ledger: Ledger, feeds: Feeds, queue: Callable[[Station, Work], None]):
        self._ledger, self._feeds, self._queue = ledger, feeds, queue
        self.alerting = True

    def add(self, station: Station, sample: Sample) -> None:
        state, time = station.state, sample.time
        if time > state.newest:
            state.newest = time
        if state.step is None:
            state.early.append(sample)
            channel = sample.channels[0]
            times = {early.time for early in state.early if channel in early.channels}
            if len(times) > _GAPS_TO_SETTLE or len(state.early) >= _MAX_EARLY:
                self.settle(station)
            return

        steps, size, lateness = state.open, state.step, station.settings.lateness
        start = _start(time, size)
        if start <= state.closed:
            self._add_late(station, sample, start)
            return
        while steps and steps[0].start < start and steps[0].start + size + lateness <= time + 1e-6:
            self._close(station, steps.pop(0))
        step = steps[-1] if steps and steps[-1].start == start else self._open(station, start)
        if time > step.newest:
            step.newest = time
            step.instants += 1
        cells, values = step.cells, sample.values
        for place, name in enumerate(sample.channels):
            cell, value = cells.get(name), values[place]
            if cell is None:
                cells[name] = [1.0, value, 0.0, 0.0, value]
            else:
                offset = value - cell[1]
                cell[0] += 1
                cell[2] += offset
                cell[3] += offset * offset
                if time == step.newest or time >= state.tracks[name].time:
                    cell[4] = value

    def settle(self, station: Station) -> None:
        """Fixes the step of a new station: as configured, or from its fastest channel."""
        state = station.state
        early, state.early = sorted(state.early, key=lambda sample: sample.time), []
        state.step = station.settings.step or _natural_step(station, early)
        for sample in early:
            self.add(station, sample)

    def close_all(self, station: Station) -> None:
        while station.state.open:
            self._close(station, station.state.open.pop(0))

    def let_go(self, station: Station) -> None:
        """A value is held only while its station is alive."""
        self.close_all(station)
        for track in station.state.tracks.values():
            track.held = nan

    def _open(self, station: Station, start: float) -> OpenStep:
        state = station.state
        if found := next((step for step in state.open if step.start == start), None):
            return found
        if not state.open and state.rows and reports_on_change(station):
            self._hold_until(station, start)
        step = OpenStep(start, borrowed=self._feeds.lend(station, start))
        state.open.append(step)
        state.open.sort(key=lambda step: step.start)
        if station.peers:
            self._queue(station, Work(self._ledger.sequence, station.name, start))
        return step

    def _hold_until(self, station: Station, start: float) -> None:
        """No news from such a station meant that nothing changed, so those steps did happen."""
        if all(isnan(track.held) for track in station.state.tracks.values()):
            return
        size = station.state.step or 1
        skipped = round((start - station.state.closed) / size) - 1
        for back in range(min(skipped, _MAX_HELD_STEPS), 0, -1):
            held = _start(start - (back - 0.5) * size, size)
            self._close(station, OpenStep(held, held, borrowed=self._feeds.lend(station, held)))

    def _add_late(self, station: Station, sample: Sample, start: float) -> None:
        state = station.state
        row = [start, nan, nan]
        for name, value in zip(sample.channels, sample.values, strict=True):
            row += (value, 0.0, 1.0)
            track = state.tracks[name]
            if start > track.held_since:  # a channel that always lags still counts, as held
                self._heard(station, name, track, value, start)
        station.late.append(Series(sample.channels, np.array([row])))
        if self.alerting:
            self._ledger.rejections["late"] += len(sample.values)
        elif start > state.backfilled and state.learner.model is None:
            state.learner.steps += 1
            state.learner.seconds += min(start - state.backfilled, PATIENCE * (state.step or 1))
            state.backfilled = start

    def _close(self, station: Station, step: OpenStep) -> None:
        state, settings = station.state, station.settings
        size = state.step or 1
        elapsed = size
        if state.rows:
            gap = step.start - state.closed
            elapsed = min(gap, max(size, 2 * state.spacing.longest))
            state.spacing.observe(gap)
        state.closed = step.start

        cells = {name: (value, 0.0, 0.0) for name, value in step.borrowed.items()}
        for name, track in list(state.tracks.items()):
            if cell := step.cells.get(name):
                count, first, total, squares, newest = cell
                shift = total / count
                spread = sqrt(max(squares / count - shift * shift, 0)) if squares else 0.0
                cells[name] = first + shift, spread and _as_stored(spread), count
                self._heard(station, name, track, newest, step.start)
            elif name not in settings.derived:
                if track.on_change or step.start - track.held_since <= _HOLD * max(
                    track.rhythm.longest, size
                ):
                    cells[name] = track.held, 0.0, 0.0
                self._unheard(station, name, track, step.newest, elapsed)
        if settings.derived:
            self._derive(station, cells, step.newest)

        if not all(map(station.channels.__contains__, cells)):
            kept = (n for n in station.channels if n in state.tracks or n in settings.borrowed)
            station.use_channels(tuple(sorted({*kept, *cells})))
        row = [step.start, nan, nan]
        for name in station.channels:
            row += cells.get(name, _MISSING)
        work = Work(
            self._ledger.sequence, station.name, step.start, state.rows, step.newest, elapsed,
            step.instants,
        )  # fmt: skip
        station.append(row)
        self._queue(station, work)

    def _heard(self, station: Station, name: str, track: Track, value: float, start: float) -> None:
        if track.held_since > -inf:
            track.rhythm.observe(max(start - track.held_since, 0))
        if track.unheard and self.alerting:
            self._ledger.resolve(station.state.alerts, slot("silent", name), track.time)
        track.held, track.held_since, track.unheard = value, start, 0.0

    def _unheard(
        self, station: Station, name: str, track: Track, time: float, elapsed: float
    ) -> None:
        """Only time in which the station did report counts against one of its channels."""
        if track.on_change or station.paused(time):
            return
        alerts = station.settings.alerts
        track.unheard += elapsed
        patience = max(PATIENCE * track.rhythm.longest, alerts.silent_after or SHORTEST_SILENCE)
        if track.unheard > max(alerts.retire_after, patience):
            del station.state.tracks[name]
            station.layouts.clear()
            for kind in ("silent", "limit", "stuck"):
                station.end(kind, name, time)
                self._ledger.resolve(station.state.alerts, slot(kind, name), time, "retired")
        elif (
            track.unheard > patience
            and track.rhythm.gaps >= 5
            and self.alerting
            and station.settings.role_of(name) != "ignore"
        ):
            text = f"{name} has sent nothing for {format_duration(track.unheard)}"
            text += self._feeds.dependants(station.name, name)
            self._ledger.fire(station, "silent", time, text, (Cause(name, None, None),), name)

    def _derive(
        self,
        station: Station,
        cells: dict[str, tuple[float, float, float]],
        time: float,
    ) -> None:
        values = {name: _number(text) for name, text in station.info.items()}
        values |= {name: cell[0] for name, cell in cells.items()}
        values |= {
            name: values.get(key, nan) for key, (_, name) in station.settings.borrowed.items()
        }
        for name, text in station.settings.derived.items():
            try:
                value = formula(text)(values)
            except (KeyError, ZeroDivisionError):
                continue
            if isfinite(value) and abs(value) < 1e38:
                values[name], cells[name] = value, (value, 0.0, 0.0)
                track = station.state.tracks.setdefault(name, Track())
                track.value, track.time = value, time
                if self.alerting and (channel := station.settings.channel(name)).limited:
                    check_limit(self._ledger, station, name, channel, time)


def reports_on_change(station: Station) -> bool:
    tracks, derived = station.state.tracks, station.settings.derived
    return bool(tracks) and all(t.on_change or name in derived for name, t in tracks.items())


def _start(time: float, size: float) -> float:
    # The nudge keeps a reading on a boundary there when the step is no binary fraction.
    return floor((time + 1e-6) / size) * size


def _as_stored(spread: float) -> float:
    """In float32, so that a restart changes no feature."""
    return float(np.float32(min(spread, 1e38)))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return nan


def _natural_step(station: Station, samples: list[Sample]) -> float:
    times: dict[str, dict[float, None]] = {}
    for sample in samples:
        for name in sample.channels:
            times.setdefault(name, {})[sample.time] = None
    fastest = max(times.values(), key=len, default={})
    interval = statistics.median([b - a for a, b in pairwise(fastest)] or [1.0])
    # A warm-up of weeks speaks of slow plant, however often its sensors report.
    shortest = station.settings.model.warmup.seconds / _MAX_WARMUP_STEPS
    fitting = [step for step in _ROUND_STEPS if step >= shortest] or [_ROUND_STEPS[-1]]
    return float(max((step for step in fitting if step <= 1.25 * interval), default=fitting[0]))
