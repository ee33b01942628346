"""The operating state: whether a station runs, told by the channels that fall to zero when not."""

import numpy as np

from monitor.model import method
from monitor.series import Array

_FEWEST_STEPS = 8  # in each state
_AGREEMENT = 0.9
_EXPLAINED = 0.2  # share of the channels' variance that on and off must account for


def learn_cuts(readings: Array) -> Array:
    """Per channel, the level above which it says that the station runs; NaN if it does not tell."""
    cuts = np.array([_cut(column) for column in readings.T])
    telling = np.flatnonzero(~np.isnan(cuts))
    if not len(telling):
        return np.full(len(cuts), np.nan)
    on = readings[:, telling] > cuts[telling]
    known = ~np.isnan(readings)
    means = np.where(known, readings, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    scaled = np.where(known, readings - means, 0)
    scaled /= np.maximum(scaled.std(axis=0), 1e-100)
    explained = ((((on - on.mean(axis=0)) / on.std(axis=0)).T @ scaled / len(on)) ** 2).mean(axis=1)
    best = int(explained.argmax())
    # A channel that is merely idle most of the time, such as an error count, tells nothing.
    agrees = (on != on[:, [best]]).sum(axis=0) <= (1 - _AGREEMENT) * on[:, best].sum()
    cuts[telling[~agrees | (explained[best] < _EXPLAINED)]] = np.nan
    return cuts


def running(readings: Array, cuts: Array) -> Array:
    """1 where at least half of the telling channels say so, else 0; NaN where none has a reading.

    Half is enough, so that a pump that draws current but moves no water still runs.
    """
    if np.isnan(cuts).all():
        return np.full(readings.shape[:-1], np.nan)
    above = readings - cuts
    votes, voters = (above > 0).sum(axis=-1), (~np.isnan(above)).sum(axis=-1)
    return np.where(voters > 0, 2 * votes >= voters, np.nan)


def _cut(column: Array) -> float:
    """For a channel that is either near zero or well above it, the level between the two."""
    values, share = np.sort(column[~np.isnan(column)]), method.METHOD.off_level
    if len(values) < 2 * _FEWEST_STEPS or (top := values[-_FEWEST_STEPS - len(values) // 100]) <= 0:
        return np.nan
    upper = values[values.searchsorted(share * top, "right") :]
    cut = share * float(upper[len(upper) // 2] + upper[(len(upper) - 1) // 2]) / 2
    low, off, high = np.searchsorted(values, [cut / 2, cut, 1.5 * cut])
    rarer = min(off, len(values) - off)
    apart = rarer >= _FEWEST_STEPS and high - low <= rarer / 4
    return cut if apart and abs(values[off // 2]) < 0.4 * cut and values[0] > -cut else np.nan
