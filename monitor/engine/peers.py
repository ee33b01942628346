"""What moves most of a group is the weather or the plant: it excuses stations, and alerts once."""

from collections import Counter
from collections.abc import Callable
from statistics import median

from monitor.alerts.wording import listing
from monitor.config.values import Span
from monitor.engine.ledger import Ledger
from monitor.engine.state import Work
from monitor.engine.station import Group, Station
from monitor.records import Cause

FEWEST = 3  # stations that make a fleet
LAG = Span(steps=3)  # the least hold: a change takes two steps to show in the peers' scores
_ALLOWANCE = 1.3  # a station may stand so much higher than the peers' median
_WIDEST_ALLOWANCE = 2.5  # when they are anomalous, since each station answers in its own way
_LINGERING = 0.9  # from one step to the next, since each recovers at its own pace
_CHANGED = 1.5  # times the threshold, which most stations pass in a change of the whole fleet
_KEPT_LEVELS = 16

Explain = Callable[[Station], tuple[Cause, ...]]


def open_step(ledger: Ledger, station: Station, group: Group, work: Work, explain: Explain) -> None:
    """Fixes the station's allowance for this step.

    Scores are shown to peers, and peers are consulted, only when a message opens a step. A clock
    tick can close a step but never open one, so the outcome is the same at any pace.
    """
    state = station.state
    state.published = state.latest
    level = next((level for level in group.state.levels if level[0] == work.start), None)
    if level is None:
        ratios = _ratios(group, work.start)
        ordered = sorted(ratios.values())
        middle = (len(ordered) - 2) // 2
        pair = ordered[middle : middle + 2] if len(ordered) >= FEWEST else (0.0, 0.0)
        level = work.start, pair[0], pair[1]
        group.state.levels = [level, *group.state.levels[: _KEPT_LEVELS - 1]]
        if work.start > group.state.time and len(ratios) >= FEWEST:
            _judge_fleet(ledger, group, ratios, work.start, state.step or 1, explain)
    # The lower median of the others: which of the middle two that is depends on the own score.
    own = state.published[1] if state.published else 0.0
    others = level[1] if own > level[1] else level[2]
    allowance = others * min(_ALLOWANCE * max(others, 1) ** 2, _WIDEST_ALLOWANCE)
    state.allowance = max(1.0, allowance, _LINGERING * state.allowance)


def _ratios(group: Group, start: float) -> dict[str, float]:
    """Each member's newest score over its threshold, unless that is stale or not yet past."""
    ratios = {}
    for name, member in group.members.items():
        state = member.state
        if state.published:
            age = start - state.published[0]
            if 0 < age <= 5 * max(state.step or 1, state.published[2]):
                ratios[name] = state.published[1]
    return ratios


def _judge_fleet(
    ledger: Ledger,
    group: Group,
    ratios: dict[str, float],
    time: float,
    step: float,
    explain: Explain,
) -> None:
    state, alerts = group.state, group.settings.alerts
    elapsed, state.time = min(time - state.time, 2 * step), time
    bar = 1.0 if state.change.firing else _CHANGED
    changed = sorted(name for name, ratio in ratios.items() if ratio > bar)
    bad = len(changed) >= FEWEST and 2 * len(changed) > len(ratios)
    # Stations with different steps make the group's time advance unevenly, so it counts seconds.
    hold, clear = (Span(seconds=span.in_seconds(step)) for span in (alerts.hold, alerts.clear))
    change = state.change.advance(bad, time, elapsed, hold, Span(seconds=3 * clear.seconds))
    if change == "resolve":
        ledger.resolve(state.alerts, "change", time)
    elif change == "fire":
        firsts = [cause for name in changed[:50] for cause in explain(group.members[name])[:1]]
        causes = tuple(
            Cause(
                channel,
                median(c.observed or 0 for c in firsts if c.channel == channel),
                median(c.expected or 0 for c in firsts if c.channel == channel),
            )
            for channel, _ in Counter(cause.channel for cause in firsts).most_common(1)
        )
        text = f"{len(changed)} of {len(ratios)} stations changed together"
        text += "".join(f", mostly in {cause.channel}" for cause in causes)
        ledger.fire_fleet(group, "change", time, f"{text} ({listing(changed)})", changed, causes)
