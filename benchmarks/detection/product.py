"""Stationwatch under test, through the `replay` command and the two files that it writes."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.detection.data import (
    Firing,
    Job,
    Outcome,
    by_station,
    parse_time,
    read_rows,
    write_rows,
)
from monitor.model import method
from monitor.records import UserError

# A station's name seeds its fits and staggers its refits, so one name is one draw.
NAME_SUFFIXES = ("", "-b", "-c")


def replay(config: Path | None, suffix: str, job: Job, without: str = "") -> Outcome:
    """With `suffix` added to every station's name, and taken off again in the outcome.

    `without` names a part of the method to switch off.
    """
    from monitor.cli.main import app  # here, so that its imports count towards its time

    stem = f"{job.path.with_suffix('')}{suffix}.{config.stem if config else 'default'}{without}"
    table, scores, alerts = job.path, Path(f"{stem}.scores.csv"), Path(f"{stem}.alerts.jsonl")
    if suffix:
        rows = [row | {"station": row["station"] + suffix} for row in read_rows(table)]
        table = write_rows(Path(f"{stem}.csv"), rows)
    arguments = ["replay", table, "--scores", scores, "--alerts", alerts]
    if config:
        arguments += ["--config", config]
    if job.fit_once:
        arguments += ["--fit-first", str(job.warmup)]
    printed = io.StringIO()
    constants = replace(method.METHOD, **method.ABLATIONS.get(without, {}))
    with redirect_stdout(printed), redirect_stderr(printed), method.using(constants):
        status = app([str(argument) for argument in arguments], standalone_mode=False)
    if status:
        raise UserError(f"replay of {job.path.name} failed:\n{printed.getvalue()}")
    return read_outcome(scores, alerts, suffix)


def read_outcome(scores: Path, alerts: Path, suffix: str = "") -> Outcome:
    fired = []
    for alert in map(json.loads, alerts.read_text(encoding="utf-8").splitlines()):
        if alert["status"] == "firing":
            cause = alert["causes"][0]["channel"] if alert["causes"] else None
            station = alert["station"] and alert["station"].removesuffix(suffix)
            time, faults = parse_time(alert["time"]), tuple(alert["faults"])
            fired.append(Firing(time, station, alert["kind"], cause, faults))
    states = {
        station.removesuffix(suffix): (
            np.array([parse_time(row["time"]) for row in rows]),
            np.array([row["firing"] == "1" for row in rows]),
        )
        for station, rows in by_station(scores).items()
    }
    return Outcome(fired, states)
