"""Lays out the picture of a fleet: each substation's cooling against its heat.

Places are percentages of the plot. Heat is on a logarithmic scale, since a fleet has houses and
hospitals.
"""

from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np

from monitor.worklist.ranking import Ranked, Ranking

_LEAST_HEAT = 1.0  # kWh a day; stations that use less stand at the left edge
_GRID = 3  # dots for each percent. Of stations that would cover each other, one is drawn


class FleetChart(NamedTuple):
    dots: str  # an SVG path, in a square of 100
    costly: list[tuple[float, float, Ranked]]
    sound: tuple[float, float]  # the height of the usual sound cooling, and its value
    x_ticks: list[tuple[float, float]]  # a place and its value
    y_ticks: list[tuple[float, float]]


def fleet_chart(ranking: Ranking) -> FleetChart | None:
    rows = [row for row in ranking.rows if row.excess_flow is not None]
    if not rows:
        return None
    heat, cooling, sound = np.array([(r.heat, r.cooling, r.sound_cooling) for r in rows], float).T
    decades = np.log10(np.maximum(heat, _LEAST_HEAT))
    left, right = floor(decades.min()), floor(decades.max()) + 1
    usual = float(np.median(sound))
    top = 10 * ceil(max(cooling.max(), usual) / 10 + 0.1)

    x, y = 100 * (decades - left) / (right - left), 100 * (1 - cooling / top)
    places = np.unique((_GRID * np.column_stack([x, y])).round(), axis=0) / _GRID
    multiples = (1, 3) if right - left < 3 else (1,)
    heats = [multiple * 10**power for power in range(left, right + 1) for multiple in multiples]
    return FleetChart(
        dots="".join(f"M{across:.1f} {down:.1f}h0" for across, down in places.tolist()),
        costly=[(float(x[n]), float(y[n]), row) for n, row in enumerate(ranking.costly)],
        sound=(100 * (1 - usual / top), usual),
        x_ticks=[(100 * (log10(h) - left) / (right - left), h) for h in heats if h <= 10**right],
        y_ticks=[(100 * (1 - k / top), k) for k in range(0, top + 1, 10 if top <= 70 else 20)],
    )
