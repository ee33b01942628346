"""Writes the sample of format 1: `python -m tests.store.format1.make`.

Once the format is released, the sample stands for users' files and is never made again.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.store.keeping import act, commit, configured, feed, keeping, samples

SAMPLE = Path(__file__).with_name("sample.sqlite")

if __name__ == "__main__":
    with TemporaryDirectory() as folder, keeping(configured(folder)) as keeper:
        feed(keeper, samples(1, 0, 76))
        (anomaly,) = keeper.engine.firing()
        act(keeper, "acknowledge", alert=anomaly.id, note="on my way")
        commit(keeper)
        feed(keeper, samples(1, 76, 79))  # stays in the journal
        SAMPLE.unlink(missing_ok=True)
        keeper.db.execute("PRAGMA page_size = 512")
        keeper.db.execute("VACUUM INTO ?", [str(SAMPLE)])
