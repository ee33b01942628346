"""The sentences that wake people up."""

import math
from collections.abc import Callable, Sequence

from monitor.config.detection import Detection
from monitor.diagnosis.faults import FLUCTUATIONS
from monitor.diagnosis.meanings import unit_of
from monitor.records import Cause, Finding, format_duration

Describe = Callable[[Finding, Detection, float], str]  # a finding's sentence at a time


def rounded(observed: float, expected: float) -> tuple[float, float]:
    """To three figures, or as many more as it takes to show the difference."""
    size, gap = max(abs(observed), abs(expected)), abs(observed - expected)
    if not size:
        return 0.0, 0.0
    places = max(2 - math.floor(math.log10(size)), -math.floor(math.log10(gap or size)), 0)
    return round(observed, places) + 0.0, round(expected, places) + 0.0


def number(value: float) -> str:
    return f"{value:.12g}"


def quantity(value: float | None, unit: str | None) -> str:
    return number(value or 0.0) + (f" {unit}" if unit else "")


def deviations(finding: Finding, settings: Detection, time: float) -> str:
    """A clause for each cause, with what was read and what was expected."""
    text = "; ".join(_deviation(cause, finding, settings, time) for cause in finding.causes)
    return f"{text}, while it is not running" if finding.running is False else text


def _deviation(cause: Cause, finding: Finding, settings: Detection, time: float) -> str:
    channel, unit = cause.channel, unit_of(cause.channel, settings, cause.unit)
    if cause.feature in FLUCTUATIONS and unit == "°C":
        unit = "K"
    seen, wanted = quantity(cause.observed, unit), quantity(cause.expected, unit)
    up = (cause.observed or 0) > (cause.expected or 0)
    match cause.feature:
        case feature if feature in FLUCTUATIONS:
            return f"{channel} fluctuates by {'' if up else 'only '}{seen}, expected {wanted}"
        case "slope":
            return f"{channel} changes by {seen} a step, expected {wanted}"
        case "change":
            return f"{channel} {'rose' if up else 'fell'} from {wanted} to {seen}"
        case "trend":
            moved, span = "risen" if up else "sunk", format_duration(time - finding.onset)
            return f"{channel} has {moved} from {wanted} to {seen} in {span}"
        case "average":
            return f"{channel} has averaged {seen} of late, expected {wanted}"
        case "seasonal":
            return f"{channel} {seen}, expected {wanted} at this time"
    others = any(d.channel != channel for d in finding.evidence)
    at_load = cause.feature == "mean" and others and finding.running is not False
    return f"{channel} {seen}, expected {wanted}" + " at this load" * at_load


def listing(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
