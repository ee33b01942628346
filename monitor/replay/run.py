"""One replay: from files to scores, alerts and a summary."""

import json
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from monitor.config.root import Config, Shard
from monitor.files.csv_out import CsvWriter
from monitor.files.recordings import Recordings
from monitor.records import Alert, Sample, Score, UserError, format_time
from monitor.replay.player import Player, play
from monitor.replay.quality import Labels
from monitor.replay.report import Report
from monitor.replay.summary import Summary
from monitor.store.database import open_scratch


@dataclass(frozen=True)
class Outputs:
    scores: Path | None = None
    alerts: Path | None = None
    report: Path | None = None


def replay(
    config: Config,
    recordings: Recordings,
    outputs: Outputs,
    label: str | None = None,
    fit_first: int | None = None,
) -> list[str]:
    """Returns the summary's lines."""
    summary, labels = Summary(), Labels(label) if label else None
    samples: Iterable[tuple[float, Sample]] = labels.strip(recordings) if labels else recordings
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stationwatch-")))
        db = stack.enter_context(open_scratch(folder / "replay.db"))
        player = Player(db, config.model_copy(update={"shard": Shard()}), fit_first)
        view = player.view
        score_file, alert_file = (_create(stack, path) for path in (outputs.scores, outputs.alerts))
        report_file = _create(stack, outputs.report)
        report = Report(player.archive) if report_file else None
        columns = ["time", "station", "score", "threshold", "firing"]
        writer = CsvWriter(score_file, columns) if score_file else None

        def sink(scores: list[Score], alerts: list[Alert]) -> None:
            summary.add(scores, alerts)
            if labels:
                labels.add(scores)
            if report:
                report.add(alerts)
            for _, time, station, score, threshold, firing in scores if writer else ():
                assert writer
                writer.write([format_time(time), station, score, threshold, int(firing)])
            for alert in alerts if alert_file else ():
                print(json.dumps(alert.to_json(), ensure_ascii=False), file=alert_file)

        play(player, report.watch(samples) if report else samples, sink)
        if not len(view) and not view.counts["steps"]:
            raise UserError(_why_nothing(recordings))
        rejections = recordings.rejections + view.rejections
        lines, figures = summary.lines(view, rejections), labels.figures() if labels else {}
        if report and report_file:
            report_file.write(report.html(summary, rejections, figures))
    if labels:
        lines += ["", f"Against the column {labels.column}:"]
        lines += [f"  {name:<18}{value}" for name, value in figures.items()]
    return lines


def _create(stack: ExitStack, path: Path | None) -> TextIO | None:
    return stack.enter_context(path.open("w", encoding="utf-8", newline="")) if path else None


def _why_nothing(recordings: Recordings) -> str:
    reasons = [
        f"\n  {recordings.rejections[reason]} {reason.replace('_', ' ')}, such as {topic}: {detail}"
        for reason, examples in recordings.recent_rejections.items()
        for topic, detail in list(examples)[-1:]
    ]
    return "there are no readings to replay" + "".join(reasons)
