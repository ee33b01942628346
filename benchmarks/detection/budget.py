"""Healthy simulated plant at steps from a second to an hour, where every alert is false."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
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
    to_fleet,
    write_table,
)
from monitor.records import Sample, format_duration
from simulators import heating, pumps
from simulators.scenario import Scenario

_STEPS = (1.0, 10.0, 60.0, 900.0, HOUR)
_STATIONS = 2
_LONGEST = 160 * DAY  # the heating simulator's winter


def _pumps(scenario: Scenario) -> Iterator[Sample]:
    return pumps.simulate(replace(scenario, plant="pumps"))


def _noise(scenario: Scenario) -> Iterator[Sample]:
    """Four channels of white noise."""
    rng = np.random.default_rng(scenario.seed)
    for time in np.arange(scenario.start, scenario.end, scenario.interval).tolist():
        for name in scenario.names:
            yield Sample(name, time, tuple("abcd"), tuple(rng.normal(50, 1, 4).round(3)))


_PLANTS = {"noise": _noise, "substations": heating.simulate, "pumps": _pumps}


def prepare(rows: int, scratch: Path) -> Benchmark:
    jobs, steps = [], []
    for seed, step in enumerate(_STEPS):
        scenario = Scenario(
            _STATIONS, days=min(rows * step, _LONGEST) / DAY, interval=step, seed=seed
        )
        for plant, simulate in _PLANTS.items():
            path = scratch / f"{plant}-{format_duration(step)}.csv"
            jobs.append(Job(write_table(path, to_fleet(simulate(scenario))), window=8, warmup=500))
            steps.append(step)
    return Benchmark(jobs, partial(judge, steps))


def judge(steps: Sequence[float], outcomes: Sequence[Outcome]) -> Figures:
    """Alerts of every kind, over the time that was scored."""
    figures = {}
    for step in dict.fromkeys(steps):
        own = [outcome for s, outcome in zip(steps, outcomes, strict=True) if s == step]
        alerts = sum(len(outcome.alerts) for outcome in own)
        scored = sum(np.ptp(times) for outcome in own for times, _ in outcome.states.values())
        name = format_duration(step)
        figures[f"{name}: station-days scored"] = Figure(scored / DAY, ".1f")
        figures[f"{name}: alerts"] = Figure(alerts, ".3g")
        if scored:
            figures[f"{name}: per station-month"] = Figure(alerts * MONTH / scored)
    return figures
