"""A real winter of four substations (XAI4HEAT), run as recorded and with faults written in."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import isfinite
from pathlib import Path

import numpy as np

from benchmarks.detection.data import (
    DAY,
    HOUR,
    MONTH,
    Benchmark,
    Figure,
    Figures,
    Job,
    Outcome,
    Series,
    read_rows,
    read_table,
    to_series,
    write_table,
)
from benchmarks.detection.faults import KnownFault, first_alert, recall_figures
from monitor.records import UserError

_PREFIX = "xai4heat_2024-25_"
_COLUMNS = {
    "t_amb": "outdoor_temp",
    "t_sup_prim": "primary_supply_temp",
    "t_ret_prim": "primary_return_temp",
    "t_sup_sec": "secondary_supply_temp",
    "t_ret_sec": "secondary_return_temp",
    "qizm": "heat_power",
}
_, _, _PRIMARY_RETURN, _SUPPLY, _RETURN, _POWER = _COLUMNS.values()

# For each kind, in the order of their rotation: how each channel changes, and by how much.
_FAULTS = {
    "fouling": {_PRIMARY_RETURN: ("ramp", 4.0)},
    "offset": {_SUPPLY: ("step", 4.0)},
    "pump": {_RETURN: ("ramp", -8.0), _POWER: ("factor", 0.4)},
    "valve": {_PRIMARY_RETURN: ("ramp", 8.0), _SUPPLY: ("ramp", 6.0), _RETURN: ("ramp", 4.0)},
    "hunting": {_SUPPLY: ("wave", 3.0)},
    "frozen": {_RETURN: ("hold", 0.0)},
}
_DIAGNOSES = {
    "offset": "sensor_offset",
    "pump": "pump_failure",
    "valve": "valve_open",
    "frozen": "sensor_frozen",
}


def prepare(folder: Path, scratch: Path) -> Benchmark:
    clean = load(folder)
    faults = schedule(clean)
    tables = {"clean.csv": clean, "faulty.csv": inject(clean, faults)}
    jobs = [
        Job(write_table(scratch / name, t), window=4, warmup=14 * 96) for name, t in tables.items()
    ]
    return Benchmark(jobs, partial(judge, clean, faults))


def load(folder: Path) -> dict[str, Series]:
    """From the public repository's files, or from a `clean.csv` already made of them."""
    if (folder / "clean.csv").exists():
        return read_table(folder / "clean.csv")
    fleet = {}
    for path in folder.rglob(f"{_PREFIX}*.csv"):
        whole = (
            r for r in read_rows(path) if all(isfinite(float(r[c] or "nan")) for c in _COLUMNS)
        )
        times, _, values = to_series(whole, "datetime", list(_COLUMNS))
        fleet[path.stem.removeprefix(_PREFIX)] = Series(
            times, tuple(_COLUMNS.values()), values.round(2)
        )
    if not fleet:
        raise UserError(f"{folder} holds neither clean.csv nor any {_PREFIX}*.csv")
    return fleet


def schedule(fleet: Mapping[str, Series]) -> list[KnownFault]:
    """A day-long fault every eighth morning, with the stations two days and one kind apart."""
    midnight, end = _span(fleet)
    faults = []
    for n, station in enumerate(sorted(fleet)):
        starts = np.arange(midnight + (22 + 2 * n) * DAY + 9 * HOUR, end - 2 * DAY, 8 * DAY)
        for k, start in enumerate(starts.tolist()):
            kind = list(_FAULTS)[(n + k) % len(_FAULTS)]
            changed, diagnosis = tuple(_FAULTS[kind]), _DIAGNOSES.get(kind, kind)
            faults.append(KnownFault(station, kind, start, start + DAY, changed, diagnosis))
    return faults


def inject(fleet: Mapping[str, Series], faults: Sequence[KnownFault]) -> dict[str, Series]:
    faulty = {name: series._replace(values=series.values.copy()) for name, series in fleet.items()}
    for fault in faults:
        times, channels, values = faulty[fault.station]
        during = (times >= fault.start) & (times < fault.end)
        age = times[during] - fault.start
        for channel, (shape, size) in _FAULTS[fault.kind].items():
            healthy = values[during, channels.index(channel)]
            changed = {
                "ramp": healthy + size * np.minimum(age / (2 * HOUR), 1),
                "step": healthy + size,
                "factor": healthy * size,
                "wave": healthy + size * np.sin(2.1 * age / 900),
                "hold": healthy[:1],
            }[shape]
            values[during, channels.index(channel)] = changed.round(2)
    return faulty


def judge(
    fleet: Mapping[str, Series], faults: Sequence[KnownFault], outcomes: Sequence[Outcome]
) -> Figures:
    midnight, end = _span(fleet)
    start = midnight + 14 * DAY
    false, raised = (
        [alert for alert in outcome.alerts if alert.time >= start and alert.kind != "silent"]
        for outcome in outcomes
    )
    firing = [f for times, flags in outcomes[0].states.values() for f in flags[times >= start]]
    return {
        "alerts per station-month": Figure(len(false) / len(fleet) / ((end - start) / MONTH)),
        "firing share": Figure(np.mean(firing) if firing else np.nan, ".1%"),
        **recall_figures([(fault, first_alert(fault, raised)) for fault in faults]),
    }


def _span(fleet: Mapping[str, Series]) -> tuple[float, float]:
    """The midnight that begins day 0, and the last time."""
    times = np.concatenate([series.times for series in fleet.values()])
    return float(times.min() // DAY * DAY), float(times.max())
