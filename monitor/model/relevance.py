"""Takes out the deviations that do not matter: too small, the harmless way, or another rule's."""

from collections.abc import Sequence

import numpy as np

from monitor.config.detection import Detection
from monitor.model.expectation import Conditions, Layout, Residuals
from monitor.model.features import KINDS
from monitor.model.model import Model
from monitor.series import COUNT, MEAN, PER_CHANNEL, SPREAD, Array, Indices, Mask

_NOTABLE = 0.5  # of what it takes to alert
_STRANGE = 3.0  # standard deviations
_SHARED_BLAME = 0.7  # of the largest residual; related channels look about equally off
_SIGNS = {"up": 1, "both": 0, "down": -1}


def without_harmless(
    layout: Layout, settings: Detection, now: Conditions, residuals: Residuals
) -> Array | None:
    """The relations' rows, less each step's strangest reading where the config calls it harmless.

    The other channels would else be expected from it, and look off. None if there is no such step.
    """
    signs, least = _wishes(layout, settings)
    if not (signs.any() or least.any()):
        return None
    relation = np.nan_to_num(residuals.relation / residuals.relation_unit)
    moved = 1 + np.abs(np.nan_to_num(residuals.level / residuals.level_unit))
    blame = np.abs(relation) * moved
    harmless = (signs * relation < 0) | (np.abs(residuals.relation) < least)
    harmless &= (np.abs(relation) > _STRANGE) & (blame == blame.max(axis=2, keepdims=True))
    if not harmless.any():
        return None
    rows = now.rows.copy()
    rows[..., -len(signs) :][harmless] = np.nan
    return rows


def relevant(
    residuals: Array, deviations: Array, models: Sequence[Model], settings: Detection, steps: Array
) -> Array:
    """`residuals` and `deviations` are by step, feature and signal, one station after another.

    `steps` is the signals' part of the history, by station and step, with the look-back.
    """
    layout = models[0].layout
    notable = np.flatnonzero(np.abs(residuals).reshape(len(residuals), -1).max(axis=1) > _NOTABLE)
    if not len(notable):
        return residuals
    signs, least = _wishes(layout, settings)
    kinds = np.array([KINDS[name] for name in layout.features])
    sizes = residuals[notable]
    others = _left_to_others(notable, len(residuals), models, steps)[:, None]
    muted = others | (np.abs(deviations[notable]) < least)
    muted |= np.outer(kinds != "fluctuation", signs) * sizes < 0  # to fluctuate is to go both ways
    if others.any() and (related := kinds == "relation").any():
        # What is expected from a frozen sensor is off too.
        off = np.abs(sizes[:, related])
        excused = (off * others).max(axis=(1, 2)) >= _SHARED_BLAME * off.max(axis=(1, 2))
        muted[:, related] |= excused[:, None, None]
    residuals[notable] = np.where(muted, 0, sizes)
    return residuals


def _wishes(layout: Layout, settings: Detection) -> tuple[Array, Array]:
    """Per signal, the sign of its `direction`, and its `min_deviation`."""
    channels = [settings.channel(name) for name in layout.signals]
    signs = np.array([_SIGNS[channel.direction] for channel in channels])
    return signs, np.array([channel.min_deviation for channel in channels])


def _left_to_others(rows: Indices, total: int, models: Sequence[Model], steps: Array) -> Mask:
    """By row and signal, whether it is another rule's: oddly still, or a contact."""
    count = total // len(models)
    reach = steps.shape[1] - count + 1
    stations, firsts = np.divmod(rows, count)
    recent = steps[stations[:, None], firsts[:, None] + np.arange(reach)[::-1]]
    values = recent[..., MEAN::PER_CHANNEL]
    same = (values == values[:, :1]) & (recent[..., SPREAD::PER_CHANNEL] == 0)
    lengths = np.logical_and.accumulate(same & (recent[..., COUNT::PER_CHANNEL] > 0), 1).sum(axis=1)
    still = np.zeros(lengths.shape, dtype=bool)
    for row, place in np.argwhere(lengths > 2).tolist():
        model = models[stations[row]]
        limit = model.habits.stillness.get(model.layout.signals[place])
        if limit and 3 * lengths[row, place] > limit[0]:
            still[row, place] = values[row, 0, place] not in limit[1:]
    for row, place in np.argwhere(np.isin(values, (0, 1)).all(axis=1)).tolist():
        model = models[stations[row]]
        still[row, place] |= model.layout.signals[place] in model.habits.contacts
    return still
