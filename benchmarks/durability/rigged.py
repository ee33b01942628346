"""The daemon with a wall clock that a test can set, and with a shorter journal.

Arguments: a file that holds the clock's offset in seconds, the journal's bound, then the command.
"""

import sys
import time
from pathlib import Path


def command(offset_file: Path, journal_samples: int = 300_000) -> list[str]:
    return [sys.executable, __file__, str(offset_file), str(journal_samples)]


def set_clock(offset_file: Path, now: float) -> None:
    draft = offset_file.with_suffix(".new")
    draft.write_text(str(now - time.time()))
    draft.replace(offset_file)


if __name__ == "__main__":
    from monitor.cli.main import main
    from monitor.daemon import keeper

    offset, real_time = Path(sys.argv.pop(1)), time.time
    time.time = lambda: real_time() + float(offset.read_text())
    keeper._CHECKPOINT_SAMPLES = int(sys.argv.pop(1))
    if keeper._CHECKPOINT_SAMPLES < 300_000:
        import river.drift  # noqa: F401  # now, or its 70 MB would look like growth later
    main()
