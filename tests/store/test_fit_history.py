"""A fit learns from the same steps, however the history happens to lie in blocks."""

import numpy as np
import pytest

from monitor.engine.engine import Engine
from monitor.model.fitting import FitRequest
from monitor.model.training import Gap, Source, healthy
from monitor.runtime.archive import Archive
from monitor.series import blank
from monitor.store import history
from monitor.store.database import open_scratch
from tests.support.plant import HOUR, START, configured


@pytest.mark.parametrize(("steps", "first"), [(100, 40), (1000, 740)])
def test_a_suspected_stretch_is_judged_alike_in_any_blocks(tmp_path, steps, first):
    series, config = blank(("x",), steps), configured()
    series.start[:] = START + HOUR * np.arange(steps)
    series.mean[:, 0], series.count[:] = np.sin(np.arange(steps)), 1
    gap = Gap(START + first * HOUR, START + (first + 20) * HOUR, None, True)
    source = Source("s", series.start[-1], 300, (gap,))
    with open_scratch(tmp_path / "history.db") as db:
        history.name_origin(db, 1, "s")
        for row in range(0, steps, 10):
            history.write(db, 1, row, series[row : row + 10])
        archive = Archive(db, Engine(config), history.EVERY_BLOCK)
        [read] = archive.for_fit(FitRequest("", (source,), config, "UTC", HOUR, None))
    learnt = healthy(read, source).start.tolist()
    assert learnt == healthy(series, source).start.tolist()
    assert (gap.start in learnt) == (steps == 100)  # only a first week's is forgiven
