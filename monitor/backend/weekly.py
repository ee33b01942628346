"""The running daemon's report on a period."""

import time
from datetime import datetime

from monitor.daemon.worklist import WorkList
from monitor.engine.view import EngineView
from monitor.records import Report
from monitor.store import actions, alerts
from monitor.store.database import open_for_reading
from monitor.web.render import render
from monitor.worklist.weekly import Period

_LONGEST_SILENCE = 30 * 86400.0  # one that was set so long before the period may reach into it


def build(view: EngineView, worklist: WorkList, seconds: float) -> Report:
    """On the last so many seconds. For any thread but the engine's."""
    config, now = view.config, time.time()
    first = max(now - seconds, 0)
    with open_for_reading(config.state_dir) as db:
        raised = alerts.find_alerts(db, since=first)
        done = actions.find_actions(db, since=first - _LONGEST_SILENCE)
    stations = list(view.stations())
    period = Period(
        first,
        now,
        worklist.entries(),
        raised,
        [entry.action for entry in reversed(done) if not entry.undone],
        {station.name: station.condition(now) for station in stations},
        budget=sum(seconds / s.settings.alerts.budget.interval for s in stations if s.model),
        unsurveyed=worklist.unsurveyed,
    )
    since, until = (datetime.fromtimestamp(moment, config.timezone) for moment in (first, now))
    title = f"Report for {since.day} {since:%b} to {until.day} {until:%b %Y}"
    values = {"period": period, "title": title, "info_for": config.info_for}
    html = render("weekly.html", zone=config.timezone, **values)
    return Report(title, "\n".join(period.lines()), html)
