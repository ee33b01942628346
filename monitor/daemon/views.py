"""The engine's stations as the page shows them.

These run on an HTTP thread while the engine goes on, so a collection is copied before it is walked.
"""

import time
from collections import Counter
from dataclasses import asdict
from math import isfinite
from typing import Any, get_args

from monitor.engine.actions import UNDOABLE
from monitor.engine.engine import Engine
from monitor.engine.station import Station
from monitor.store.tickets import Entry
from monitor.web.models import ActionView, Fleet, ModelView, State, StationRow, StationView

_URGENCY = {"firing": 0, "silent": 1}


class States:
    """Works out what a group decides once, and not for each of its stations."""

    def __init__(self, engine: Engine) -> None:
        self._engine, groups = engine, list(engine.groups.values())
        self.paused = [group.name for group in groups if group.paused(engine.fleet.now)]
        self._fell_silent = {
            name: alert.started
            for group in groups
            if (alert := group.state.alerts.get("silent"))
            for name in alert.members
        }

    def of(self, station: Station) -> State:
        state = station.state
        if "silent" in state.alerts or state.seen < self._fell_silent.get(station.name, 0):
            return "silent"
        if state.alerts:
            return "firing"
        if station.group and station.group.name in self.paused:
            return "paused"
        if self._engine.schedule.model_of(station) is None:
            return "warming"
        return "healthy" if state.anomaly.since is None else "pending"


def fleet(engine: Engine, search: str, wanted: State | None, offset: int, limit: int) -> Fleet:
    states, words, ranked = States(engine), search.casefold().split(), []
    counts = Counter[State](dict.fromkeys(get_args(State), 0))
    for station in list(engine.stations.values()):
        if words:
            group = station.group.name if station.group else ""
            text = " ".join([station.name, group, *station.info.values()]).casefold()
            if not all(word in text for word in words):
                continue
        counts[state := states.of(station)] += 1
        if wanted in (None, state):
            index = None if state == "paused" else engine.index_of(station)
            rank = _URGENCY.get(state, 2), 1 if index is None else -index, station.name
            ranked.append((rank, station, state))
    ranked.sort(key=lambda entry: entry[0])
    rows = [StationRow(**_row(engine, *entry[1:])) for entry in ranked[offset : offset + limit]]
    return Fleet(states=counts, total=len(ranked), stations=rows)


def _row(engine: Engine, station: Station, state: State) -> dict[str, Any]:
    own = station.state
    return {
        "station": station.name,
        "state": state,
        "index": None if state == "paused" else engine.index_of(station),
        "score": own.score,
        "threshold": own.threshold,
        "warmup": engine.schedule.warmup_of(station),
        "group": station.group.name if station.group else None,
        "info": station.info,
        "silenced": station.silenced(time.time()),
        "seen": own.seen or None,
        "newest": own.newest if isfinite(own.newest) else None,
        "alerts": [alert.summary for alert in list(own.alerts.values())],
    }


def station_view(engine: Engine, station: Station) -> StationView:
    state, learner, view = station.state, engine.schedule.learner_of(station), None
    if model := engine.schedule.model_of(station):
        facts = {"rows": model.rows, "first": model.first, "last": model.last}
        age = max(state.newest - (learner.since or state.newest), 0)
        view = ModelView.model_validate(
            facts | {"reason": model.scorer.reason, "since": learner.since, "age_seconds": age}
        )
    tracks = sorted(state.tracks.copy().items())
    return StationView(
        **_row(engine, station, States(engine).of(station)),
        step_seconds=state.step,
        readings={name: track.value if isfinite(track.value) else None for name, track in tracks},
        model=view,
        fit_failure=learner.failure,
    )


def action_view(entry: Entry) -> ActionView:
    undoable = entry.action.type in UNDOABLE and not entry.undone
    return ActionView.model_validate(asdict(entry) | asdict(entry.action) | {"undoable": undoable})
