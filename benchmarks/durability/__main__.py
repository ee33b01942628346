"""Deals failures to the real daemon and a real Mosquitto. Any loss stops it with an error."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.durability import losses, outages
from benchmarks.durability.bad_payloads import bad_payloads
from benchmarks.durability.cluster import mixed_cluster
from benchmarks.durability.kills import kills
from benchmarks.durability.mixed import mixed
from benchmarks.durability.tables import killed_tables
from benchmarks.durability.year import year

_TRIALS: dict[str, Callable[[Path], str]] = {
    "kills": kills,
    "tables": killed_tables,
    "broker": outages.broker_restart,
    "overflow": losses.overflow,
    "twin": losses.twin,
    "receiver": outages.dead_receiver,
    "disk": outages.full_disk,
    "workers": outages.killed_workers,
    "payloads": bad_payloads,
    "year": year,
    "mixed": mixed,
    "mixed-cluster": mixed_cluster,
    "takeover": partial(mixed_cluster, faults=60, lease=10, seed=3),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.durability", description=__doc__)
    parser.add_argument("trials", nargs="*", help=f"of {', '.join(_TRIALS)} (all)")
    names = parser.parse_args().trials or list(_TRIALS)
    if unknown := set(names) - set(_TRIALS):
        sys.exit(f"there is no trial {unknown.pop()}")
    for name in names:
        began = time.monotonic()
        with TemporaryDirectory(prefix="stationwatch-") as folder:
            result = _TRIALS[name](Path(folder))
        print(f"{name} ({time.monotonic() - began:.0f} s): {result}", flush=True)


if __name__ == "__main__":
    main()
