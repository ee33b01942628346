"""Matching alerts to known faults."""

from collections.abc import Iterable, Sequence
from math import nan
from statistics import median
from typing import NamedTuple

from benchmarks.detection.data import HOUR, Figure, Figures, Firing


class KnownFault(NamedTuple):
    station: str
    kind: str
    start: float
    end: float
    channels: tuple[str, ...]
    diagnosis: str | None  # the likely fault that its alert should name


Finding = tuple[KnownFault, Firing | None]


def first_alert(fault: KnownFault, alerts: Iterable[Firing]) -> Firing | None:
    """An alert that was already firing when the fault began has not found it."""
    own = (a for a in alerts if a.station == fault.station and fault.start <= a.time < fault.end)
    return min(own, key=lambda alert: alert.time, default=None)


def recall_figures(findings: Sequence[Finding]) -> Figures:
    found = [(fault, alert) for fault, alert in findings if alert]
    delays = [(alert.time - fault.start) / HOUR for fault, alert in found]
    named = [alert.cause in fault.channels for fault, alert in found if alert.kind != "silent"]
    figures = {
        "recall": Figure(len(found) / len(findings) if findings else nan),
        "median delay, hours": Figure(median(delays) if delays else nan),
        "cause named": Figure(sum(named) / len(named) if named else nan),
    }
    diagnosed = [(fault.diagnosis, alert.faults) for fault, alert in found if fault.diagnosis]
    for name, places in (("right fault first", 1), ("right fault in the first two", 2)):
        right = [diagnosis in likely[:places] for diagnosis, likely in diagnosed]
        figures[name] = Figure(sum(right) / len(right) if right else nan)
    for kind in sorted({fault.kind for fault, _ in findings}):
        hits = [alert is not None for fault, alert in findings if fault.kind == kind]
        figures[f"{kind}: found of {len(hits)}"] = Figure(sum(hits), ".3g")
    return figures
