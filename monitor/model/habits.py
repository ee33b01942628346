"""What a station's healthy history tells the rules that do not go by the score."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from monitor.config.detection import Detection
from monitor.model.stillness import learn_stillness
from monitor.series import Array, Series

_MOST_SPELLS = 60  # six working weeks; they are part of every model
_GAP = 4  # steps without a reading, from which a spell is not known to have gone on


class Habits(Struct, frozen=True):
    # Per channel that can be stuck: the steps that this takes, then values where it may rest.
    stillness: dict[str, tuple[float, ...]] = {}
    contacts: dict[str, float] = {}  # channels that were always 0 or always 1, and which
    load: str | None = None  # the channel that best tells running from off
    spells: tuple[tuple[float, float, bool], ...] = ()  # the newest: start, end, and if it ran


def learn_habits(
    histories: Sequence[Series], settings: Detection, running: Sequence[Array]
) -> Habits:
    """`running` has an array for each history: by step 1, 0, or NaN where it is not known."""
    channels = histories[0].channels
    readings, on = np.vstack([history.mean for history in histories]), np.concatenate(running)
    contacts, loads = {}, {}
    for name, column in zip(channels, readings.T.copy(), strict=True):
        if settings.role_of(name) != "signal":
            continue
        if (least := float(np.fmin.reduce(column))) in (0, 1) and np.fmax.reduce(column) == least:
            contacts[name] = least
        known = ~np.isnan(column + on)
        values, states = column[known], on[known]
        if len(values) and np.ptp(values) and np.ptp(states):
            values, states = values - values.mean(), states - states.mean()
            loads[name] = values @ states / np.sqrt((values @ values) * (states @ states))
    # Stations that share a model do not share a timetable.
    spells = _spells(histories[0].start, on) if loads and len(histories) == 1 else ()
    load = max(loads, key=loads.__getitem__, default=None)
    return Habits(learn_stillness(histories, settings), contacts, load, spells)


def _spells(starts: Array, running: Array) -> tuple[tuple[float, float, bool], ...]:
    step = float(np.median(np.diff(starts)))
    starts, on = starts[~np.isnan(running)], running[~np.isnan(running)] > 0
    breaks = np.flatnonzero(np.diff(on) | (np.diff(starts) > _GAP * step))
    first, last = np.append(0, breaks + 1), np.append(breaks, len(on) - 1)
    columns = starts[first].tolist(), (starts[last] + step).tolist(), on[first].tolist()
    return tuple(zip(*columns, strict=True))[-_MOST_SPELLS:]
