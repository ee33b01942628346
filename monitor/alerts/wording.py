"""The sentences that wake people up."""

import math
from collections.abc import Sequence

from monitor.config.channels import Channel


def rounded(observed: float, expected: float) -> tuple[float, float]:
    """To three figures, or as many more as it takes to show the difference."""
    size, gap = max(abs(observed), abs(expected)), abs(observed - expected)
    if not size:
        return 0.0, 0.0
    places = max(2 - math.floor(math.log10(size)), -math.floor(math.log10(gap or size)), 0)
    return round(observed, places) + 0.0, round(expected, places) + 0.0


def number(value: float) -> str:
    return f"{value:.12g}"


def deviation(channel: str, feature: str, observed: float, expected: float, related: bool) -> str:
    seen, wanted = number(observed), number(expected)
    match feature:
        case "roughness" | "std":
            return f"{channel} fluctuates by {seen}, expected {wanted}"
        case "slope":
            return f"{channel} changes by {seen} a step, expected {wanted}"
        case "seasonal":
            return f"{channel} {seen}, expected {wanted} at this time"
    return f"{channel} {seen}, expected {wanted}" + (" at this load" if related else "")


def breach(name: str, value: float, limit: float, channel: Channel) -> str:
    side = "above its maximum" if value > limit else "below its minimum"
    text = f"{name} {number(value)}, {side} of {number(limit)}"
    if when := channel.when:
        bounds = [("above", when.above), ("below", when.below)]
        state = " and ".join(f"{word} {number(at)}" for word, at in bounds if at is not None)
        text += f" while {when.channel} is {state}"
    return text


def listing(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
