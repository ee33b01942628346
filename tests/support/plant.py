"""The engine on a timeline, with no sleeping: feed it readings, act on it, read its alerts."""

import json
import math
import random
import tempfile
from contextlib import ExitStack
from pathlib import Path

from monitor.config.load import parse_config
from monitor.records import Action, Sample
from monitor.replay.player import Player
from monitor.store.database import open_scratch

START = 1_767_225_600.0  # 2026-01-01T00:00:00Z
MINUTE, HOUR, DAY = 60, 3600, 86400
QUICK = {"step": "1m", "model": {"warmup": "300 steps", "refit": "200 steps"}}
OPENED = ExitStack()  # closed after each test


def configured(**settings):
    return parse_config(json.dumps(settings))


def sample(station, seconds, **readings):
    values = tuple(map(float, readings.values()))
    return Sample(station, START + seconds, tuple(readings), values)


def pump(first, end, station="p", seed=0, **offsets):
    """A reading a minute. Flow and pressure follow the load; the temperature is on its own."""
    for minute in range(first, end):
        noise = random.Random(f"{station} {seed} {minute}")
        load = 50 + 10 * math.sin(minute / 7)
        readings = {"flow": load, "pressure": load / 2, "temp": 60}
        yield sample(
            station,
            minute * MINUTE,
            **{n: v + noise.gauss(0, 0.3) + offsets.get(n, 0) for n, v in readings.items()},
        )


def together(*streams):
    return sorted((each for stream in streams for each in stream), key=lambda each: each.time)


class Plant:
    def __init__(self, config=None, fit_first=None, **settings):
        self.scores, self.alerts = [], []
        folder = Path(OPENED.enter_context(tempfile.TemporaryDirectory()))
        db = OPENED.enter_context(open_scratch(folder / "plant.db"))
        self.player = Player(db, config or configured(**settings), fit_first)
        self.view, self.player.sink = self.player.view, self._sink
        self._actions = 0

    def _sink(self, scores, alerts):
        self.scores += scores
        self.alerts += alerts

    def feed(self, *streams):
        for stream in streams:
            self.player.play((each.time, each) for each in stream)
        return self

    def deliver(self, *pairs):
        """Samples with their arrival, in seconds from the start, where that is not their time."""
        for each in pairs:
            self.player.play((START + arrival, sample) for arrival, sample in each)
        return self

    def wait_until(self, seconds):
        self.player.pass_time(START + seconds)
        self.player.settle()
        return self

    def finish(self):
        self.player.finish()
        return self

    def act(self, type, alert=None, **fields):
        self._actions += 1
        if alert:
            fields |= {"alert": alert.id, "station": alert.station}
        return self.player.act(Action(type, "test", self.view.now, self._actions, **fields), alert)

    def undo(self, action):
        self.player.undo(action)
        return self

    def condition(self, station="p"):
        return self.view.station(station).condition(self.view.now)

    def fired(self, kind=None, station=None):
        return [
            alert
            for alert in self.alerts
            if alert.status == "firing" and kind in (None, alert.kind)
            if station in (None, alert.station)
        ]

    def resolutions(self):
        return [alert.resolution for alert in self.alerts if alert.status == "resolved"]

    def history(self, station, channel):
        """Seconds from the start to the step's mean, for steps in which it had a reading."""
        series = self.player.archive.between(station).with_channels((channel,))
        read = series[series.count[:, 0] > 0]
        return dict(zip((read.start - START).tolist(), read.mean[:, 0].tolist(), strict=True))
