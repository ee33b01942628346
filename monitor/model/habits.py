"""What a station's history tells the rules that do not go by the score."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from monitor.config.detection import Detection
from monitor.diagnosis.meanings import channels_by_meaning
from monitor.model import method
from monitor.model.clock import HOURS_IN_A_WEEK, hours_of_week
from monitor.model.duty import Duty, learn_duty
from monitor.model.method import WEEK
from monitor.model.training import Training
from monitor.series import Array, Series, concatenate

_FEWEST_MOVES = 20  # a channel that has moved less often is a setting or a switch
# By unit: a room's temperature, the size of a kelvin, and from what supply this unit is assumed.
_UNITS = {"K": (293.0, 1.0, 250.0), "°F": (68.0, 1.8, 95.0), "°C": (20.0, 1.0, -np.inf)}


class Sign(NamedTuple):
    """How a channel shows that a substation heats."""

    channel: str
    usual: float  # while it heats
    cold: float  # below which it may have no heat
    warm: float  # from which it heats


class Heating(Struct, frozen=True):
    signs: tuple[Sign, ...]
    cold_hours: bytes  # by hour of the week, 1 where it is cold by habit


class Habits(Struct, frozen=True):
    zone: str = "UTC"
    # Per channel that can be stuck: the steps that this takes, then values where it may rest.
    stillness: dict[str, tuple[float, ...]] = {}
    contacts: dict[str, float] = {}  # channels that were always 0 or always 1, and which
    duty: Duty | None = None  # of a station that starts and stops
    heating: Heating | None = None  # of a substation with peers
    supply: str | None = None  # the signal that the plant sets for all its substations


def learn_habits(
    training: Training, settings: Detection, zone: str, previous: Habits | None
) -> Habits:
    stillness, contacts = {}, {}
    for place, name in enumerate(training.signals, len(training.context)):
        readings = training.readings[:, place]
        if (least := float(np.fmin.reduce(readings))) in (0, 1) and np.nanmax(readings) == least:
            contacts[name] = least
        elif limit := _stillness([_runs(history, place) for history in training.histories]):
            stillness[name] = limit
    supply = channels_by_meaning(training.signals, settings).get("primary_supply_temp")
    is_pooled = len(training.histories) > 1  # stations that share a model share no timetable
    duty = None if is_pooled else learn_duty(training, zone, previous.duty if previous else None)
    if duty and training.pulses and settings.channel(duty.load).counter:
        duty = None  # its ticks are no starts
    steps = concatenate(training.histories) if is_pooled else training.recent
    heating = _heating(steps, settings, zone) if settings.has_peers else None
    return Habits(zone, stillness, contacts, duty, heating, supply)


def is_contact_value(mean: float, spread: float) -> bool:
    """Readings of 0 and 1 within one step have a mean between them."""
    return mean in (0, 1) or (0 < mean < 1 and spread > 0)


def _stillness(runs: list[tuple[Array, Array]]) -> tuple[float, ...] | None:
    constants = method.METHOD
    values, lengths = (np.concatenate(part) for part in zip(*runs, strict=True))
    if len(values) < _FEWEST_MOVES:
        return None
    # A stopped pump or a saturated valve sits at an end of its range for as long as it likes.
    # A zero is a stop even if history has none: the score judges that, and not the sensor.
    ends = {0.0, float(values.min()), float(values.max())}
    rests = sorted(end for end in ends if not end or lengths[values == end].max() >= 3)
    moving = lengths[np.logical_and.reduce([values != rest for rest in rests])]
    if len(moving) < _FEWEST_MOVES:
        return None
    # A sensor that often repeats itself is coarse, and a calm spell stills it for long.
    longest = constants.stiller * float(moving.max() * min(moving.mean(), constants.coarsest))
    return max(longest, constants.shortest_standstill), *rests


def _runs(history: Series, place: int) -> tuple[Array, Array]:
    """The value and length of each run of equal readings. Held values do not count.

    The last is left out, as it may be the beginning of a fault.
    """
    means = history.mean[:, place].copy()
    read = (history.count[:, place] > 0) & ~np.isnan(means)
    values, varied = means[read], (history.spread[:, place] > 0)[read]
    firsts = np.flatnonzero((np.diff(values, prepend=np.nan) != 0) | varied)
    return values[firsts[:-1]], np.diff(firsts).astype(float)


def _heating(steps: Series, settings: Detection, zone: str) -> Heating | None:
    """The signs are a temperature, and the power if there is one.

    Each counts as a share of what the station has when heating, so any size and curve compare.
    A meter alone is no sign, as it reads 0 at a low flow too.
    """
    constants, known = method.METHOD, channels_by_meaning(steps.channels, settings)
    power = (known["power"],) if "power" in known else ()
    temperature = known.get("secondary_supply_temp") or (power and known.get("primary_return_temp"))
    if not temperature:
        return None
    steps = steps.with_channels((temperature, *power))
    steps = steps[np.flatnonzero(~np.isnan(steps.mean).any(axis=1))]
    if not len(steps):
        return None
    warmth, *powers = np.quantile(steps.mean[steps.start > steps.start[-1] - WEEK], 0.75, axis=0)
    guess = next(unit for unit, (*_, least) in _UNITS.items() if warmth > least)
    room, kelvin, _ = _UNITS.get(settings.channel(temperature).unit or "", _UNITS[guess])
    if warmth - room < constants.least_warmth * kelvin or min(powers, default=1) <= 0:
        return None
    cold, warm = (room + share * float(warmth - room) for share in constants.warmth)
    signs = [Sign(temperature, float(warmth), cold, warm)]
    for name, usual in zip(power, map(float, powers), strict=True):
        signs.append(Sign(name, usual, *[constants.least_power * usual] * 2))
    is_cold = (steps.mean < [sign.cold for sign in signs]).all(axis=1)
    hours = hours_of_week(steps.start, zone)
    habit = np.zeros(HOURS_IN_A_WEEK, dtype=bool)
    for period in (24, HOURS_IN_A_WEEK):
        seen, chilled = (np.bincount(hours % period, w, period) for w in (None, is_cold))
        habit |= np.resize(chilled > constants.cold_habit * seen, HOURS_IN_A_WEEK)
    # An hour more at each end, for a controller that follows a summer time that we do not know of.
    return Heating(tuple(signs), (habit | np.roll(habit, 1) | np.roll(habit, -1)).tobytes())
