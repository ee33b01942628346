"""Runs one benchmark on Stationwatch and three baselines, and prints one table."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.detection import heating, nab, simulator, skab
from benchmarks.detection.baselines import BASELINES
from benchmarks.detection.compare import Method, measure, table
from benchmarks.detection.product import replay
from monitor.records import UserError

_CONFIGS = Path(__file__).parents[2] / "configs"
_BENCHMARKS = {
    "heating": (heating.prepare, "heating", "a clone of github.com/xai4heat/xai4heat"),
    "skab": (skab.prepare, "machinery", "a clone of github.com/waico/SKAB"),
    "nab": (nab.prepare, "ops", "a clone of github.com/numenta/NAB"),
    "simulator": (simulator.prepare, "heating", "ten simulated stations for 90 days per seed"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.detection", description=__doc__)
    commands = parser.add_subparsers(required=True, dest="benchmark")
    for name, (prepare, preset, source) in _BENCHMARKS.items():
        command = commands.add_parser(name, help=f"on {source}")
        command.set_defaults(prepare=prepare)
        add = command.add_argument
        if name == "simulator":
            add("--seeds", dest="source", metavar="SEED", type=int, nargs="+", default=[1, 2])
        else:
            add("source", metavar="FOLDER", type=Path, help=source)
        add("--config", type=Path, default=_CONFIGS / f"{preset}.yaml", help=f"({preset}.yaml)")
        add("--no-baselines", action="store_true", help="run only Stationwatch")
        add("--workers", type=int, default=2, help="files run at once (2)")
        add("--keep", type=Path, metavar="FOLDER", help="leave tables, scores and alerts here")
    return parser


def main() -> None:
    arguments = _parser().parse_args()
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")  # the workers already fill the cores
    methods: dict[str, Method] = {"Stationwatch": partial(replay, arguments.config)}
    if not arguments.no_baselines:
        methods |= BASELINES
    try:
        with TemporaryDirectory() as temporary:
            scratch = arguments.keep or Path(temporary)
            scratch.mkdir(parents=True, exist_ok=True)
            benchmark = arguments.prepare(arguments.source, scratch)
            columns = {}
            for name, method in methods.items():
                print(f"running {name} on {len(benchmark.jobs)} files", file=sys.stderr)
                columns[name] = measure(benchmark, method, arguments.workers)
    except (UserError, OSError) as error:
        sys.exit(str(error))
    print(table(columns))


if __name__ == "__main__":
    main()
