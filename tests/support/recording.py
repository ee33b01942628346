"""The daemon's recorder without the daemon: fits are done on the spot."""

from contextlib import contextmanager

from benchmarks.durability import fleet
from monitor.config.root import Config
from monitor.model.fitting import try_fit
from monitor.records import Action, Sample
from monitor.runtime.recorder import Recorder
from monitor.store.database import open_for_writing


def configured(folder, **settings):
    return Config.model_validate(fleet.SETTINGS | settings | {"state_dir": folder})


@contextmanager
def recording(config):
    """Leaving is a crash: no checkpoint is taken."""
    with open_for_writing(config.state_dir) as db:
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
    now = max(batch[-1].time, recorder.view.now)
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
