"""The daemon's keeper without the daemon: fits are done on the spot."""

from contextlib import contextmanager

from benchmarks.durability import fleet
from monitor.config.root import Config
from monitor.daemon.keeper import Keeper
from monitor.engine.fitting import try_fit
from monitor.engine.state import Action
from monitor.records import Sample
from monitor.runtime import archive
from monitor.store.database import open_for_writing


def configured(folder, **settings):
    return Config.model_validate(fleet.SETTINGS | settings | {"state_dir": folder})


@contextmanager
def keeping(config):
    """Leaving is a crash: no checkpoint is taken."""
    with open_for_writing(config.state_dir) as db:
        keeper = Keeper(db, config)
        commit(keeper)
        yield keeper


def samples(stations, first, end):
    """Of the steps in [first, end)."""
    return [
        Sample(topic[6:], float(payload.pop("time")), tuple(payload), tuple(payload.values()))
        for topic, payload in fleet.traffic(stations, end)[first * stations * fleet.PER_STEP :]
    ]


def commit(keeper, checkpoint=False):
    keeper.wants_checkpoint |= checkpoint
    return keeper.commit(lambda _: ["hook"])


def turn(keeper, batch):
    now, requests = batch[-1].time, keeper.engine.schedule.requests
    keeper.turn(batch, now, 0)
    while requests:
        request = requests.pop(next(iter(requests)))
        result = try_fit(request, archive.for_fit(keeper.db, keeper.engine, request))
        keeper.fitted(request.key, result if isinstance(result, str) else result.pack())
        keeper.turn([], now, 0)


def feed(keeper, batch, checkpoint=False):
    turn(keeper, batch)
    return commit(keeper, checkpoint)


def act(keeper, type, **details):
    return keeper.act(Action(type, "ann", keeper.engine.fleet.now, **details))
