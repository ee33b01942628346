"""Turns the engine's stations, alerts and actions into what the page and the API give."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, get_args

from monitor.config.detection import Detection
from monitor.config.root import Config
from monitor.config.unmatched import unmatched_channels
from monitor.diagnosis.meanings import unit_of
from monitor.engine import view as engine
from monitor.engine.actions import UNDOABLE
from monitor.records import Alert, Severity, shared
from monitor.rules import wording
from monitor.store.actions import Entry
from monitor.web.models import ActionView, AlertView, ChannelView, ModelView, StationView
from monitor.web.text import quantity

StationFacts = tuple[str, tuple[str, ...], str | None]  # a name, its channels, its model's warning

GRAVITY = {severity: -place for place, severity in enumerate(get_args(Severity), 1)}
JUDGED = ("firing", "pending", "healthy")
_MOST_UNFIT = 5  # reasons for which warm-ups look unfit


def station_row(view: engine.EngineView, station: engine.StationView) -> dict[str, Any]:
    now, alerts = time.time(), sorted(station.alerts, key=lambda alert: GRAVITY[alert.severity])
    state = station.condition(now)
    return {
        "station": station.name,
        "state": state,
        "index": station.index if state in JUDGED else None,
        "score": station.score,
        "threshold": station.threshold,
        "warmup": station.warmup,
        "group": station.group,
        "info": station.info,
        "silenced": station.silenced(now),
        "seen": station.seen,
        "newest": station.newest,
        "clock_error_seconds": station.clock_error,
        "clock_frozen": station.clock_frozen,
        "alerts": [alert.summary for alert in alerts],
        "firing": [alert_view(view, alert) for alert in alerts[:2]],
    }


def station_view(view: engine.EngineView, station: engine.StationView) -> StationView:
    since, shown = station.model_since, None
    if model := station.model:
        facts = {"rows": model.rows, "first": model.first, "last": model.last, "since": since}
        words = {"reason": model.description, "warning": model.warning}
        shown = ModelView.model_validate(facts | words | {"age_seconds": station.model_age or 0})
    channels = {
        name: ChannelView.model_validate(
            channel._asdict() | {"unit": unit_of(name, station.settings, channel.unit)}
        )
        for name, channel in station.channels().items()
    }
    return StationView(
        **station_row(view, station),
        step_seconds=station.step,
        unwatched=station.unwatched,
        readings={name: channel.value for name, channel in channels.items()},
        channels=channels,
        model=shown,
        fit_failure=station.fit_failure,
    )


def alert_view(view: engine.EngineView, alert: Alert, actions: Sequence[Entry] = ()) -> AlertView:
    name, fields = alert.station or "", alert.to_json()
    if live := view.alert(alert.id):  # the record has it as it fired
        fields |= {"returns": live.returns, "members": list(live.members)}
    station, settings = view.station(name), view.config.settings_for(name)
    channels = station.channels() if station and alert.status == "firing" else {}
    for cause in fields["causes"]:
        cause["unit"] = unit_of(cause["channel"], settings, cause["unit"])
        if present := channels.get(cause["channel"]):
            cause.update(present=present.value, present_time=present.time)
    return AlertView.model_validate(
        fields
        | {
            "headline": _headline(alert, settings),
            "standing": view.has_fired_for_a_day(alert),
            "silenced": alert.status == "firing" and view.is_silenced(alert, time.time()),
            "info": view.config.info_for(name) or alert.info,
            "actions": [*map(action_view, actions)],
        }
    )


def _headline(alert: Alert, settings: Detection) -> str:
    """The summary says for how long something had lasted when it fired, which soon is untrue."""
    finding, cause = alert.finding, next(iter(alert.causes), None)
    if alert.kind == "silent":
        return f"no readings of {alert.channel}" if alert.channel else "nothing received"
    if alert.station is None or cause is None:
        return alert.summary
    unit = unit_of(cause.channel, settings, cause.unit)
    observed, expected = (quantity(value, unit, 12) for value in (cause.observed, cause.expected))
    if alert.kind == "stuck":
        return f"{cause.channel} stuck at {observed}"
    if alert.kind == "limit":
        side = "above" if (cause.observed or 0) > (cause.expected or 0) else "below"
        return f"{cause.channel} {observed}, {side} its limit of {expected}"
    if finding and finding.rule in ("anomaly", "drift"):
        return wording.deviations(finding._replace(causes=(cause,)), settings, alert.started)
    return alert.summary


def action_view(entry: Entry) -> ActionView:
    undoable = entry.action.type in UNDOABLE and not entry.undone
    return ActionView.model_validate(asdict(entry) | asdict(entry.action) | {"undoable": undoable})


def config_warnings(view: engine.EngineView) -> list[str]:
    return warnings_from(view.config, station_facts(view))


def station_facts(view: engine.EngineView) -> list[StationFacts]:
    return [
        (s.name, shared((*s.latest,)), s.model.warning if s.model else None)
        for s in view.stations()
    ]


def warnings_from(config: Config, stations: Sequence[StationFacts]) -> list[str]:
    """Settings that have no effect, and models that were learnt from an unfit warm-up."""
    channels, unfit = {}, defaultdict(list)
    for name, own_channels, warning in stations:
        channels[name] = own_channels
        if warning:
            unfit[warning].append(name)
    lines = [f"{wording.listing(names, 4)}: {text}" for text, names in unfit.items()][:_MOST_UNFIT]
    if others := sum(map(len, [*unfit.values()][_MOST_UNFIT:])):
        lines.append(f"The warm-up looks unfit at {others:,} more stations")
    return unmatched_channels(config, channels) + lines
