"""Tells stations that fail for one reason from those that merely fail at one time."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from math import floor, sqrt
from typing import NamedTuple

Period = tuple[float, float]

FEWEST = 3  # stations that make a fleet
_CHANCE_INTERVAL = 30 * 86400.0  # we assume one independent failure per station in this time
_NEARLY_ALL, _MOST = 0.9, 0.75


class Label(NamedTuple):
    """Something that stations can have in common."""

    column: str  # of the station table; empty for a group or a prefix
    text: str


def labels_of(name: str, topic: str, group: str | None, info: Mapping[str, str]) -> Iterator[Label]:
    if group:
        yield Label("", f"the group {group}")
    yield from (Label(key, f"{key} {v}") for key, v in info.items() if v and key != "group")
    # A name with levels, such as Sparkplug's, says more than a topic with the message's type in it.
    what, levels = ("name", name.split("/")) if "/" in name else ("topic", topic.split("/"))
    for depth in range(1, len(levels)):
        yield Label("", f"the {what} prefix {'/'.join(levels[:depth])}/")


def overlap(one: Period | None, other: Period) -> bool:
    return one is not None and one[0] <= other[1] and other[0] <= one[1]


def at_one_time(periods: Mapping[str, Period], own: Period) -> list[str]:
    """The largest set of stations whose periods all share an instant, which lies within `own`."""
    near = {name: period for name, period in periods.items() if overlap(period, own)}
    starts, ends = (sorted(period[side] for period in near.values()) for side in (0, 1))
    instant = max(
        (max(start, own[0]) for start in starts),
        key=lambda time: bisect_right(starts, time) - bisect_left(ends, time),
    )
    return sorted(name for name, (start, end) in near.items() if start <= instant <= end)


def beyond_chance(fleet: int, period: Period) -> int:
    """How many of a fleet must fail within this period for that to be no coincidence."""
    expected = fleet * (period[1] - period[0]) / _CHANCE_INTERVAL
    return max(min(floor(FEWEST + expected + 4 * sqrt(expected)), fleet // 2 + 1), FEWEST)


def with_one_cause(
    name: str, failed: Mapping[str, set[Label]], totals: Mapping[Label, int], needed: int
) -> tuple[list[str], Label | None]:
    """Those of the failed that share a cause with `name`, and the label that sets them apart.

    `totals` counts the stations with each label. If at least `needed` have failed, they share a
    cause even without a common label.
    """
    counts = Counter(label for labels in failed.values() for label in labels)
    shares = {
        label: count / totals.get(label, count)
        for label, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        if count >= FEWEST
    }
    for label, share in shares.items():
        # If nearly all stations with one label are down, as behind a gateway, that explains them
        # but not the few other failures.
        if share >= _NEARLY_ALL and _MOST * len(failed) <= counts[label] < len(failed):
            if label in failed[name]:
                return [other for other in failed if label in failed[other]], label
            rest = {other: labels for other, labels in failed.items() if label not in labels}
            return with_one_cause(name, rest, totals, needed)
    if len(failed) >= needed:
        return list(failed), None
    for label, share in shares.items():
        if share > 0.5 and label in failed[name]:
            return [other for other in failed if label in failed[other]], label
    return [], None
