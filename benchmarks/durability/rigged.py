"""The daemon with a wall clock that a test can set, and with smaller bounds."""

import json
import sys
import time
from pathlib import Path


def command(clock: Path, journal: int | None = None, waiting: int | None = None) -> list[str]:
    """In place of `stationwatch`. The bounds are on samples, and on steps that wait for a model."""
    set_clock(clock, time.time())
    return [sys.executable, __file__, json.dumps([str(clock), journal, waiting])]


def set_clock(clock: Path, now: float) -> None:
    draft = clock.with_suffix(".new")
    draft.write_text(str(now - time.time()))
    draft.replace(clock)


if __name__ == "__main__":
    from monitor.cli.main import main
    from monitor.engine import judging
    from monitor.runtime import recorder

    (offset, journal, waiting), real_time = json.loads(sys.argv.pop(1)), time.time
    time.time = lambda: real_time() + float(Path(offset).read_text())
    judging.MAX_WAITING_STEPS = waiting or judging.MAX_WAITING_STEPS
    if journal:
        import river.drift  # noqa: F401  # now, or its 70 MB would look like growth later

        recorder.CHECKPOINT_SAMPLES = journal
    main()
