"""Stationwatch under test, through the `replay` command and the two files that it writes."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

from benchmarks.detection.data import Firing, Job, Outcome, by_station, parse_time
from monitor.records import UserError


def replay(config: Path, job: Job) -> Outcome:
    from monitor.cli.main import app  # here, so that its imports count towards its time

    scores, alerts = job.path.with_suffix(".scores.csv"), job.path.with_suffix(".alerts.jsonl")
    arguments = ["replay", job.path, "--config", config, "--scores", scores, "--alerts", alerts]
    if job.fit_once:
        arguments += ["--fit-first", str(job.warmup)]
    printed = io.StringIO()
    with redirect_stdout(printed), redirect_stderr(printed):
        status = app([str(argument) for argument in arguments], standalone_mode=False)
    if status:
        raise UserError(f"replay of {job.path.name} failed:\n{printed.getvalue()}")
    return read_outcome(scores, alerts)


def read_outcome(scores: Path, alerts: Path) -> Outcome:
    fired = []
    for alert in map(json.loads, alerts.read_text(encoding="utf-8").splitlines()):
        if alert["status"] == "firing":
            cause = alert["causes"][0]["channel"] if alert["causes"] else None
            fired.append(Firing(parse_time(alert["time"]), alert["station"], alert["kind"], cause))
    states = {
        station: (
            np.array([parse_time(row["time"]) for row in rows]),
            np.array([row["firing"] == "1" for row in rows]),
        )
        for station, rows in by_station(scores).items()
    }
    return Outcome(fired, states)
