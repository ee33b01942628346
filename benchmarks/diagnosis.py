"""How often a replay's alerts name the right fault, as a confusion table."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.detection import heating, simulator
from benchmarks.detection.faults import Finding, first_alert
from benchmarks.detection.product import replay
from monitor.records import UserError
from simulators.scenario import PLANT_FAULTS, Scenario, plan_events, plan_faults

_CONFIGS = Path(__file__).parents[1] / "configs"
_FLEETS = {
    "heating": (Scenario(stations=10, days=100), "heating.yaml"),
    "pumps": (Scenario(stations=3, days=44, interval=120, plant="pumps"), "machinery.yaml"),
}


def simulated(
    plant: str, seeds: Sequence[int], strength: float, scratch: Path
) -> Iterator[Finding]:
    fleet, config = _FLEETS[plant]
    for seed in seeds:
        quiet = replace(fleet, seed=seed)
        faults = plan_faults(quiet, PLANT_FAULTS[plant], strength=strength)
        scenario = replace(quiet, faults=faults, events=plan_events(quiet))
        job = simulator.record(scenario, scratch / f"{plant}-{seed}.csv")
        yield from simulator.findings(scenario, replay(_CONFIGS / config, "", job).alerts)


def winter(folder: Path, scratch: Path) -> Iterator[Finding]:
    _, faulty = heating.prepare(folder, scratch).jobs
    alerts = replay(_CONFIGS / "heating.yaml", "", faulty).alerts
    for fault in heating.schedule(heating.load(folder)):
        yield fault, first_alert(fault, (alert for alert in alerts if alert.kind != "silent"))


def table(findings: Sequence[Finding]) -> str:
    """A row for each true fault, with what its first alert named first."""
    named = [(fault.diagnosis, alert.faults) for fault, alert in findings if alert]
    lines = ["| True fault | Found | First | In the first two | Named first instead |"]
    lines.append("|---|--:|--:|--:|---|")
    for truth in sorted({truth for truth, _ in named if truth}):
        lines.append(_row(f"`{truth}`", [pair for pair in named if pair[0] == truth]))
    lines.append(_row("All", [pair for pair in named if pair[0]], shares=True))
    if nameless := [faults for truth, faults in named if not truth]:
        wrongly = sum(map(bool, nameless))
        lines.append(
            f"\nOf {len(nameless)} found faults that have no name, {wrongly} were given one."
        )
    return "\n".join(lines)


def _row(name: str, named: Sequence[tuple[str | None, Sequence[str]]], shares: bool = False) -> str:
    right = [sum(truth in faults[:places] for truth, faults in named) for places in (1, 2)]
    if shares:
        cells = [*(f"{count / max(len(named), 1):.1%}" for count in right), ""]
    else:
        wrong = Counter(f[0] if f else "none" for truth, f in named if truth not in f[:1])
        cells = [*map(str, right), ", ".join(f"{n} {other}" for other, n in wrong.most_common())]
    return "| " + " | ".join([name, str(len(named)), *cells]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.diagnosis", description=__doc__)
    parser.add_argument("source", help="heating, pumps, or a clone of github.com/xai4heat/xai4heat")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102], help="of a simulator")
    parser.add_argument("--strength", type=float, default=1.0, help="of its faults (1)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave tables and alerts here")
    given = parser.parse_args()
    try:
        with TemporaryDirectory() as temporary:
            scratch = given.keep or Path(temporary)
            scratch.mkdir(parents=True, exist_ok=True)
            if given.source in _FLEETS:
                findings = simulated(given.source, given.seeds, given.strength, scratch)
            else:
                findings = winter(Path(given.source), scratch)
            print(table(list(findings)))
    except (UserError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
