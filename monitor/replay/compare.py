"""Runs two configs over the same readings, and tells how their alerts differ.

The present config is run too, and not read from the record: the history holds each step's mean
and not its readings, so only two runs on it can be held against each other.
"""

import tempfile
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from monitor.config.folder import TableSettings
from monitor.config.root import Config, Shard
from monitor.export.table import Selection, export
from monitor.files.recordings import Recordings
from monitor.records import Action, Alert, UserError, format_duration, format_time
from monitor.replay.player import Player, other_process
from monitor.store import actions, alerts
from monitor.store.database import NothingStored, open_scratch
from monitor.store.shards import read_shards

_REPEATED = ("confirm", "false_alarm", "accept", "silence", "pause", "resume", "reset")
_STANDING = 86400.0
_ON_PLANT = ("anomaly", "limit", "stuck")  # a fault is found by any of these


class Difference(NamedTuple):
    before: Alert | None
    after: Alert | None


@dataclass(frozen=True)
class Comparison:
    counts: tuple[int, int]  # of alerts under the present config and the new one
    changes: dict[str, list[Difference]]  # added, dropped and moved
    verdicts: dict[str, list[Alert]]  # the alerts on record, by what would become of them

    def lines(self) -> list[str]:
        changed = ", ".join(f"{len(found)} {name}" for name, found in self.changes.items())
        lines = ["{} alerts under the present config, {} under the new one".format(*self.counts)]
        lines[0] += f": {changed}."
        for name, title in _TITLES.items():
            if found := self.verdicts[name]:
                lines += ["", f"{title}: {len(found)}", *map(_line, found)]
        for name, differences in self.changes.items():
            lines += ["", f"{name.capitalize()}: {len(differences)}"] if differences else []
            for before, after in differences:
                shift = after.started - before.started if before and after else 0
                when = f" ({format_duration(abs(shift))} {'later' if shift > 0 else 'earlier'})"
                lines += [_line(a) + when * bool(shift) for a in [after or before] if a]
        return lines

    def to_json(self) -> dict[str, Any]:
        changes = {
            name: [{"before": b and b.to_json(), "after": a and a.to_json()} for b, a in found]
            for name, found in self.changes.items()
        }
        judged = {name: [a.to_json() for a in found] for name, found in self.verdicts.items()}
        return {"alerts_before": self.counts[0], "alerts_after": self.counts[1]} | judged | changes


_TITLES = {
    "confirmed_lost": "Confirmed faults that would be LOST",
    "confirmed_kept": "Confirmed faults that would still be found",
    "false_alarms_gone": "False alarms that would go",
    "false_alarms_kept": "False alarms that would stay",
    "not_reproduced": "Judged alerts that neither config raises on this data, so nothing is known",
}


def _line(alert: Alert) -> str:
    return f"  {format_time(alert.started)}  {alert.id}  {alert.kind:<8} {alert.summary}"


def compare(
    present: Config,
    new: Config,
    files: Sequence[Path],
    options: TableSettings,
    progress: Callable[[float], None],
) -> Comparison:
    """On the files, or else on the present config's history. Verdicts come from its database."""
    done, judged = _operators_record(present)
    with tempfile.TemporaryDirectory(prefix="stationwatch-") as name:
        folder = Path(name)
        if not files:
            files, options = [folder / "history.csv"], TableSettings()
            with files[0].open("w", encoding="utf-8", newline="") as file:
                export(present, file, Selection())
        run = partial(_run, files=files, options=options, done=done, judged=judged)
        with other_process() as other:
            second = other.submit(run, new, folder / "new.db")
            before, after = run(present, folder / "present.db", progress=progress), second.result()
    verdicts = _verdicts(done, judged, before, after)
    return Comparison((len(before), len(after)), _differences(before, after), verdicts)


def _operators_record(config: Config) -> tuple[list[Action], dict[str, Alert]]:
    """What operators did, oldest first, and by id the alerts that they judged."""
    done: dict[int, Action] = {}
    judged: dict[str, Alert] = {}
    with suppress(NothingStored), read_shards(config) as shards:
        for _, db in shards:
            entries = actions.find_actions(db)
            own = [e.action for e in entries if e.action.type in _REPEATED and not e.undone]
            done |= {action.id: action for action in own}
            ids = {action.alert for action in own if action.alert}
            judged |= {a.id: a for id in ids for a in alerts.find_alerts(db, id=id)}
    return [done[id] for id in sorted(done)], judged


