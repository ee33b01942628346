"""Stationwatch under test, through the `replay` command and the two files that it writes."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.detection.ablations import switched_off
from benchmarks.detection.data import (
    DAY,
    Firing,
    Job,
    Outcome,
    by_station,
    parse_time,
    read_rows,
    write_rows,
)
from monitor.config.folder import TableSettings
from monitor.config.root import Config
from monitor.files.recordings import Recordings
from monitor.records import UserError
from monitor.replay.player import Player
from monitor.runtime.settings import load_settings
from monitor.store.database import open_scratch
from monitor.survey.surveyor import work_list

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
    with redirect_stdout(printed), redirect_stderr(printed), switched_off(without):
        status = app([str(argument) for argument in arguments], standalone_mode=False)
    if status:
        raise UserError(f"replay of {job.path.name} failed:\n{printed.getvalue()}")
    outcome = read_outcome(scores, alerts, suffix)
    if job.listed_from is None or without:
        return outcome
    return outcome._replace(listed=_listed(table, config, job.listed_from))


def _listed(table: Path, config: Path | None, first: float) -> tuple[bool, ...]:
    """Whether the work list had an entry at the end of each day, from that time on."""
    settings, listed = load_settings(config) if config else Config(), []
    recordings = Recordings([table], settings, TableSettings(), lambda _: None)
    with TemporaryDirectory() as folder, open_scratch(Path(folder, "history.db")) as db:
        player = Player(db, settings)
        for day, samples in groupby(recordings, lambda pair: pair[0] // DAY):
            player.play(samples)
            if day * DAY >= first:
                listed.append(bool(work_list(player.archive)[0]))
    return tuple(listed)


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
