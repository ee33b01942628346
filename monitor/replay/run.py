"""One replay: from files to scores, alerts and a summary."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TextIO

from monitor.config.root import Config, Shard
from monitor.files.csv_out import CsvWriter
from monitor.files.recordings import Recordings
from monitor.records import Alert, Sample, Score, UserError, format_time
from monitor.replay.player import Player, play
from monitor.replay.quality import Labels
from monitor.replay.summary import Summary
from monitor.store import alerts as alert_records
from monitor.store.database import open_scratch
from monitor.survey.surveyor import work_list


@dataclass(frozen=True)
class Outputs:
    scores: Path | None = None
    alerts: Path | None = None
    report: Path | None = None
    worklist: Path | None = None


def replay(
    config: Config,
    recordings: Recordings,
    outputs: Outputs,
    label: str | None = None,
    fit_first: int | None = None,
    files: Sequence[Path] = (),
    config_path: Path | None = None,
) -> list[str]:
    """Returns the summary's lines. `files` and `config_path` are for the report to name."""
    summary, labels = Summary(), Labels(label) if label else None
    samples: Iterable[tuple[float, Sample]] = labels.strip(recordings) if labels else recordings
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stationwatch-")))
        db = stack.enter_context(open_scratch(folder / "replay.db"))
        player = Player(db, config.model_copy(update={"shard": Shard()}), fit_first)
        view = player.view
        score_file, alert_file, report_file, worklist_file = (
            stack.enter_context(_replacing(path)) if path else None for path in astuple(outputs)
        )
        report = None
        if report_file:
            from monitor.replay.report import Report, Source  # slow to import, with its templates

            report = Report(player.archive, Source(files, config_path, fit_first), labels)
        columns = ["time", "station", "score", "threshold", "firing"]
        writer = CsvWriter(score_file, columns) if score_file else None

        def sink(scores: list[Score], alerts: list[Alert]) -> None:
            summary.add(scores, alerts)
            if labels:
                labels.add(scores, alerts)
            if report:
                report.add(alerts)
            for s in scores if writer else ():
                assert writer
                writer.write([format_time(s.time), s.station, s.score, s.threshold, int(s.firing)])
            for alert in alerts if worklist_file else ():
                alert_records.record(db, alert)
            for alert in alerts if alert_file else ():
                print(json.dumps(alert.to_json(), ensure_ascii=False), file=alert_file)

        play(player, report.watch(samples) if report else samples, sink)
        recordings.require_readings()
        if not len(view) and not view.counts["steps"]:
            raise UserError("there are no readings to replay")
        rejections = recordings.rejections + view.rejections
        lines, figures = summary.lines(view, rejections), labels.figures() if labels else {}
        if report and report_file:
            report_file.write(report.html(summary, rejections, recordings.left_out()))
        lines += [f"left out: {line}" for line in recordings.left_out()]
        if worklist_file:
            due, notes = work_list(player.archive)
            entries = [entry.to_json() for entry in due]
            lines += ["", f"On the work list: {len(due):,} of {len(view):,} stations", *notes]
            print(json.dumps(entries, ensure_ascii=False, indent=2), file=worklist_file)
    if labels:
        lines += ["", f"Against the column {labels.column}:"]
        lines += [f"  {name:<18}{value}" for name, value in figures.items()]
    return lines


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """Writes beside the file, and takes its place only if all goes well."""
    if path.is_relative_to("/dev/fd") or path.parent == Path("/dev") or path.is_fifo():
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"{path}: name a file, in a folder that exists")
    path = path.resolve()
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
