"""The detection method's constants, each with its reason.

They are the same for every kind of plant. The benchmarks swap the record to measure what a part is
worth; users have no way to change it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

HOUR, DAY, WEEK = 3600.0, 86400.0, 7 * 86400.0

# By how many times a feature must pass what it reaches on a bad day in health.
_MARGINS = {
    "jump": 3.25,
    "change": 3.05,
    "value": 12.0,  # seasons move levels, so only a gross fault is told by its level alone
    "mean": 3.7,
    "long_mean": 3.8,
    "roughness": 3.8,
    "shift": 8.0,
    "seasonal": 3.0,
    "average": 3.0,
    "slope": 3.0,
    "std": 2.0,
}


@dataclass(frozen=True, slots=True)
class Method:
    # The schedule, where the config says `auto`.
    history: float = 6 * WEEK  # older weather says little about this week's...
    history_steps: tuple[int, int] = (500, 20_000)  # ...within these bounds on a fit's work
    longest_refit: int = 3000  # steps between refits...
    longest_refit_time: float = 5 * DAY  # ...which is also as long as a season may go unfollowed
    growth: float = 0.15  # a young model is refitted when its history has grown by this share...
    soonest_refit: int = 50  # ...and by this many steps, or by a day
    calendar: float = 6.9 * DAY  # less history has not shown a week's routine, so a fit adds...
    recalled_days: tuple[int, ...] = (1, 2, 3, 4, 7)  # ...the hours ahead, so many days ago...
    glimpse_every: float = 29 * HOUR  # ...and short stretches of the weeks before, round the clock
    season: float = 2 * WEEK  # of the same time last year

    # The normal.
    reference_rows: int = 320  # most of a model's size; twice as many gained nothing
    spherical: float = 1.5  # added to each variance before whitening; large is Euclidean
    clock_weight: float = 0.7  # of the time of day, against a standard deviation
    seasonal_weight: float = 4.0  # the same, where the `seasonal` feature is judged
    edge: float = 2.5  # standard deviations of context, beyond which points are few...
    wildest_context: float = 5.0  # ...and beyond which it is not even extrapolated
    least_variance: float = 0.003  # keeps a chance agreement of channels from being a rule
    tightest: float = 0.2  # the quantile of the points' looseness that serves as its floor
    ordinary: float = 0.9  # share of the rows, the least loose, that tell how offsets go together
    outlier_factor: float = 3.0  # times its neighbours' looseness, from which a point is left out
    nearest_clusters: int = 3  # that CBLOF averages; one alone makes the residual jump
    inliers: float = 0.95  # share of the rows that a screening detector keeps
    occasion: float = DAY / 2  # in calibration, a step's neighbours are at least so far off in time
    density: bool = True  # whether residuals are divided by the looseness
    neighbours: bool = True  # whether there is more than one normal

    # Features.
    features: tuple[str, ...] = ("value", "mean", "long_mean", "roughness")
    margins: Mapping[str, float] = field(default_factory=lambda: _MARGINS)
    together: float = 1.5  # what a change counts for when a second signal changes with it
    off_level: float = 0.25  # of a channel's usual level while running
    window: int = 9  # steps, unless the station's runs are too short for that
    resting: float = 0.15  # what a residual counts for at rest, and for a third of a window after
    longest_gap: float = 5.0  # times the usual spacing, beyond which steps are not consecutive

    # Limits and the threshold.
    blocks: int = 28  # into which history is cut...
    shortest_block: int = 50  # ...of at least so many steps
    tail: float = 0.87  # the quantile of block maxima that is a bad day: the fourth worst of 28
    tail_power: float = 0.2  # a limit is multiplied by (a bad day / a usual day) to this power
    least_change: float = 0.2  # standard deviations of a signal that no sudden change is under...
    least_level: float = 0.037  # ...nor any other feature, whatever the history shows
    fewest_columns: int = 3  # with fewer, that is raised in proportion
    under_load: float = 3.0  # times smaller at most, for a signal that is steady while running
    budget_power: float = 0.25
    time_power: float = 0.103  # short blocks have seen less of what a month brings
    signals_power: float = 0.36  # each signal is one more chance to be odd
    caution: float = 3.7  # raises a young model's threshold by this / the root of its blocks

    # From scores to alerts. Sizes are in times what it takes to alert.
    quiet: float = 0.73  # a finding is over when it has stayed below this...
    remnant: float = 0.5  # ...and below this share of its deviation...
    clear: int = 12  # ...for so many steps...
    clear_time: float = 8 * HOUR  # ...or for so long
    unmistakable: float = 10.0  # times the old normal's scatter, from which it is not over
    further: float = 1.4  # the size that a second finding needs
    worse: float = 2.0  # times its first deviation, from which a signal is news again
    fading: float = 0.92  # that deviation shrinks by this factor a step, once it is being learnt
    rival: float = 0.2  # share of the largest size from which a signal may be the cause
    moved: float = 2.0  # standard deviations from which it is preferred to one that has not moved
    alike: float = 1.5  # times a false alarm's deviation, up to which it is the same again
    slight: float = 2.0  # the size below which an anomaly is learnt as soon as it is over
    common: int = 2  # findings of a kind within the history, from which they are learnt

    # Lasting changes.
    lasting: float = 3 * DAY  # long enough for a weekend
    lasting_steps: int = 6  # and no fewer steps than this
    following: float = 12 * HOUR  # the memory of the means that follow one
    least_shift: float = 0.75  # times the old normal's scatter; less cannot be followed
    returned: float = 0.4  # share of the change below which it has gone
    unseen: float = 30 * DAY  # out of the state in which it showed, after which it is let go
    glitch: float = 20.0  # times the change, beyond which a reading says nothing about it
    ridge: float = 0.02  # of the old normal's regression
    new_level_steps: int = 200  # after an accepted change, that tell its size

    # Peers.
    least_bar: float = 0.59  # of its own threshold is enough, as peers rule out the weather...
    allowance: float = 4.2  # ...but it must also be this much stranger than its median peer
    supply: float = 0.3  # what the plant's supply counts for in one station
    fleet_change: float = 1.5  # the size that most peers pass when the whole group has changed...
    fleet_hold: int = 8  # ...for so many steps

    # Wear.
    page_hinkley: bool = True
    least_wear: float = 0.05  # of the channel's level; less is no job for anyone
    steadiness: float = 12.0  # times its early scatter; a steady trend, as of a season, gives 9
    worse_wear: float = 4.0  # times the move at its last page, from which it pages again

    # Habits.
    stiller: float = 2.3  # times the longest healthy standstill, for a sensor to be stuck...
    coarsest: float = 4.0  # ...and up to this many times more for a coarse one...
    shortest_standstill: int = 8  # ...but never fewer steps than this
    more_overdue: float = 3.0  # times the most overdue healthy spell
    shift: float = 4 * HOUR  # a machine with longer spells keeps a timetable, to within so much
    longest_spell: float = 5 * DAY  # one that has not alerted by then never does
    more_starts: float = 2.5  # times the most starts in a healthy hour...
    fewest_starts: int = 5  # ...and more than this, as fewer harm no motor
    starts_kept: float = 0.99  # of that record at each refit
    least_warmth: float = 8.0  # K above a room's, for a substation to be heating at all
    warmth: tuple[float, float] = (0.6, 0.7)  # shares of its usual warmth: cold, and heating
    least_power: float = 0.3  # share of its usual power, below which it may be cold
    no_heat_hold: float = 0.75 * HOUR  # stations do not start in the same minute
    cold_habit: float = 0.4  # share of an hour's steps from which being cold then is a habit


METHOD = Method()
