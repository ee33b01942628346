"""The report's table of alert budgets. Each row is a whole replay, so that none is an estimate."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from monitor.config.detection import Detection
from monitor.config.model import Budget
from monitor.config.root import Config
from monitor.records import Sample, format_duration
from monitor.replay.player import Player, other_process, play
from monitor.replay.summary import Summary
from monitor.store.database import open_scratch

MAX_ROWS = 100_000  # of a recording that is kept in memory and replayed again
_FEW_ROWS = 5000
_USUAL = [Budget(1, days * 86400.0) for days in (1, 7, 30, 90, 365)]

Settings = TypeVar("Settings", bound=Detection)


class Outcome(NamedTuple):
    budget: str
    configured: bool
    allowed: float | None  # false alerts in the time that was scored; None under a percentile
    summary: Summary


def outcomes(
    config: Config, summary: Summary, rows: Sequence[tuple[float, Sample]], fit_first: int | None
) -> list[Outcome]:
    """The replay that `summary` is of; and with `rows`, a looser and a stricter budget's."""
    used = [config.settings_for(name) for name in summary.spans]
    if not used or any(settings.model.percentile is not None for settings in used):
        return [Outcome("a percentile", True, None, summary)] if used else []
    budgets = {settings.alerts.budget for settings in used}
    shortest, longest = (pick(budget.interval for budget in budgets) for pick in (min, max))
    looser = [budget for budget in _USUAL if rows and budget.interval < shortest][-1:]
    stricter = [budget for budget in _USUAL if rows and budget.interval > longest][:1]
    replayed = partial(_replayed, config, rows, fit_first)
    with other_process() as other:
        # A process takes about as long to start as so few rows take to replay.
        last = (other.map if len(rows) > _FEW_ROWS else map)(replayed, stricter)
        return [*map(replayed, looser), _outcome(config, summary, configured=True), *last]


def _replayed(
    config: Config, rows: Sequence[tuple[float, Sample]], fit_first: int | None, budget: Budget
) -> Outcome:
    groups = {name: _under(budget, group) for name, group in config.groups.items()}
    config, summary = _under(budget, config).model_copy(update={"groups": groups}), Summary()
    with (
        tempfile.TemporaryDirectory(prefix="stationwatch-") as folder,
        open_scratch(Path(folder) / "replay.db") as db,
    ):
        play(Player(db, config, fit_first), rows, summary.add)
    return _outcome(config, summary, configured=False)


def _under(budget: Budget, settings: Settings) -> Settings:
    alerts = settings.alerts.model_copy(update={"budget": budget})
    return settings.model_copy(update={"alerts": alerts})


def _outcome(config: Config, summary: Summary, configured: bool) -> Outcome:
    budgets = {name: config.settings_for(name).alerts.budget for name in summary.spans}
    allowed = sum(
        (last - first) / budgets[n].interval for n, (first, last) in summary.spans.items()
    )
    names = {f"{budget.alerts:g}/{format_duration(budget.seconds)}" for budget in budgets.values()}
    return Outcome(", ".join(sorted(names)), configured, allowed, summary)
