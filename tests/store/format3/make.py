"""Writes the sample of format 3: `python -m tests.store.format3.make`.

Once the format is released, the sample stands for users' files and is never made again.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.recording import act, commit, configured, feed, recording, samples

SAMPLE = Path(__file__).with_name("sample.sqlite")

if __name__ == "__main__":
    with TemporaryDirectory() as folder, recording(configured(folder)) as recorder:
        feed(recorder, samples(1, 0, 76))
        (anomaly,) = recorder.view.firing()
        act(recorder, "acknowledge", alert=anomaly.id, note="on my way")
        commit(recorder, checkpoint=True)
        feed(recorder, samples(1, 76, 79))  # stays in the journal
        SAMPLE.unlink(missing_ok=True)
        recorder.db.execute("PRAGMA page_size = 512")
        recorder.db.execute("VACUUM INTO ?", [str(SAMPLE)])
