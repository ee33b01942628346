"""How long a channel stands still in health, and so when it counts as stuck."""

from collections.abc import Sequence

import numpy as np

from monitor.config.detection import Detection
from monitor.series import Array, Series

_TIMES_LONGER = 3
_COARSEST = 4
_FEWEST_STEPS = 12
_FEWEST_MOVES = 20  # a channel that has moved less often is a setting or a switch


def learn_stillness(
    histories: Sequence[Series], settings: Detection
) -> dict[str, tuple[float, ...]]:
    """Per channel that can be stuck: the steps that this takes, then values where it may rest."""
    limits = {}
    for place, name in enumerate(histories[0].channels):
        if settings.role_of(name) != "signal":
            continue
        runs = [_runs(history, place) for history in histories]
        values, lengths = (np.concatenate(part) for part in zip(*runs, strict=True))
        if len(values) < _FEWEST_MOVES:
            continue
        # A stopped pump or a saturated valve sits at an end of its range for as long as it likes.
        # A zero is a stop even if history has none: the score judges that, and not the sensor.
        ends = {0.0, float(values.min()), float(values.max())}
        rests = sorted(end for end in ends if not end or lengths[values == end].max() >= 3)
        moving = lengths[~np.isin(values, rests)]
        if len(moving) >= _FEWEST_MOVES:
            # A sensor that often repeats itself is coarse, and a calm spell stills it for long.
            longest = _TIMES_LONGER * float(moving.max() * min(moving.mean(), _COARSEST))
            limits[name] = (max(longest, _FEWEST_STEPS), *rests)
    return limits


def _runs(history: Series, place: int) -> tuple[Array, Array]:
    """The value and length of each run of equal readings. Held values do not count."""
    means = history.mean[:, place].copy()
    read = (history.count[:, place] > 0) & ~np.isnan(means)
    values, varied = means[read], (history.spread[:, place] > 0)[read]
    firsts = np.flatnonzero((np.diff(values, prepend=np.nan) != 0) | varied)
    return values[firsts], np.diff(firsts, append=len(values)).astype(float)
