"""The sentences that wake people up."""

import math
from collections.abc import Sequence

from monitor.config.detection import Detection
from monitor.records import Cause, Finding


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
    loaded = settings.model.relations and finding.running is not False
    related = loaded and len({deviation.channel for deviation in finding.evidence}) > 1
    return "; ".join(_deviation(cause, related) for cause in finding.causes)


def _deviation(cause: Cause, related: bool) -> str:
    channel, seen = cause.channel, quantity(cause.observed, cause.unit)
    wanted = quantity(cause.expected, cause.unit)
    match cause.feature:
        case "roughness" | "std":
            return f"{channel} fluctuates by {seen}, expected {wanted}"
        case "slope":
            return f"{channel} changes by {seen} a step, expected {wanted}"
        case "seasonal":
            return f"{channel} {seen}, expected {wanted} at this time"
    return f"{channel} {seen}, expected {wanted}" + (" at this load" if related else "")


def listing(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
