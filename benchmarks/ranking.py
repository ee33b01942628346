"""Times `stationwatch rank` on a city's year of daily readings, and checks what it finds."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

CONFIG = """
channels:
  energy_kwh: {means: heat_power, counter: true}
  volume_m3: {means: flow, counter: true}
  supply_m3xC: {means: flow_times_supply_temp, counter: true}
  return_m3xC: {means: flow_times_return_temp, counter: true}
worklist: {impact: excess_flow * 4.5, impact_unit: kr/day}
"""


def write_fleet(folder: Path, meters: int, days: int, monthly: bool, scatter: bool) -> list[str]:
    """Writes the files, and returns the ten customers with the most excess flow."""
    rng = np.random.default_rng(1)
    size, cooling = rng.lognormal(4.3, 1, meters), rng.normal(35, 5, meters).clip(8)
    totals, start = rng.uniform(0, 9000, (4, meters)), np.datetime64("2025-01-01T00:00:00")
    ids = {"customer_id": np.arange(meters) + 1, "meter_id": np.arange(meters) + 70_000_000}
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    for day in range(days + 1):
        heat = size * (1 + 0.8 * np.cos(day / 58.1))
        volume = heat / 1.163 / cooling
        totals += [heat, volume, 72 * volume, (72 - cooling) * volume]
        seconds = day * 86400 + rng.integers(0, 3600 if scatter else 1, meters)
        columns = ids | {"time": pc.strftime(start + seconds, "%Y-%m-%dT%H:%M:%SZ")}
        names = ("energy_kwh", "volume_m3", "supply_m3xC", "return_m3xC")
        columns |= {n: t.round(2 * (n == "volume_m3")) for n, t in zip(names, totals, strict=True)}
        with (folder / f"{day // 31 if monthly else 0:02}.csv").open("ab") as file:
            if not file.tell():
                file.write(",".join(columns).encode() + b"\n")
            pyarrow.csv.write_csv(pa.table(columns), file, options)
    excess = size * (1 / cooling - 1 / np.median(cooling))
    return [str(index + 1) for index in np.argsort(-excess)[:10]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meters", type=int, default=50_000)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--monthly", action="store_true", help="a file for each month")
    parser.add_argument("--scatter", action="store_true", help="readings at any second of an hour")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the files here")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        worst = write_fleet(folder, given.meters, given.days, given.monthly, given.scatter)
        (folder / "config.yaml").write_text(CONFIG, "utf-8")
        files = sorted(folder.glob("*.csv"))
        command = [sys.executable, "-m", "monitor", "rank", *files, "-c", folder / "config.yaml"]
        began = time.monotonic()
        with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as process:
            rows = json.load(process.stdout)
            used = os.wait4(process.pid, 0)[2]
        print(
            f"{len(rows):,} meters, {sum(file.stat().st_size for file in files) / 1e6:,.0f} MB:"
            f" {time.monotonic() - began:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU,"
            f" {used.ru_maxrss / 1024:,.0f} MB of memory."
            f" The first ten are right: {[row['station'] for row in rows[:10]] == worst}"
        )


if __name__ == "__main__":
    main()
