"""When models are fitted, on what, and at which step they take effect."""

import logging
import zlib
from heapq import nsmallest
from math import ceil, inf, log2

from monitor.config.detection import Detection
from monitor.config.values import Span
from monitor.engine.station import Group, Station, name_hash
from monitor.engine.training_gaps import gaps_of
from monitor.engine.training_state import PlannedFit, TrainingState
from monitor.model import method
from monitor.model.fitting import FitRequest
from monitor.model.model import Model
from monitor.model.training import MAX_STEPS, Source, recalled_stretches
from monitor.steps.builder import Step

log = logging.getLogger(__name__)

Owner = Station | Group

_NOTICE_SECONDS = 10.0  # and at least two steps, so that scoring seldom waits for a refit
_ROUND_SHARE = 0.02  # of the refit period, over which a round of peers is spread
_MAX_SAMPLE = 30  # stations that stand for a larger group
_RETRY_SHARE = 0.1  # of the warm-up or the refit period, after a fit that failed


class Schedule:
    def __init__(self, zone: str, fit_first: int | None) -> None:
        self._zone, self._fit_first = zone, fit_first
        self.models: dict[str, Model] = {}
        self.failures: dict[str, str] = {}
        self.requests: dict[str, FitRequest] = {}  # that no one has taken yet
        self.dropped: list[str] = []  # keys of models that are no longer needed
        self._wanted: set[str] = set()
        self._recipes: dict[tuple[int, tuple[str, ...]], int] = {}

    def reconfigure(self, zone: str) -> None:
        self._zone, self._recipes = zone, {}

    def model_of(self, station: Station) -> Model | None:
        key = station.training.model if station.is_fitted else None
        if key is None and station.pool:
            key = station.pool.training.model
        return self.models.get(key or "")

    def training_of(self, station: Station) -> TrainingState:
        """Of the model that scores the station, or will be the first to."""
        if station.pool is None:
            return station.training
        states = [owner.training for owner in _owners(station)]
        return next((state for state in states if state.model), states[0])

    def warmup_of(self, station: Station) -> float:
        """From 0 to 1, for a station that has no model yet."""
        return min(max(map(self._progress, _owners(station))), 1.0)

    def before_step(self, station: Station, step: Step, patient: bool) -> PlannedFit | None:
        """Promotes the models that take effect at this step. Returns a fit that it must wait for.

        A station that has no model waits for a background fit too, while the engine is `patient`.
        """
        for owner in _owners(station):
            planned = owner.training.planned
            if planned is None or step.start < (planned.effective or -inf):
                continue
            if planned.key in self.models or planned.key in self.failures:
                self._promote(owner, planned, step.start)
            elif planned.effective is not None or (patient and not self.model_of(station)):
                return planned
        return None

    def after_step(self, station: Station, step: Step, may_fit: bool) -> None:
        """Counts the step, and asks for any fit that is now due."""
        for owner in _owners(station):
            training = owner.training
            if owner is station and step.start < training.planned_at:  # a clock has been corrected
                self.cancel(owner)
                training.planned_at, training.round = step.start, None
            if step.start > training.time or owner is station:
                training.time = step.start
                training.steps += step.instants if self._fit_first else 1
                training.seconds += step.elapsed
                if may_fit and training.planned is None and self._is_due(owner, step.start):
                    at_once = training.model is None or training.urgent
                    notice = 0 if at_once else max(2, ceil(_NOTICE_SECONDS / station.step))
                    self._plan(owner, station.step, step.start + (notice + 0.5) * station.step)

    def count_late(self, station: Station, steps: int, seconds: float) -> None:
        """Counts steps from a backlog, which the next fit will find in the history."""
        for owner in _owners(station):
            if owner is station or owner.training.model is None:
                owner.training.steps += steps
                owner.training.seconds += seconds

    def fitted(self, key: str, result: Model | str) -> None:
        if key not in self._wanted:
            self.dropped.append(key)
        elif isinstance(result, Model):
            self.models[key] = result
        else:
            self.failures[key] = result
        self.requests.pop(key, None)

    def refit_soon(self, station: Station) -> None:
        for owner in _owners(station):
            owner.training.urgent |= owner.training.model is not None

    def resume(self, owner: Owner, step: float) -> None:
        """After a start or a reload: asks for the fits that were under way, or are needed now."""
        training = owner.training
        if training.model and training.step != step and isinstance(owner, Station):
            self.drop(training.model)  # its windows are counted in steps of another length
        outdated = training.recipe != self._recipe(owner)
        if planned := training.planned:
            self._request(owner, planned)
            training.urgent |= outdated
        elif (outdated or training.model not in self.models) and (
            training.model or self._progress(owner) >= 1
        ):
            self._plan(owner, step, None)

    def cancel(self, owner: Owner) -> None:
        """Forgets the fit that is under way."""
        if planned := owner.training.planned:
            self.drop(planned.key)
            owner.training.planned = None

    def forget(self, station: Station) -> None:
        """Drops the station's model, so that its warm-up begins again."""
        self.cancel(station)
        if station.training.model:
            self.drop(station.training.model)
        station.training = TrainingState()

    def request_for(self, station: Station, until: float) -> FitRequest:
        """What a refit of this station would have learnt from at that time."""
        source = _source(station, until, _history(station.settings, station.step), station.step)
        return FitRequest("", (source,), station.settings, self._zone, station.step, None)

    def drop(self, key: str) -> None:
        for held in (self.models, self.failures, self.requests):
            held.pop(key, None)
        self._wanted.discard(key)
        self.dropped.append(key)

    def _span(self, owner: Owner) -> Span:
        """Of the warm-up, or between two fits."""
        settings, training = owner.settings.model, owner.training
        if self._fit_first:
            return Span(steps=self._fit_first)
        if training.model is None:
            return settings.warmup or Span(steps=settings.warmup_steps(1))
        return training.period or settings.refit or Span(steps=method.METHOD.longest_refit)

    def _progress(self, owner: Owner) -> float:
        """Towards the end of the warm-up, or the next refit."""
        training, span = owner.training, self._span(owner)
        progress = training.steps / span.steps if span.steps else training.seconds / span.seconds
        if training.model or self._fit_first or owner.settings.model.warmup:
            return progress
        pace = training.seconds / training.steps if training.steps else 0
        return training.steps / owner.settings.model.warmup_steps(pace or 1)

    def _is_due(self, owner: Owner, time: float) -> bool:
        training = owner.training
        if training.model is None:
            return self._progress(owner) >= 1
        if self._fit_first or training.urgent:
            return training.urgent
        if isinstance(owner, Station):
            if _has_news(owner, training.planned_at, time):
                return True
            if training.round is not None:
                return time >= training.round
        return self._progress(owner) >= 1

    def _plan(self, owner: Owner, step: float, effective: float | None) -> None:
        training = owner.training
        members = _sample(owner) if isinstance(owner, Group) else [owner]
        # A peer's newest step may or may not have been closed yet, depending on the pace.
        until = training.time + step * (0.5 if isinstance(owner, Station) else -0.5)
        steps = max(_history(owner.settings, step), training.steps if training.model is None else 0)
        steps = min(steps, MAX_STEPS // min(len(members), 5))
        sources = tuple(_source(member, until, steps, step) for member in members)
        name = owner.origin if isinstance(owner, Station) else f"group {owner.name}"
        training.planned_at, training.urgent = training.time, False
        training.recipe = self._recipe(owner)
        key = f"{name}/{training.time!r}/{training.recipe:x}"
        key += "+" * (key == training.model)
        training.planned = PlannedFit(key, sources, step, effective)
        self._request(owner, training.planned)

    def _request(self, owner: Owner, planned: PlannedFit) -> None:
        key, previous = planned.key, self.models.get(owner.training.model or "")
        self._wanted.add(key)
        if key not in self.models and key not in self.failures:
            facts = planned.sources, owner.settings, self._zone, planned.step, previous
            self.requests[key] = FitRequest(key, *facts)

    def _promote(self, owner: Owner, planned: PlannedFit, time: float) -> None:
        training = owner.training
        training.planned = None
        self._wanted.discard(planned.key)
        failure = self.failures.pop(planned.key, None)
        if failure is None:
            # A share of the first period is skipped, which spreads a fleet's refits over all of it.
            done = 0.0 if training.model else _stagger(owner.name)
            if training.model:
                self.drop(training.model)
            training.model, training.since, training.step = planned.key, time, planned.step
            training.period = _period(owner.settings, self.models[planned.key].rows, planned.step)
        else:
            done = 1 - _RETRY_SHARE
            if failure != training.failure:
                log.warning("no new model for %s: %s", owner.name, failure)
            if training.model not in self.models:
                training.model = None
        training.failure = failure
        span = self._span(owner)
        training.steps, training.seconds = int(done * span.steps), done * span.seconds
        training.round = None
        if isinstance(owner, Station) and owner.peers and failure is None:
            training.round = _next_round(owner, owner.peers, span.in_seconds(planned.step))

    def _recipe(self, owner: Owner) -> int:
        """Covers only what is set and concerns this owner, so that other changes refit nothing."""
        settings = owner.settings
        names = settings.channels if isinstance(owner, Group) else owner.stream.channels
        key = id(settings), tuple(sorted(names))
        if key not in self._recipes:
            self._recipes[key] = _checksum(settings, key[1], self._zone)
        return self._recipes[key]


def _checksum(settings: Detection, names: tuple[str, ...], zone: str) -> int:
    fields = {"role", "source", "features"}
    channels = {
        n: settings.channel(n).model_dump(include=fields, exclude_defaults=True) for n in names
    }
    parts = (
        settings.step,
        {key: value for key, value in settings.model if value != _default(settings, key)},
        {name: channel for name, channel in channels.items() if channel},
        settings.alerts.budget,
        settings.alerts.hold,
        settings.derived,
        sorted(settings.borrowed),
        zone,
    )
    return zlib.crc32(repr(parts).encode())


def _default(settings: Detection, key: str) -> object:
    return type(settings.model).model_fields[key].default


def _sample(group: Group) -> list[Station]:
    return nsmallest(_MAX_SAMPLE, group.members.values(), key=lambda s: (name_hash(s.name), s.name))


def _source(station: Station, until: float, steps: int, step: float) -> Source:
    recalled = recalled_stretches(until, steps, step)
    return Source(station.name, until, steps, gaps_of(station), recalled)


def _history(settings: Detection, step: float) -> int:
    """The recent steps that a refit learns from."""
    constants = method.METHOD
    if settings.model.history:
        return min(settings.model.history.in_steps(step), MAX_STEPS)
    fewest, most = constants.history_steps
    return min(max(round(constants.history / step), fewest), most)


def _has_news(station: Station, since: float, time: float) -> bool:
    """Whether, since the last fit, a finding has ended or lasted, and so may be one to learn."""
    episodes = station.alerts.state.episodes
    for episode in episodes.ongoing.values():
        if episode.cause == "anomaly" and since < episode.start + method.METHOD.lasting <= time:
            return True
    for last in reversed(episodes.past):
        if last.cause != "limit":
            return last.cause in ("anomaly", "stuck") and last.end >= since + station.step
    return False


def _period(settings: Detection, rows: int, step: float) -> Span | None:
    """Shorter for a young model. Then it is a power of two, so that peers of one age share it."""
    constants = method.METHOD
    if settings.model.refit:
        return None
    longest = max(min(constants.longest_refit, round(constants.longest_refit_time / step)), 4)
    steps = max(constants.growth * rows, min(constants.soonest_refit, method.DAY / step), 4)
    return Span(steps=min(2 ** round(log2(steps)), longest) if steps < longest else longest)


def _next_round(station: Station, group: Group, period: float) -> float:
    """Peers refit in rounds, or the last to learn of a cold spell would stand out among them."""
    phase = _stagger(group.name) + _ROUND_SHARE * _stagger(station.name)
    return ((station.training.planned_at / period - phase) // 1 + 1 + phase) * period


def _stagger(name: str) -> float:
    return name_hash(name) % 1000 / 1000


def _owners(station: Station) -> tuple[Owner, ...]:
    if (pool := station.pool) is None:
        return (station,)
    return (station, pool) if station.is_fitted else (pool,)
