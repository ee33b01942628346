"""Substations with a known cooling, on the engine's timeline, and their work list."""

import math
from contextlib import nullcontext
from dataclasses import replace

from monitor.diagnosis.faults import likely_faults
from monitor.engine.actions import WORK
from monitor.records import Alert, Cause, Deviation, Finding
from monitor.store import actions, alerts
from monitor.survey.surveyor import Surveyor
from monitor.worklist.entry import ranked
from tests.support.plant import DAY, HOUR, START, Plant, sample, together


def substation(name, first, end, kw=100, warm=0, drop=(), cold_supply=0):
    """Hourly readings over days [first, end). A sound one cools by 35 K, on odd days 40."""
    for hour in range(round(first * 24), round(end * 24)):
        supply, back = 75 + 5 * (hour // 24 % 2) - cold_supply, 40 + warm
        power = kw * (1 + 0.2 * math.sin(hour / 24 * 2 * math.pi))
        readings = {"primary_supply_temp": supply, "primary_return_temp": back}
        readings |= {"heat_power": power, "flow": power / 1.163 / (supply - back)}
        yield sample(name, hour * HOUR, **{n: v for n, v in readings.items() if n not in drop})


def peers(first, end, **options):
    return together(
        *(substation(f"ok{n}", first, end, warm=n % 3 - 1, **options) for n in range(9))
    )


class Fleet(Plant):
    """No model is ever fitted: a test puts the alerts on record itself."""

    def __init__(self, **settings):
        super().__init__(**{"step": "1h", "model": {"warmup": "999d"}} | settings)
        self.db = self.player.archive.db

    def run(self, *streams):
        return self.feed(together(*streams))

    def raised(self, station, day, channel, shift, until=None, rule="anomaly", size=2):
        """An alert on a channel that is off by `shift`, with its likely faults."""
        time, causes = START + day * DAY, (Cause(channel, 40 + shift, 40),)
        evidence = (Deviation(channel, "value", 40 + shift, 40, 2 * shift),)
        finding = Finding(rule, time - HOUR, causes, size, evidence=evidence)
        alert = Alert(
            f"{station}-{day}-{channel}", "firing", "anomaly", "warning", time, time,
            f"{station}: {channel} is off", station, causes=causes, finding=finding,
            faults=likely_faults(finding, self.view.config),
        )  # fmt: skip
        alerts.record(self.db, alert)
        if until:
            self.resolved(alert, until)
        return alert

    def resolved(self, alert, day):
        alerts.record(self.db, replace(alert, status="resolved", time=START + day * DAY))

    def act(self, type, alert=None, **fields):
        job = self._surveyor().record(fields["station"], self.view.now) if type in WORK else None
        action = super().act(type, alert, **fields)
        actions.add(self.db, action, job)
        return action

    def entries(self):
        found = [e for _, e in self._surveyor().entries(self.view.names(), self.view.now) if e]
        return {entry.station: entry for entry in ranked(found)}

    def _surveyor(self):
        archive = self.player.archive
        return Surveyor(
            self.view,
            lambda: nullcontext(self.db),
            lambda names: {name: archive.unstored(name, unclosed=True) for name in names},
        )
