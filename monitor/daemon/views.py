"""The engine's stations as the page shows them.

These run on an HTTP thread while the engine goes on, so a collection is copied before it is walked.
"""

import time
from collections import Counter
from dataclasses import asdict
from typing import Any, get_args

from monitor.engine import view as engine
from monitor.engine.actions import UNDOABLE
from monitor.store.actions import Entry
from monitor.web.models import ActionView, Fleet, ModelView, State, StationRow, StationView

_URGENCY = {"firing": 0, "silent": 1, "unwatched": 2}


def fleet(
    view: engine.EngineView, search: str, wanted: State | None, offset: int, limit: int
) -> Fleet:
    now, words, ranked = time.time(), search.casefold().split(), []
    counts = Counter[State](dict.fromkeys(get_args(State), 0))
    for station in view.stations():
        if words:
            text = " ".join([station.name, station.group or "", *station.info.values()]).casefold()
            if not all(word in text for word in words):
                continue
        counts[state := station.condition(now)] += 1
        if wanted in (None, state):
            index = None if state == "paused" else station.index
            rank = _URGENCY.get(state, 3), 1 if index is None else -index, station.name
            ranked.append((rank, station, state))
    ranked.sort(key=lambda entry: entry[0])
    rows = [StationRow(**_row(*entry[1:])) for entry in ranked[offset : offset + limit]]
    return Fleet(states=counts, total=len(ranked), stations=rows)


def _row(station: engine.StationView, state: State) -> dict[str, Any]:
    return {
        "station": station.name,
        "state": state,
        "index": None if state == "paused" else station.index,
        "score": station.score,
        "threshold": station.threshold,
        "warmup": station.warmup,
        "group": station.group,
        "info": station.info,
        "silenced": station.silenced(time.time()),
        "seen": station.seen,
        "newest": station.newest,
        "alerts": [alert.summary for alert in station.alerts],
    }


def station_view(station: engine.StationView) -> StationView:
    since, newest, view = station.model_since, station.newest or 0, None
    if model := station.model:
        facts = {"rows": model.rows, "first": model.first, "last": model.last}
        age = max(newest - (since or newest), 0)
        view = ModelView.model_validate(
            facts | {"reason": model.description, "since": since, "age_seconds": age}
        )
    return StationView(
        **_row(station, station.condition(time.time())),
        step_seconds=station.step,
        readings={name: channel.value for name, channel in station.channels().items()},
        model=view,
        fit_failure=station.fit_failure,
    )


def action_view(entry: Entry) -> ActionView:
    undoable = entry.action.type in UNDOABLE and not entry.undone
    return ActionView.model_validate(asdict(entry) | asdict(entry.action) | {"undoable": undoable})