def _run(
    config: Config,
    scratch: Path,
    files: Sequence[Path],
    options: TableSettings,
    done: Sequence[Action],
    judged: dict[str, Alert],
    progress: Callable[[float], None] = lambda _: None,
) -> list[Alert]:
    """Its alerts as they last stood. Each action is repeated at its time."""
    raised: dict[str, Alert] = {}
    samples = Recordings(files, config, options, progress)
    waiting, times = deque(done), [action.time for action in done]
    with open_scratch(scratch) as db, threadpool_limits(1):
        player = Player(db, config.model_copy(update={"shard": Shard()}))
        player.sink = lambda _, changes: raised.update((alert.id, alert) for alert in changes)
        for passed, part in groupby(samples, lambda pair: bisect_right(times, pair[0])):
            while len(done) - len(waiting) < passed:
                _repeat(player, waiting.popleft(), judged)
            player.play(part)
        player.finish()
    samples.require_readings()
    return sorted(raised.values(), key=lambda alert: (alert.started, alert.id))


def _repeat(player: Player, action: Action, judged: dict[str, Alert]) -> None:
    """A verdict goes to this run's alert on the same trouble, if that is firing."""
    original, alert = judged.get(action.alert or ""), None
    if original:
        alert = next((a for a in player.view.firing() if _same_trouble(a, original)), None)
    if alert or not action.alert:
        with suppress(UserError):  # its station or group may not exist in this run
            player.act(replace(action, alert=alert.id if alert else None), alert)


def _same_trouble(one: Alert, other: Alert) -> bool:
    """Whether they overlap in time, on the same station and, if they name any, a same channel."""
    if (one.station or one.group) != (other.station or other.group):
        return False
    if one.kind != other.kind and not (one.kind in _ON_PLANT and other.kind in _ON_PLANT):
        return False
    channels = [{cause.channel for cause in alert.causes} for alert in (one, other)]
    ends = [alert.time if alert.status == "resolved" else inf for alert in (one, other)]
    # An alert that has stood for days pages no one for a new fault in its channel.
    last_onset, first_page = max(one.onset, other.onset), min(one.started, other.started)
    overlap = last_onset <= min(*ends, first_page + _STANDING)
    return overlap and (bool(channels[0] & channels[1]) or not all(channels))


def _by_station(found: Iterable[Alert]) -> dict[str | None, list[Alert]]:
    grouped = defaultdict(list)
    for alert in found:
        grouped[alert.station].append(alert)
    return grouped


def _differences(before: list[Alert], after: list[Alert]) -> dict[str, list[Difference]]:
    same = {alert.id for alert in before} & {alert.id for alert in after}
    left = _by_station(alert for alert in after if alert.id not in same)
    pairs = []
    for old in (alert for alert in before if alert.id not in same):
        alike = [a for a in left[old.station] if a.kind == old.kind and _same_trouble(a, old)]
        pairs.append(Difference(old, alike[0] if alike else None))
        left[old.station] = [alert for alert in left[old.station] if alert not in alike[:1]]
    added = sorted((a for own in left.values() for a in own), key=lambda alert: alert.started)
    return {
        "added": [Difference(None, alert) for alert in added],
        "dropped": [pair for pair in pairs if pair.after is None],
        "moved": [p for p in pairs if p.before and p.after and p.after.started != p.before.started],
    }


def _verdicts(
    done: Sequence[Action], judged: dict[str, Alert], before: list[Alert], after: list[Alert]
) -> dict[str, list[Alert]]:
    latest = {a.alert: a.type for a in done if a.type in ("confirm", "false_alarm")}
    runs = _by_station(before), _by_station(after)
    found: dict[str, list[Alert]] = {name: [] for name in _TITLES}
    for alert in sorted(judged.values(), key=lambda alert: alert.started):
        if alert.id in latest:
            was, stays = (any(_same_trouble(a, alert) for a in run[alert.station]) for run in runs)
            if latest[alert.id] == "confirm":
                outcome = "confirmed_kept" if stays else "confirmed_lost"
            else:
                outcome = "false_alarms_kept" if stays else "false_alarms_gone"
            found[outcome if was or stays else "not_reproduced"].append(alert)
    return found
