"""The hole in a fleet's readings, on hand-made timelines of bare values."""

import pytest

from monitor.config.root import Config
from monitor.daemon.missed_reports import MissedReports
from monitor.engine.engine import Engine
from monitor.engine.publishing import publish
from monitor.engine.view import EngineView
from monitor.records import Sample

START = 1_767_225_600.0
SHAPES = {  # the messages of one report, and their seconds within it
    "one message": [(("x", "y", "z"), 0)],
    "a topic each": [(("x",), 0), (("y",), 0), (("z",), 0)],
    "polled in turn": [(("x",), 0), (("y",), 1), (("z",), 2)],
}


def estimate(shape, lost):
    """Twenty stations report every 3 s. The count begins at 60 s, and ends at 120 s."""
    engine, view, missed, before = Engine(Config()), EngineView(Config()), None, 0
    for report in range(0, 120, 3):
        for channels, offset in SHAPES[shape]:
            now, values = START + report + offset, (float(report),) * len(channels)
            engine.tick(now, report + offset - before)
            before = report + offset
            names = [f"s{n}" for n in range(20) if not lost(n, report)]
            samples = [Sample(name, now, channels, values, own_time=False) for name in names]
            if report >= 60:
                missed = missed or MissedReports(START + 60, publish(engine, view).stations())
                missed.count(samples)
            for sample in samples:
                engine.ingest(sample, now)
    return missed.estimate(view, START + 119.5)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_lost_messages_are_counted(shape):
    assert estimate(shape, lambda *_: False) == (0, 0)
    hole = estimate(shape, lambda _, report: 69 <= report < 99)
    assert hole == (20 * 10 * len(SHAPES[shape]), 20)


def test_stations_that_stop_by_themselves_are_no_hole():
    assert estimate("one message", lambda n, at: (n < 8 and at > 30) or (n == 9 and at > 60)) == (
        0,
        0,
    )
