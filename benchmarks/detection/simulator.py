"""Simulated fleets, where every fault and every shared event is known."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.detection.data import (
    DAY,
    HOUR,
    MONTH,
    Benchmark,
    Figure,
    Figures,
    Firing,
    Job,
    Outcome,
    to_fleet,
    write_table,
)
from benchmarks.detection.faults import Finding, KnownFault, first_alert, recall_figures
from simulators.fleet import simulate
from simulators.scenario import (
    EVENT_KINDS,
    PLANT_FAULTS,
    Event,
    Fault,
    Scenario,
    plan_events,
    plan_faults,
)

_FLEETS = {
    "heating": Scenario(stations=10, days=100),
    "pumps": Scenario(stations=3, days=44, interval=120, plant="pumps"),
}
_WARMUP = 14 * DAY
_AFTERMATH = 6 * HOUR  # rolling windows and holds still carry a fault or an event this long


def prepare(plant: str, seeds: Iterable[int], scratch: Path) -> Benchmark:
    quiet = [replace(_FLEETS[plant], seed=seed) for seed in dict.fromkeys(seeds)]
    scenarios = [
        replace(s, faults=plan_faults(s, PLANT_FAULTS[plant]), events=plan_events(s)) for s in quiet
    ]
    jobs = [record(scenario, scratch / f"seed-{scenario.seed}.csv") for scenario in scenarios]
    return Benchmark(jobs, partial(judge, scenarios))


def record(scenario: Scenario, path: Path) -> Job:
    write_table(path, to_fleet(simulate(scenario)))
    return Job(path, window=4, warmup=round(_WARMUP / scenario.interval))


def findings(scenario: Scenario, alerts: Sequence[Firing]) -> list[Finding]:
    """Each fault with the alert that found it. Only silence is found by a `silent` alert."""
    result = []
    for fault in scenario.faults:
        known = KnownFault(
            fault.station, fault.kind, fault.start, fault.end, fault.channels, fault.diagnosis
        )
        fitting = (a for a in alerts if a.kind != "silent" or fault.kind == "silent_station")
        result.append((known, first_alert(known, fitting)))
    return result


def false_alerts(scenario: Scenario, alerts: Sequence[Firing]) -> list[Firing]:
    """Station alerts of any kind that no fault of that station explains."""
    return [
        alert
        for alert in alerts
        if alert.station
        and not any(f.station == alert.station and _during(f, alert) for f in scenario.faults)
    ]


def judge(scenarios: Sequence[Scenario], outcomes: Sequence[Outcome]) -> Figures:
    found: list[Finding] = []
    false: Counter[str | None] = Counter()  # by the kind of event at the time
    fleet: Counter[str | None] = Counter()
    most = raised = 0
    for scenario, (alerts, *_) in zip(scenarios, outcomes, strict=True):
        found += findings(scenario, alerts)
        false.update(_event_kind(scenario, alert) for alert in false_alerts(scenario, alerts))
        raised += sum(bool(alert.station) for alert in alerts)
        shared = [alert for alert in alerts if alert.kind == "fleet"]
        fleet.update(_event_kind(scenario, alert) for alert in shared)
        most = max([most, *(sum(_during(e, a) for a in shared) for e in scenario.events)])
    months = sum(s.stations * (s.days * DAY - _WARMUP) / MONTH for s in scenarios)
    events = Counter(event.kind for scenario in scenarios for event in scenario.events)
    figures = {"false alerts per station-month": Figure(false.total() / months)}
    for kind in filter(events.get, EVENT_KINDS):
        name = kind.replace("_", " ")
        figures[f"false station alerts in {events[kind]} {name}s"] = Figure(false[kind], ".3g")
        figures[f"fleet alerts per {name}"] = Figure(fleet[kind] / events[kind])
    if events:
        figures["most fleet alerts in one event"] = Figure(most, ".3g")
    figures["fleet alerts outside events"] = Figure(fleet[None], ".3g")
    detected = sum(alert is not None for _, alert in found)
    figures["alerts per found fault"] = Figure((raised - false.total()) / max(detected, 1))
    return figures | recall_figures(found)


def _during(period: Fault | Event, alert: Firing) -> bool:
    return period.start <= alert.time < period.end + _AFTERMATH


def _event_kind(scenario: Scenario, alert: Firing) -> str | None:
    return next((event.kind for event in scenario.events if _during(event, alert)), None)
