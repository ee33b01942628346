"""The heating winter through this version and through 0.2.0, which is taken from git."""

import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from statistics import median

import yaml

from benchmarks.detection import heating
from benchmarks.detection.data import read_rows

_ROOT = Path(__file__).parents[2]
_RELEASED = "9b2bdba"
_TURNS = 5
# What a daemon would store, scores included: the engine and its database, with no broker.
_STORE = """
import csv, sys
from datetime import datetime
from itertools import islice
from pathlib import Path
from monitor.records import Sample
from monitor.runtime.settings import load_settings
from tests.support.recording import feed, recording
config = load_settings(Path("configs/heating.yaml")).model_copy(
    update={"state_dir": Path(sys.argv[2]), "retention": 1e9}
)
def sample(row):
    station, time = row.pop("station"), datetime.fromisoformat(row.pop("time")).timestamp()
    values = {name: float(cell) for name, cell in row.items() if cell}
    return Sample(station, time, tuple(values), tuple(values.values()))
samples = iter(sorted(map(sample, csv.DictReader(open(sys.argv[1]))), key=lambda s: s.time))
with recording(config) as recorder:
    while batch := list(islice(samples, 16)):
        feed(recorder, batch, checkpoint=True)
"""


def measure(source: Path, folder: Path) -> dict[str, dict[str, str]]:
    table, released = heating.prepare(source, folder).jobs[0].path, folder / "released"
    released.mkdir()
    tree = subprocess.run(["git", "archive", _RELEASED], cwd=_ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "-x", "-C", released], input=tree.stdout, check=True)
    rows = read_rows(table)
    readings = len(rows) * (len(rows[0]) - 2)
    checkouts, compiled = {"this version": _ROOT, "0.2.0": released}, folder / "bytecode"
    commands = "replay", "backfill"
    sizes, runs = {}, {(name, command): [] for name in checkouts for command in commands}
    for name, checkout in checkouts.items():
        _cpu_seconds(checkout, compiled, ["-c", _STORE, table, state := folder / name])
        sizes[name] = _history_bytes(state / "stationwatch.db") / readings
    for number, (name, command) in enumerate([*runs] * _TURNS):
        settings = yaml.safe_load((checkouts[name] / "configs/heating.yaml").read_text())
        config = folder / "config.yaml"
        config.write_text(yaml.safe_dump(settings | {"state_dir": str(folder / str(number))}))
        arguments = ["-m", "monitor", command, table, "--config", config]
        runs[name, command].append(_cpu_seconds(checkouts[name], compiled, arguments))
    figures = {
        name: {f"{command}, CPU seconds": median(runs[name, command]) for command in commands}
        | {"history, bytes for a channel's step": sizes[name]}
        for name in checkouts
    }
    new, old = figures.values()
    figures["ratio"] = {title: new[title] / old[title] for title in new}
    return {name: {t: f"{v:.2f}" for t, v in own.items()} for name, own in figures.items()}


def _cpu_seconds(checkout: Path, compiled: Path, arguments: list[object]) -> float:
    """Both versions keep their bytecode, as installed ones do."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-X", f"pycache_prefix={compiled}", *map(str, arguments)]
    environment = {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run(
        command, cwd=checkout, env=os.environ | environment, check=True, stdout=subprocess.DEVNULL
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _history_bytes(path: Path) -> int:
    """Whole pages, with the indexes and the unused space in them."""
    tables = "SELECT name FROM sqlite_schema WHERE tbl_name IN ('history', 'origins')"
    with closing(sqlite3.connect(path)) as db:
        return int(
            db.execute(f"SELECT sum(pgsize) FROM dbstat WHERE name IN ({tables})").fetchone()[0]
        )
