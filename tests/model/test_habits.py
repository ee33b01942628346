from math import nan

import numpy as np

from monitor.model.habits import learn_habits
from monitor.series import Series
from tests.support.plant import configured


def test_contacts_the_load_and_spells_that_end_at_a_gap():
    starts, running = [0, 60, 120, 180, 240, 900], [0, 1, 1, nan, 0, 0]
    readings = {
        "temp": [20, 25, 30, 28, 26, 21],
        "current": [0, 8, 8, nan, 0, 0],
        "leak": [0, 0, nan, 0, 0, 0],
        "battery": [100] * 6,
        "mode": [1] * 6,
    }
    rows = [
        [start, nan, nan, *(x for value in values for x in (value, 0, 1, nan))]
        for start, *values in zip(starts, *readings.values(), strict=True)
    ]
    settings = configured(channels={"mode": {"role": "context"}})
    habits = learn_habits([Series(tuple(readings), np.array(rows))], settings, [np.array(running)])
    assert (habits.contacts, habits.load) == ({"leak": 0}, "current")
    assert habits.spells == ((0, 60, False), (60, 180, True), (240, 300, False), (900, 960, False))
