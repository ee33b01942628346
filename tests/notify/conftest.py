from dataclasses import replace

import pytest

from monitor.config.receivers import Receiver
from monitor.notify import worker
from monitor.notify.dispatcher import Dispatcher
from monitor.records import Alert, Cause
from monitor.store.database import FILE_NAME
from monitor.store.outbox import Outbox, enqueue, enqueue_report
from tests.support.programs import wait_until
from tests.support.recording import configured, stored


class Rig:
    """Stands in for the daemon: a database, the alerts now firing, and a dispatcher."""

    def __init__(self, store, db, path):
        self.db, self.outbox, self.path = db, Outbox(store), path
        self.firing = {}
        self.quiet = False
        self.healthy = True
        self.dispatcher = None

    def configure(self, *receivers, heartbeat=None, start=True):
        if self.dispatcher:
            self.dispatcher.stop()
        self.dispatcher = Dispatcher(
            [Receiver(**settings) for settings in receivers],
            heartbeat,
            self.outbox,
            "https://watch.example/",
            lambda id, for_people: None if self.quiet and for_people else self.firing.get(id),
            lambda: self.healthy,
        )
        if start:
            self.dispatcher.start()

    @staticmethod
    def alert(station="L1", **changes):
        started = 1_700_000_000.0
        causes = (Cause("pressure", 1.25, 4.5),)
        alert = Alert(f"id-{station}", "firing", "limit", "critical", started, started, "Too low")
        return replace(alert, **{"station": station, "causes": causes, **changes})

    @staticmethod
    def resolved(alert, **changes):
        usual = {"status": "resolved", "time": alert.time + 7200, "resolution": "recovered"}
        return replace(alert, **usual | changes)

    @staticmethod
    def fired_again(alert):
        return replace(alert, time=alert.time + 7300)

    def send_report(self, report):
        with self.db.transaction():
            enqueue_report(self.db, self.status().name, report)
        self.dispatcher.wake()

    def send(self, *alerts):
        with self.db.transaction():
            for alert in alerts:
                enqueue(self.db, self.dispatcher.route(alert), alert)
        # Resolved alerts stay in `firing`, as a stale snapshot must do no harm.
        self.firing |= {alert.id: alert for alert in alerts if alert.status == "firing"}
        self.dispatcher.wake()

    def status(self, name=None):
        return next(row for row in self.dispatcher.status() if name in (None, row.name))

    def until(self, condition, name=None):
        wait_until(lambda: condition(self.status(name)), what=self.dispatcher.status)
        return self.status(name)

    def drain(self, name=None):
        return self.until(lambda status: status.waiting == 0, name)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(worker, "LAST_RETRY_SECONDS", 0.1)
    with stored(configured(tmp_path)) as (store, _), store.writing() as db:
        yield (rig := Rig(store, db, tmp_path / FILE_NAME))
        if rig.dispatcher:
            rig.dispatcher.stop()
