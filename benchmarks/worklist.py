"""What the work list costs a real daemon with a city of substations, and how fast it answers."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from monitor.config.load import parse_config
from monitor.records import Sample
from monitor.runtime.backfill import backfill
from simulators.embedded_broker import embedded_broker
from tests.support.daemon import Daemon

_CHANNELS = ("primary_supply_temp", "primary_return_temp", "heat_power")
_WARM_EVERY = 20  # stations, of which one cools 15 K too little
_WATCH_SECONDS = 30
# No model is fitted, so that the daemon has nothing to do but the work list.
_SETTINGS = {"step": "1h", "model": {"warmup": "999d"}, "bounds": {"stations": 100_000}}


def _history(stations: int, hours: int) -> Iterator[Sample]:
    end = time.time() // 3600
    for n in range(stations):
        back = 40 + n % 7 / 2 + 15 * (n % _WARM_EVERY == 0)
        for hour in range(hours):
            values = (75.0 + hour % 11, back + hour % 3, 50.0 + n % 500 + hour % 24)
            yield Sample(f"S{n}", (end - hours + hour) * 3600, _CHANNELS, values)


def measure(folder: Path, stations: int, hours: int) -> dict[str, float]:
    with embedded_broker() as port:
        daemon = Daemon(folder, f"mqtt://127.0.0.1:{port}", mqtt={"version": "3.1.1"}, **_SETTINGS)
        backfill(parse_config(json.dumps(daemon.settings)), _history(stations, hours))
        with daemon:
            began, process = time.monotonic(), psutil.Process(daemon.process.pid)
            while daemon.get("/api/v1/worklist?limit=1").headers["stationwatch-unsurveyed"] != "0":
                if time.monotonic() - began > 600:
                    sys.exit("the list was not whole after ten minutes")
                time.sleep(1)
            whole, cpu = time.monotonic() - began, sum(process.cpu_times()[:2])
            time.sleep(_WATCH_SECONDS)
            idle = (sum(process.cpu_times()[:2]) - cpu) / _WATCH_SECONDS
            answers = [daemon.get("/api/v1/worklist?limit=1000") for _ in range(9)]
    assert len(answers[0].json()) == min(len(range(0, stations, _WARM_EVERY)), 1000)
    seconds = [answer.elapsed.total_seconds() for answer in answers]
    return {
        "whole after a start, s": whole,
        "cores busy with no reader, the whole daemon": idle,
        "answer, median s": median(seconds),
        "answer, longest s": max(seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.worklist", description=__doc__)
    parser.add_argument("--stations", type=int, default=10_000)
    parser.add_argument("--days", type=int, default=7, help="of hourly history (7)")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        for name, value in measure(Path(folder), given.stations, given.days * 24).items():
            print(f"{name:<46}{value:.3g}")


if __name__ == "__main__":
    main()
