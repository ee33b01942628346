"""When models are fitted, on what, and at which step they take effect."""

import logging
import zlib
from heapq import nsmallest
from math import ceil, inf
from statistics import median

from monitor.config.detection import Detection
from monitor.config.values import Span
from monitor.engine.drift import has_drifted
from monitor.engine.fitting import FitRequest
from monitor.engine.ledger import Ledger
from monitor.engine.model import Model
from monitor.engine.peers import RESTLESS_ALLOWANCE
from monitor.engine.state import Learner, Order, Work
from monitor.engine.station import Group, Station
from monitor.engine.training import MAX_STEPS, Gap, Source

log = logging.getLogger(__name__)

_NOTICE_SECONDS = 10.0  # and at least two steps, so that scoring seldom waits for a refit
_ROUND_SHARE = 0.02  # of the refit period, over which a round of peers is spread
_MAX_SAMPLE = 30  # stations that stand for a larger group
_RETRY_SHARE = 0.1  # of the warm-up or the refit period, after a fit that failed


class Schedule:
    def __init__(self, ledger: Ledger, zone: str, fit_first: int | None) -> None:
        self._ledger, self._zone, self.fit_first = ledger, zone, fit_first
        self.models: dict[str, Model] = {}
        self.failures: dict[str, str] = {}
        self.requests: dict[str, FitRequest] = {}  # that no one has taken yet

    def model_of(self, station: Station) -> Model | None:
        own = station.state.learner.model if station.settings.model.scope != "pooled" else None
        key = own or (station.pool.state.learner.model if station.pool else None)
        return self.models.get(key or "")

    def prepare(self, station: Station, work: Work) -> str | None:
        """Orders and promotes what is due at this step. Returns a model that it must wait for."""
        for owner in _owners(station):
            learner = owner.state.learner
            if (
                learner.order is None
                and work.start > learner.time
                and self._is_due(owner, work.start)
            ):
                self._order(owner, station, work)
            order = learner.order
            if order and work.start >= order.effective:
                if order.key not in self.models and order.key not in self.failures:
                    return order.key
                self._promote(owner, order, work)
        return None

    def count(self, station: Station, work: Work) -> None:
        for owner in _owners(station):
            learner = owner.state.learner
            if work.start > learner.time:
                learner.time = work.start
                learner.steps += work.instants if self.fit_first else 1
                learner.seconds += work.elapsed

    def learner_of(self, station: Station) -> Learner:
        """The one whose model scores the station, or will be the first to."""
        learners = [owner.state.learner for owner in _owners(station)]
        return next((learner for learner in learners if learner.model), learners[0])

    def warmup_of(self, station: Station) -> float:
        """From 0 to 1."""
        if self.model_of(station):
            return 1.0
        return min(max(map(self._progress, _owners(station))), 1.0)

    def _progress(self, owner: Station | Group) -> float:
        """Towards the end of the warm-up, or the next refit."""
        learner, span = owner.state.learner, self._span(owner)
        return learner.steps / span.steps if span.steps else learner.seconds / span.seconds

    def resume(self, owner: Station | Group) -> None:
        """After a restart or a reload: asks again for what was ordered, and heeds new settings."""
        learner = owner.state.learner
        if (order := learner.order) and order.key not in self.models:
            self._request(owner, order)
        if (learner.model or learner.order) and learner.recipe != self._recipe(owner.settings):
            learner.urgent = True

    def _span(self, owner: Station | Group) -> Span:
        if self.fit_first:
            return Span(steps=self.fit_first)
        model = owner.settings.model
        return model.refit if owner.state.learner.model else model.warmup

    def _is_due(self, owner: Station | Group, time: float) -> bool:
        learner, progress = owner.state.learner, self._progress(owner)
        if learner.model is None:
            return progress >= 1
        if self.fit_first or learner.urgent:
            return learner.urgent
        due, calm = progress >= 1, True
        if isinstance(owner, Station):
            state = owner.state
            if state.anomaly.firing:
                return False  # there is nothing new to learn but the trouble itself
            calm = state.anomaly.since is None and state.allowance < RESTLESS_ALLOWANCE
            if owner.peers:
                due = _round(owner, owner.peers, time) > _round(owner, owner.peers, learner.ordered)
        if not due and calm and progress >= 0.5 and has_drifted(learner):
            self._ledger.counts["drifts"] += 1
            return True
        return due

    def _order(self, owner: Station | Group, station: Station, work: Work) -> None:
        learner, step = owner.state.learner, station.state.step or 1
        members = _sample(owner) if isinstance(owner, Group) else [station]
        # A peer's newest step may or may not have been closed yet, depending on the pace.
        until = work.start - step * (0.5 if owner is station else 1.5)
        history = owner.settings.model.history.in_steps(step)
        steps = max(history, learner.steps if learner.model is None else 0)
        steps = min(steps, MAX_STEPS // min(len(members), 5))
        sources = tuple(Source(m.name, until, steps, gaps_of(m)) for m in members)
        at_once = learner.model is None or learner.urgent
        notice = 0 if at_once else max(2, ceil(_NOTICE_SECONDS / step))
        name = owner.state.origin if isinstance(owner, Station) else f"group {owner.name}"
        learner.ordered = work.start
        learner.urgent, learner.recipe = False, self._recipe(owner.settings)
        key = f"{name}/{work.start!r}/{learner.recipe:x}"
        learner.order = Order(key, work.start + notice * step, sources, step)
        learner.order.shared_creep = self._shared_creep(station) if owner is station else None
        if learner.order.key not in self.models:  # it is there when a journal is gone through again
            self._request(owner, learner.order)

    def _shared_creep(self, station: Station) -> dict[str, float] | None:
        """The peers' median creep, or None while a new normal is meant to be learnt."""
        state, model = station.state, self.model_of(station)
        changes = [a.start or 0 for a in state.actions if a.type == "accept"]
        changes += [e.end for e in state.episodes if e.cause in ("reset", "pause")]
        changes += [station.peers.state.changed] if station.peers else []
        if (
            not model
            or station.settings.alerts.relearn_after
            or max(changes, default=0) > model.first
        ):
            return None
        moves: dict[str, list[float]] = {}
        for peer in _sample(station.peers) if station.peers else ():
            if peer is not station and (theirs := self.model_of(peer)):
                for name, moved in theirs.creep.items():
                    moves.setdefault(name, []).append(moved)
        return {name: median(values) for name, values in moves.items() if len(values) > 1}

    def _request(self, owner: Station | Group, order: Order) -> None:
        previous = self.models.get(owner.state.learner.model or "")
        self.requests[order.key] = FitRequest(
            order.key,
            order.sources,
            owner.settings,
            self._zone,
            order.step,
            previous,
            order.shared_creep,
        )

    def _promote(self, owner: Station | Group, order: Order, work: Work) -> None:
        learner = owner.state.learner
        learner.order, learner.levels = None, []
        failure = self.failures.pop(order.key, None)
        if failure is None:
            # A share of the first period is skipped, which spreads a fleet's refits over all of it.
            done = 0.0 if learner.model else _stagger(owner.name)
            self.models.pop(learner.model or "", None)
            learner.model, learner.since = order.key, work.start
        else:
            done = 1 - _RETRY_SHARE
            if failure != learner.failure:
                log.warning("no new model for %s: %s", owner.name, failure)
        learner.failure = failure
        span = self._span(owner)
        learner.steps, learner.seconds = int(done * span.steps), done * span.seconds

    def _recipe(self, settings: Detection) -> int:
        channels = [(name, c.role, c.source, c.features) for name, c in settings.channels.items()]
        parts = settings.step, dict(settings.model), channels, settings.derived, self._zone
        return zlib.crc32(repr(parts).encode())


def _sample(group: Group) -> list[Station]:
    return nsmallest(_MAX_SAMPLE, group.members.values(), key=lambda s: (s.seed, s.name))


def _round(station: Station, group: Group, time: float) -> float:
    """Peers refit in rounds, or the last to learn of a cold spell would stand out among them."""
    period = station.settings.model.refit.in_seconds(station.state.step or 1)
    return (time / period - _stagger(group.name) - _ROUND_SHARE * _stagger(station.name)) // 1


def _stagger(name: str) -> float:
    return zlib.crc32(name.encode()) % 1000 / 1000


def _owners(station: Station) -> tuple[Station | Group, ...]:
    if station.pool is None:
        return (station,)
    return (station.pool,) if station.settings.model.scope == "pooled" else (station, station.pool)


def gaps_of(station: Station) -> tuple[Gap, ...]:
    """What this station's models must not learn from."""
    state = station.state
    verdicts = {(action.alert, action.type) for action in state.actions}
    # Where stations relearn, an incident is normal once another has followed it.
    incidents = [episode for episode in state.episodes if episode.cause == "anomaly"]
    forgiven = incidents[-1].start if incidents and station.settings.alerts.relearn_after else -inf
    gaps = []
    for episode in state.episodes:
        learnt = episode.cause == "relearned" or (
            episode.cause == "anomaly"
            and episode.start < forgiven
            and (episode.alert, "acknowledge") not in verdicts
        )
        if (episode.alert, "confirm") in verdicts and (episode.alert, "accept") not in verdicts:
            gaps.append(Gap(episode.start, episode.end))
        elif not learnt and (episode.alert, "accept") not in verdicts:
            gaps.append(Gap(episode.start, episode.end, episode.channel))
    gaps += [Gap(a.start or 0, a.end or inf) for a in state.actions if a.type == "silence"]
    if state.anomaly.since is not None:
        gaps.append(Gap(state.anomaly.since))
    return tuple(gaps)
