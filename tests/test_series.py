"""A series under other channels."""

import numpy as np

from monitor.series import blank


def test_steps_with_no_channel_take_on_missing_ones():
    series = blank((), 2)
    series.start[:] = 10, 20
    wider = series.with_channels(("a",))
    assert wider.start.tolist() == [10, 20] and wider.count.tolist() == [[0], [0]]
    assert np.isnan(wider.mean).all() and np.isnan(wider.expected).all()
