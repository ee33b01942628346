"""Runs one benchmark on Stationwatch, with no config and with a preset, and on three baselines."""

import argparse
import os
import sys
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.detection import budget, heating, labelled, nab, simulator, skab, years
from benchmarks.detection.ablations import ABLATIONS
from benchmarks.detection.baselines import BASELINES, run_baseline
from benchmarks.detection.compare import Method, measure, table
from benchmarks.detection.product import NAME_SUFFIXES, replay
from monitor.config.load import parse_config
from monitor.config.values import Span
from monitor.records import UserError, format_duration

_CONFIGS = Path(__file__).parents[2] / "configs"
_BENCHMARKS = {
    "labelled": (labelled.prepare, None, "tables with a label column; a folder is a set"),
    "years": (years.prepare, None, "tables of a year or more; a folder is a set"),
    "heating": (heating.prepare, "heating", "a clone of github.com/xai4heat/xai4heat"),
    "skab": (skab.prepare, "machinery", "a clone of github.com/waico/SKAB"),
    "nab": (nab.prepare, "ops", "a clone of github.com/numenta/NAB"),
    "simulator": (partial(simulator.prepare, "heating"), "heating", "simulated substations"),
    "pumps": (partial(simulator.prepare, "pumps"), "machinery", "simulated pumps"),
    "budget": (budget.prepare, None, "healthy simulated plant, at steps from 1 s to 1 h"),
}
_METHODS = ("default", "config", "baselines")
# Stationwatch waits longer for a small fault, so each baseline also runs with a long hold.
_LONG_HOLD, _CLEAR = Span(steps=12), Span(steps=20)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.detection", description=__doc__)
    commands = parser.add_subparsers(required=True, dest="benchmark")
    for name, (prepare, preset, source) in _BENCHMARKS.items():
        command = commands.add_parser(name, help=f"on {source}")
        add = command.add_argument
        if name in ("simulator", "pumps"):
            add("--seeds", dest="source", metavar="SEED", type=int, nargs="+", default=[1, 2])
        elif name == "budget":
            add("--rows", dest="source", type=int, default=20_000, help="per station (20000)")
        elif name in ("labelled", "years"):
            add("source", metavar="PATH", type=Path, nargs="+", help=source)
        else:
            add("source", metavar="FOLDER", type=Path, help=source)
        add("--config", type=Path, help=f"({preset}.yaml)" if preset else None)
        add("--only", nargs="*", choices=_METHODS, default=_METHODS, help="the columns to run")
        add("--names", type=int, choices=(1, 2, 3), default=3, help="station names to average (3)")
        add("--without", nargs="+", choices=ABLATIONS, default=(), help="parts to switch off")
        add("--workers", type=int, default=2, help="files run at once (2)")
        add("--keep", type=Path, metavar="FOLDER", help="leave tables, scores and alerts here")
        command.set_defaults(prepare=prepare, config=preset and _CONFIGS / f"{preset}.yaml")
    return parser


def _columns(arguments: argparse.Namespace) -> dict[str, list[Method]]:
    """Each column's runs. Its figures are their mean."""
    path, suffixes = arguments.config, NAME_SUFFIXES[: arguments.names]
    columns: dict[str, list[Method]] = {}
    if "default" in arguments.only:
        columns["no config"] = [partial(replay, None, suffix) for suffix in suffixes]
    if "config" in arguments.only and path:
        columns[path.name] = [partial(replay, path, suffix) for suffix in suffixes]
    for part in arguments.without:
        columns[f"no {part}"] = [partial(replay, path, s, without=part) for s in suffixes]
    if "baselines" in arguments.only:
        alerts = parse_config(path.read_text(encoding="utf-8") if path else "").alerts
        clear = alerts.clear or _CLEAR
        for name, hold in product(BASELINES, (alerts.hold or Span(steps=2), _LONG_HOLD)):
            length = format_duration(hold.seconds) if hold.seconds else hold.steps
            columns[f"{name}, hold {length}"] = [partial(run_baseline, name, hold, clear)]
    if not columns:
        raise UserError("--only config needs a --config")
    return columns


def main() -> None:
    arguments = _parser().parse_args()
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")  # the workers already fill the cores
    try:
        with TemporaryDirectory() as temporary:
            scratch = arguments.keep or Path(temporary)
            scratch.mkdir(parents=True, exist_ok=True)
            benchmark = arguments.prepare(arguments.source, scratch)
            figures = {}
            for name, runs in _columns(arguments).items():
                print(f"running {name} on {len(benchmark.jobs)} files", file=sys.stderr)
                figures[name] = measure(benchmark, runs, arguments.workers)
    except (UserError, OSError) as error:
        sys.exit(str(error))
    print(table(figures))


if __name__ == "__main__":
    main()
