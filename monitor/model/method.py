"""The detection method's constants, each with its reason.

They are the same for every kind of plant. The benchmarks swap the record to measure what a part is
worth; users have no way to change it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

HOUR, DAY, WEEK = 3600.0, 86400.0, 7 * 86400.0


def _weights() -> dict[str, float]:
    """What a feature's tail counts for. Those whose healthy values most outgrow it need a margin.

    Relations shift with the season, and `jump` is mostly zero, so that its tail is a heavy one.
    """
    fast = {"jump": 0.75, "change": 0.9, "roughness": 0.8, "std": 1.0, "slope": 1.0}
    return fast | {"value": 0.95, "seasonal": 0.75, "shift": 0.85, "mean": 0.6, "long_mean": 0.8}


@dataclass(frozen=True, slots=True)
class Method:
    # The schedule, where the config gives none.
    warmup_time: float = 14 * DAY  # ends the warm-up of a sensor that reports seldom...
    warmup_steps: int = 28  # ...once it has this many steps
    growth: float = 0.15  # a young model is refitted when its history has grown by this share...
    soonest_refit: int = 50  # ...and by this many steps, or by a day

    # What is learnt.
    fit_rows: int = 3000  # more steps than these make expectations no better, only slower
    folds: int = 4  # blocks of time that are held out, since neighbouring steps are alike
    whole_gap: int = 96  # steps of an alert that are left out whole; later, only its channels are
    calendar_event: float = 2 * HOUR  # in a first week, what passes after so long is learnt
    long_break: float = 30 * DAY  # what is odd in the first week after one is the new season
    first_run: int = 300  # running steps that a warm-up spent off still has to learn from

    # The operating state.
    states: bool = True
    off_level: float = 0.25  # of a channel's usual level while running
    switching: int = 6  # steps after a start or a stop, in which transients are normal
    off_weight: float = 0.45  # plant at rest cools and wanders, and no control loop holds it

    # Expectations.
    calendar: float = 6.9 * DAY  # until it has seen a week, a model expects no time of day
    routine: float = 0.75  # weighs relations until then, as a few like days make them look exact
    slots: int = 48  # of the daily profile; finer ones only add noise
    rows_per_mode: int = 250  # fewer cannot support a covariance matrix
    blur: float = 0.2  # of each variance, or a fault would hide in a looser mode
    # Share of a variance that no relation may claim to explain, for each pair of channels: among
    # many, some agree closely by chance and only for a while.
    unexplained: float = 2.5e-5
    familiar: float = 2.0  # standard deviations of context that history has vouched for
    doubt: float = 0.8  # each one beyond that widens the scale by this much
    most_doubt: float = 3.0

    # Scales.
    weights: Mapping[str, float] = field(default_factory=_weights)
    block: int = 72  # steps; a burst within a block counts once
    tail: float = 96.0  # the percentile of block maxima that is a feature's scale
    spike_tail: float = 99.0  # the same where one step can alert, so that rare spikes are within it
    least_level: float = 0.3  # standard deviations; a level that is off by less means nothing
    wander_time: float = 4 * DAY  # a channel may go on moving as it has, for this long...
    least_wander: float = 3.0  # ...and in any case this many times as far, as a season does...
    most_wander: float = 20.0  # ...but no more than this

    # The threshold.
    detector_rows: int = 256  # a few columns need no more, and they are most of a model's size
    detector_floor: float = 0.5  # in tails: smaller distances are the scatter of healthy steps
    stretched: float = 10.0  # percentile of the scores of healthy peaks, stretched to the limit
    reach: float = 1.35  # in tails: the limit, where the budget's interval is...
    reach_blocks: float = 3.2  # ...this many times that between two blocks beyond the tail
    lightest_tail: float = 0.17  # exponent by which a larger budget lowers it
    steeper: float = 1.2  # a smaller one raises it faster than history shows, which is in-sample...
    heaviest_tail: float = 0.45  # ...up to this exponent, as history holds incidents too
    furthest: float = 3.0  # times `reach`; no budget may hide a fault of that size
    caution: float = 0.5  # a young model's limit is higher by this over the root of its blocks

    # From scores to alerts. Sizes are in times what it takes to alert.
    evidence: float = 0.3  # summed excess that fires
    most_evidence: float = 0.2  # from one step, so that one odd reading never fires
    quiet: float = 0.8  # a finding clears below this...
    remnant: float = 0.35  # ...or this share of its peak, if it would then no longer alert
    standing: float = DAY  # a channel that has been off for so long takes up to a day to clear
    elsewhere: float = 0.25  # what a quiet step in another operating state counts towards a clear
    worse: float = 2.0  # times its first size, from which a fault is news again

    # Peers.
    allowance: float = 1.85  # a station may be this much stranger than its median peer
    peer_patience: float = 2.0  # times the evidence, to see whether the peers follow
    fleet_hold: int = 8  # steps; weather and the plant often shake a group for a moment
    fleet_change: float = 2.0  # the size that most peers pass when the whole group has changed

    # Drift.
    drift: bool = True
    least_drift: float = 0.05  # of the channel's level; less is no job for anyone
    steadiness: float = 12.0  # times its early scatter; a steady trend, as of a season, gives 9


METHOD = Method()

# What switches each part off, for the benchmarks.
ABLATIONS: dict[str, dict[str, Any]] = {
    "sudden-change": {"weights": _weights() | {"jump": 0.0, "change": 0.0}},
    "levels": {"weights": _weights() | {"value": 0.0, "shift": 0.0}},
    "relations": {"weights": _weights() | {"mean": 0.0, "long_mean": 0.0}},
    "fluctuation": {"weights": _weights() | {"roughness": 0.0}},
    "states": {"states": False},
    "calendar": {"calendar": float("inf")},
    "wander": {"most_wander": 0.0},
    "doubt": {"doubt": 0.0},
    "peers": {"allowance": 0.0},
    "drift": {"drift": False},
}


@contextmanager
def using(other: Method) -> Iterator[None]:
    """Puts other constants in force in this process."""
    global METHOD
    before, METHOD = METHOD, other
    try:
        yield
    finally:
        METHOD = before
