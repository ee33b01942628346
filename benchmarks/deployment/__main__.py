"""Applies the chart to a Kubernetes API server, and builds and runs the image."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.deployment.chart import chart
from benchmarks.deployment.image import image

_TRIALS = {"chart": chart, "image": image}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.deployment", description=__doc__)
    parser.add_argument("trial", nargs="?", choices=_TRIALS, help="by default, both")
    chosen = parser.parse_args().trial
    for name in [chosen] if chosen else _TRIALS:
        began = time.monotonic()
        with TemporaryDirectory(prefix="stationwatch-") as folder:
            result = _TRIALS[name](Path(folder))
        print(f"{name} ({time.monotonic() - began:.0f} s): {result}", flush=True)


if __name__ == "__main__":
    main()
