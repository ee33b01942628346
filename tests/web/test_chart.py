import re
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.web.chart import Readout, Trace, chart, number_axis, time_axis


def path_of(x, y):
    return re.search(r' d="(.*?)"', chart("", [Trace(x, y, "")], number_axis(x)))[1]


def test_a_long_line_is_thinned_but_keeps_a_spike_and_a_gap():
    y = np.sin(np.arange(100_000) / 50)
    y[12_345], y[50_000:60_000] = 100, np.nan
    path = path_of(np.arange(len(y)), y)
    heights = [int(height) for height in re.findall(r" (\d+)", path)]
    assert len(heights) <= 802 and min(heights) < 50 and path.count("M") == 2


@settings(deadline=None, max_examples=200)
@given(st.lists(st.floats(), max_size=5), st.booleans())
def test_any_values_give_an_axis_that_can_be_drawn(values, log):
    axis = number_axis(values, log=log)
    assert axis.low < axis.high and 1 <= len(axis.ticks) <= 8
    assert "nan" not in chart("", [Trace(range(len(values)), values, "")], axis, axis)


def test_a_large_value_that_varies_little_is_given_in_full():
    values = [123_456_789_012.0, 123_456_789_412.0]
    trace, readout = Trace([0, 60], values, "", readable=True), Readout(ZoneInfo("UTC"))
    assert "123,456,789,412" in chart("", [trace], number_axis([0, 60]), readout=readout)
    labels = [label for _, label in number_axis(values).ticks]
    assert len(set(labels)) == len(labels) > 1


def test_ticks_stay_on_local_midnight_through_daylight_saving():
    oslo = ZoneInfo("Europe/Oslo")
    start = datetime(2026, 3, 26, 9, tzinfo=oslo).timestamp()
    ticks = time_axis(start, start + 6 * 86400, oslo).ticks
    assert [label for _, label in ticks[1:4]] == ["28 Mar", "29 Mar", "30 Mar"]
    assert {datetime.fromtimestamp(at, oslo).hour for at, _ in ticks} == {0}
