"""What a replay found, in a few lines."""

from collections import Counter
from collections.abc import Mapping

from monitor.engine.view import EngineView, StationView
from monitor.records import Alert, Score, format_duration, format_time
from monitor.rules.wording import listing
from monitor.web.views import config_warnings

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

    def lines(self, view: EngineView, rejections: Mapping[str, int]) -> list[str]:
        counts, stations = view.counts, sorted(view.stations(), key=lambda station: station.name)
        steps = sorted({station.step or 0 for station in stations})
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
        if wrong := [s.name for s in stations if s.clock_error or s.clock_frozen]:
            rows["wrong clocks"] = listing(wrong)
        lines = [f"{name:<17}{value}" for name, value in rows.items()]

        models: dict[str, list[str]] = {}
        for station in stations:
            models.setdefault(model_text(station), []).append(station.name)
        lines += [
            f"{'model':<17}{listing(names, 4)}: {text}"
            for text, names in [*models.items()][:_SHOWN]
        ]
        lines += [f"{'warning':<17}{text}" for text in config_warnings(view)]
        if self.first_alerts:
            lines += ["", "First alerts:" if total > _SHOWN else "Alerts:"]
        return lines + [
            f"  {format_time(alert.time)}  {alert.kind:<8} {alert.summary}"
            + "".join(f". {fault.text}" for fault in alert.faults[:1])
            for alert in self.first_alerts
        ]


def model_text(station: StationView) -> str:
    if model := station.model:
        return model.description
    if failure := station.fit_failure:
        return f"none, as {failure}"
    lack = f"covers {int(100 * station.warmup)}% of the warm-up"
    if station.warmup >= 1:
        lack = "ends with the warm-up, which leaves no step to score"
    return f"none, as the data {lack}; give more data, or see model.warmup and --fit-first"
