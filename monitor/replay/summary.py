"""What a replay found, in a few lines."""

from collections import Counter
from collections.abc import Mapping

from monitor.alerts.wording import listing
from monitor.engine.engine import Engine
from monitor.engine.ledger import Score
from monitor.engine.station import Station
from monitor.records import Alert, format_duration, format_time

_MONTH = 30 * 86400
_SHOWN = 10


class Summary:
    def __init__(self) -> None:
        self.kinds: Counter[str] = Counter()
        self.first_alerts: list[Alert] = []
        self.spans: dict[str, list[float]] = {}  # per station, of its scores
        self.firing_steps = 0

    def add(self, scores: list[Score], alerts: list[Alert]) -> None:
        for score in scores:
            self.spans.setdefault(score.station, [score.time, score.time])[1] = score.time
            self.firing_steps += score.firing
        fired = [alert for alert in alerts if alert.status == "firing"]
        self.kinds.update(alert.kind for alert in fired)
        self.first_alerts += fired[: _SHOWN - len(self.first_alerts)]

    @property
    def station_months(self) -> float:
        return sum(last - first for first, last in self.spans.values()) / _MONTH

    def lines(self, engine: Engine, rejections: Mapping[str, int]) -> list[str]:
        counts, stations = engine.ledger.counts, [s for _, s in sorted(engine.stations.items())]
        steps = sorted({station.state.step or 0 for station in stations})
        total = self.kinds.total()
        kinds = ", ".join(f"{count} {kind}" for kind, count in self.kinds.most_common())
        rows = {
            "stations": f"{len(stations)}, in steps of {listing([*map(format_duration, steps)])}",
            "steps": f"{counts['steps']:,}, of which {counts['scored']:,} scored",
            "fits": f"{counts['fits']}, and {counts['failed_fits']} failed",
            "alerts": f"{total} ({kinds})" if total else "none",
            "alert rate": "unknown, as too little was scored",
        }
        if self.station_months:
            rows["alert rate"] = (
                f"{total / self.station_months:.2f} per station-month;"
                f" firing at {self.firing_steps / counts['scored']:.1%} of scored steps"
            )
        if dropped := [
            f"{n:,} {reason.replace('_', ' ')}" for reason, n in rejections.items() if n
        ]:
            rows["not scored"] = ", ".join(dropped)
        lines = [f"{name:<17}{value}" for name, value in rows.items()]

        models: dict[str, list[str]] = {}
        for station in stations:
            models.setdefault(model_text(engine, station), []).append(station.name)
        lines += [
            f"{'model':<17}{listing(names, 4)}: {text}"
            for text, names in [*models.items()][:_SHOWN]
        ]
        if self.first_alerts:
            lines += ["", "First alerts:" if total > _SHOWN else "Alerts:"]
        return lines + [
            f"  {format_time(alert.time)}  {alert.kind:<8} {alert.summary}"
            for alert in self.first_alerts
        ]


def model_text(engine: Engine, station: Station) -> str:
    if model := engine.schedule.model_of(station):
        return model.scorer.reason
    if failure := engine.schedule.learner_of(station).failure:
        return f"none, as {failure}"
    done = engine.schedule.warmup_of(station)
    return f"none, as the data covers {done:.0%} of the warm-up; see model.warmup and --fit-first"
