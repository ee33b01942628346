"""What moves most of a group is the weather or the plant: it excuses stations, and alerts once."""

from collections import Counter
from collections.abc import Callable
from statistics import median

from monitor.alerts.wording import listing
from monitor.config.values import Span
from monitor.engine.ledger import Ledger
from monitor.engine.state import Level, Standing, Work
from monitor.engine.station import Group, Station
from monitor.records import Cause

FEWEST = 3  # stations that make a fleet
LAG = Span(steps=3)  # the least hold: a change takes two steps to show in the peers' scores
_ALLOWANCE = 1.3  # a station may stand so much higher than the peers' median
_RESTLESS = 0.9  # from this median on, the allowance widens
RESTLESS_ALLOWANCE = _ALLOWANCE * _RESTLESS
_WIDEST_ALLOWANCE = 2.5  # when they are anomalous, since each station answers in its own way
_LINGERING = 0.9  # from one step to the next, since each recovers at its own pace
CHANGED = 1.5  # times the threshold, which most stations pass in a change of the whole fleet
_KEPT_LEVELS = 16

Explain = Callable[[Station], tuple[Cause, ...]]


def open_step(ledger: Ledger, station: Station, group: Group, work: Work, explain: Explain) -> None:
    """Fixes the station's allowance for this step.

    Scores are shown to peers, and peers are consulted, only when a message opens a step. A clock
    tick can close a step but never open one, so the outcome is the same at any pace.
    """
    state = station.state
    state.published = state.latest
    level = next((level for level in group.state.levels if level.start == work.start), None)
    if level is None:
        standings = _standings(group, work.start)
        level = _level(work.start, list(standings.values()))
        group.state.levels = [level, *group.state.levels[: _KEPT_LEVELS - 1]]
        if work.start > group.state.time and len(standings) >= FEWEST:
            ratios = {name: standing.ratio for name, standing in standings.items()}
            _judge_fleet(ledger, group, ratios, work.start, state.step or 1, explain)
    # The lower median of the others: which of the middle two that is depends on the own score.
    own = state.published.ratio if state.published else 0.0
    others = level.lower if own > level.lower else level.upper
    allowance = others * min(_ALLOWANCE * max(others / _RESTLESS, 1) ** 2, _WIDEST_ALLOWANCE)
    state.allowance = max(1.0, allowance, _LINGERING * state.allowance)
    state.blamed, state.rest_allowance = level.blamed, _WIDEST_ALLOWANCE * max(level.rest, 1)


def _standings(group: Group, start: float) -> dict[str, Standing]:
    """Each member's newest, unless that is stale or not yet past."""
    return {
        name: standing
        for name, member in group.members.items()
        if (standing := member.state.published)
        and 0 < start - standing.start <= 5 * standing.elapsed
    }


def _level(start: float, standings: list[Standing]) -> Level:
    if len(standings) < FEWEST:
        return Level(start)
    middle = (len(standings) - 2) // 2
    lower, upper = sorted(standing.ratio for standing in standings)[middle : middle + 2]
    leading = Counter(standing.leading for standing in standings if standing.leading)
    if 2 * leading.total() <= len(standings):
        return Level(start, lower, upper)
    blamed = max(sorted(leading), key=leading.__getitem__)
    return Level(start, lower, upper, median(standing.rest for standing in standings), blamed)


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
    bar = 1.0 if state.change.firing else CHANGED
    changed = sorted(name for name, ratio in ratios.items() if ratio > bar)
    bad = len(changed) >= FEWEST and 2 * len(changed) > len(ratios)
    # Stations with different steps make the group's time advance unevenly, so it counts seconds.
    hold, clear = (Span(seconds=span.in_seconds(step)) for span in (alerts.hold, alerts.clear))
    change = state.change.advance(bad, time, elapsed, hold, Span(seconds=3 * clear.seconds))
    lasted = time - (state.change.since or time)
    if bad and lasted >= group.settings.model.refit.in_seconds(step) / 2:
        state.changed = time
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
