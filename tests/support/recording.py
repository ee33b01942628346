"""The daemon's recorder without the daemon: fits are done on the spot."""

from contextlib import closing, contextmanager

from benchmarks.durability import fleet
from monitor.config.root import Config
from monitor.model.fitting import try_fit
from monitor.records import Action, Sample
from monitor.runtime.recorder import Recorder
from monitor.store import cluster
from monitor.store.database import SqliteFile
from monitor.store.postgres import LeasedShard, Server


def database_for(folder):
    """The fixture `either_database` replaces this."""


def configured(folder, **settings):
    database = {"database": url} if (url := database_for(folder)) else {}
    return Config.model_validate(fleet.SETTINGS | database | settings | {"state_dir": folder})


@contextmanager
def stored(config, shard=0):
    """The shard's `Store`, and its config."""
    if config.database is None:
        yield SqliteFile(config.state_dir), config
        return
    with closing(Server(config.database.get_secret_value())) as server:
        with server.borrowed() as link:
            cluster.create(link, config.layout, None)
            roster = cluster.roster(link)
            epoch = cluster.claim(link, "test", roster.generation, shard)
        store = LeasedShard(server, roster.leases[shard].schema, epoch)
        yield store, config.as_shard(roster.layout, shard)


@contextmanager
def recording(config, shard=0):
    """Leaving is a crash: no checkpoint is taken."""
    with stored(config, shard) as (store, config), store.writing() as db:
        recorder = Recorder(db, config)
        commit(recorder)
        yield recorder


def samples(stations, first, end):
    """Of the steps in [first, end)."""
    return [
        Sample(topic[6:], float(payload.pop("time")), tuple(payload), tuple(payload.values()))
        for topic, payload in fleet.traffic(stations, end)[first * stations * fleet.PER_STEP :]
    ]


def commit(recorder, checkpoint=False):
    recorder.wants_checkpoint |= checkpoint
    return recorder.commit(lambda _: ["hook"])


def turn(recorder, batch):
    now = max(batch[-1].time, recorder.archive.engine.state.now)
    recorder.turn(batch, now, 0)
    fit_all(recorder, now)


def fit_all(recorder, now):
    while (fit := recorder.next_fit()) or recorder.archive.engine.queues.any_ready:
        if fit:
            result = try_fit(*fit)
            recorder.fitted(fit[0].key, result if isinstance(result, str) else result.pack())
        recorder.turn([], now, 0)


def feed(recorder, batch, checkpoint=False):
    turn(recorder, batch)
    return commit(recorder, checkpoint)


def act(recorder, type, **details):
    action = recorder.act(Action(type, details.pop("by", "ann"), recorder.view.now, **details))
    commit(recorder)
    return action
