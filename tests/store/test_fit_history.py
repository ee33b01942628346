"""A fit learns from the same steps, however the history happens to lie in blocks."""

import numpy as np

from monitor.engine.engine import Engine
from monitor.model.fitting import FitRequest
from monitor.model.training import Gap, Source, learnt_steps, recalled_stretches
from monitor.runtime.archive import Archive
from monitor.series import blank
from monitor.store import history
from monitor.store.database import open_scratch
from tests.support.plant import DAY, HOUR, START, configured


def test_a_fit_reads_its_recent_steps_and_the_same_season_of_last_year(tmp_path):
    steps = 400 * 24
    series, config = blank(("x",), steps), configured()
    series.start[:] = START + HOUR * np.arange(steps)
    series.mean[:, 0], series.count[:] = np.sin(np.arange(steps)), 1
    now = series.start[-1]
    source = Source(
        "s", now, 1008, (Gap(now - 9 * DAY, now - 8 * DAY),), recalled_stretches(now, 1008, HOUR)
    )
    with open_scratch(tmp_path / "history.db") as db:
        history.name_origin(db, 1, "s")
        for row in range(0, steps, 100):
            history.write(db, 1, row, series[row : row + 100])
        archive = Archive(db, Engine(config), history.EVERY_BLOCK)
        [read] = archive.for_fit(FitRequest("", (source,), config, "UTC", HOUR, None))
    learnt = learnt_steps(read, source)[0].start
    assert learnt.tolist() == learnt_steps(series, source)[0].start.tolist()
    assert len(read) < 2000 and now - 9 * DAY not in learnt
    ages = (now - learnt) / DAY
    assert (ages < 43).sum() == 1008 and ((ages > 353) & (ages < 368)).sum() == len(
        ages
    ) - 1008 > 300
