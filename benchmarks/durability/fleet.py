"""A small fleet's traffic, and what `replay` and a daemon's database make of it."""

import csv
import json
import math
import random
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monitor.records import format_time
from monitor.runtime.archive import Archive
from monitor.runtime.restore import restore
from monitor.runtime.settings import load_settings
from monitor.series import Series
from monitor.store.alerts import find_alerts
from monitor.store.shards import read_shards
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon, stationwatch
from tests.support.programs import wait_until

START = 1_700_000_040  # on a step's boundary
STEP, PER_STEP = 60, 3
SETTINGS: dict[str, Any] = {
    "step": "60s",
    "channels": {"pressure": {"max": 9}},
    "model": {
        "warmup": "60 steps",
        "refit": "50 steps",
        "history": "200 steps",
        "window": "4 steps",
        "features": ["mean", "std"],
        "margin": 2,
    },
    "alerts": {"hold": "3 steps", "clear": "3 steps"},
    "groups": {"peers": {"stations": ["p*"], "peers": True}},
}

Traffic = list[tuple[str, dict[str, float]]]


def traffic(stations: int, steps: int, seed: int = 1) -> Traffic:
    """Two in three stations are peers. After the warm-up, each has a fault every 90 steps."""
    noise, messages = random.Random(seed), []
    for instant in range(steps * PER_STEP):
        step = instant // PER_STEP
        for number in range(stations):
            age = (step - 70 - 7 * number) % 90 if step >= 70 else 90
            load = math.sin(2 * step + number)
            payload = {
                "time": START + instant * STEP // PER_STEP,
                "supply": round(70 + 5 * load + noise.gauss(0, 0.3) + 40 * (age < 10), 2),
                "flow": round(20 + 2 * load + noise.gauss(0, 0.1), 2),
                "pressure": round(5 + noise.gauss(0, 0.1) + 6 * (age == 40), 2),
            }
            messages.append((f"plant/{'s' if number % 3 == 2 else 'p'}{number}", payload))
    return messages


class Outcome(NamedTuple):
    scores: dict[str, list[tuple[float, float]]]  # by station: step and score
    alerts: dict[str, tuple[str, str | None]]  # by id: summary, and when it resolved


def replayed(config: Path, messages: Traffic, folder: Path) -> Outcome:
    """Less each station's last step, which a daemon leaves open."""
    capture, scores, alerts = (folder / name for name in ("in.jsonl", "scores.csv", "out.jsonl"))
    with capture.open("w") as file:
        for topic, payload in messages:
            line = {"tst": format_time(payload["time"]), "topic": topic}
            print(json.dumps(line | {"payload": json.dumps(payload)}), file=file)
    stationwatch("replay", capture, "-c", config, "--scores", scores, "--alerts", alerts)
    last = format_time(messages[-1][1]["time"])
    outcome = Outcome(defaultdict(list), {})
    for row in csv.DictReader(scores.read_text().splitlines()):
        if row["time"] != last:
            step = _seconds(row["time"]) // STEP * STEP
            outcome.scores[row["station"]].append((step, float(row["score"])))
    for alert in map(json.loads, alerts.read_text().splitlines()):
        if alert["time"] != last or alert["kind"] == "limit":
            resolved = alert["time"] if alert["status"] == "resolved" else None
            outcome.alerts[alert["id"]] = alert["summary"], resolved
    return outcome


def stored(daemon: Daemon, but: Collection[str] = ()) -> tuple[Outcome, dict[str, bytes]]:
    """Also each station's whole history, counts and spreads included."""
    history, alerts = {}, {}
    with read_shards(load_settings(daemon.config)) as shards:
        for config, db in shards:
            history |= {k: v for k, v in histories(restore(db, config)).items() if k not in but}
            alerts |= {
                a.id: (a.summary, None if a.status == "firing" else format_time(a.time))
                for a in find_alerts(db)
                if a.kind not in ("silent", "monitor") and a.station not in but
            }
    scores = {
        name: [
            pair for pair in zip(s.start.tolist(), s.score.tolist(), strict=True) if pair[1] >= 0
        ]
        for name, s in history.items()
    }
    return Outcome(scores, alerts), {name: s.table.tobytes() for name, s in history.items()}


def histories(archive: Archive) -> dict[str, Series]:
    found = {name: archive.between(name) for name in archive.view.names()}
    for series in found.values():
        series.threshold[:] = series.threshold.astype("float32")  # as it is once on disk
        series.expected[:] = np.isnan(series.expected)  # which are rounded once a block is full
    return found


def pass_marker(daemon: Daemon, broker: Mosquitto) -> None:
    """Until the daemon has read all that was published."""
    seen = partial(daemon.metric, "messages_rejected_total", reason="no_reading")
    before = seen()
    broker.publish("plant/marker", {})
    wait_until(lambda: seen() > before, 600)


def settle(daemon: Daemon, broker: Mosquitto) -> None:
    """Until all that was published is scored and delivered, however much of it comes twice."""
    pass_marker(daemon, broker)
    pass_marker(daemon, broker)  # only a later batch shows that the one before is committed
    wait_until(lambda: daemon.metric("steps_waiting") == 0, 600)
    pass_marker(daemon, broker)
    wait_until(lambda: not daemon.metric("notifications_waiting"), 120)


def assert_all_kept(daemon: Daemon, messages: Traffic) -> None:
    """By `export`: every step is there, with the mean of its readings."""
    sent = defaultdict(list)
    for topic, payload in messages:
        start = format_time(payload["time"] // STEP * STEP)
        sent[topic.removeprefix("plant/"), start].append(payload["supply"])
    rows = [row for row in daemon.export() if row["supply"]]
    kept = {(row["station"], row["time"]): float(row["supply"]) for row in rows}
    assert kept.keys() == sent.keys(), f"{len(kept.keys() ^ sent.keys())} steps differ"
    for key, values in sent.items():
        assert math.isclose(kept[key], sum(values) / len(values)), key


def assert_delivered(outcome: Outcome, received: list[dict[str, Any]]) -> int:
    """Each alert came under its one id, and never after its resolve. Returns the repeats."""
    told = defaultdict(list)
    for alert in received:
        if alert["labels"]["kind"] not in ("silent", "monitor"):
            told[alert["fingerprint"]].append(alert["status"])
    assert told.keys() == outcome.alerts.keys(), told.keys() ^ outcome.alerts.keys()
    repeats = 0
    for id, (_, resolved) in outcome.alerts.items():
        assert (told[id][0], told[id][-1]) == ("firing", "resolved" if resolved else "firing"), id
        repeats += len(told[id]) - len(set(told[id]))
    return repeats


def _seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
