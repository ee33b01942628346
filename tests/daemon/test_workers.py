from benchmarks.durability import fleet, rigged
from monitor.config.detection import Detection
from monitor.config.load import parse_config
from monitor.daemon import workers
from monitor.model.fitting import FitRequest
from tests.support.daemon import Daemon
from tests.support.programs import wait_until


def test_a_fit_that_always_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(workers, "_HUNG_SECONDS", 0.001)
    with workers.Pool() as processes:
        pool = workers.Workers(processes)
        pool.submit(FitRequest("key", (), Detection(), "UTC", 1, None), [])
        assert wait_until(pool.collect, 60) == {"key": "its worker died or hung 3 times"}
        assert processes.restarts == 3 and not len(pool)


def test_a_worker_gets_a_groups_settings_whole_and_no_secret():
    config = parse_config("http: {token: hunter2}\ngroups: {g: {stations: a, peers: true}}")
    pool = workers.Workers(workers.Pool())
    for station in "ab":
        pool.submit(FitRequest(station, (), config.settings_for(station), "UTC", 1, None), [])
    peer, alone = (pool.pool.jobs.get()[0][0].settings for _ in "ab")
    assert peer == config.groups["g"] and type(alone) is Detection


def test_too_many_waiting_steps_hold_messages_back(tmp_path, mosquitto):
    steps, model = 2000, {"warmup": "50s", "refit": "9d"}
    readings = [{"time": fleet.START + n, "x": n % 7} for n in range(steps)]
    messages = [("plant/a", readings[n : n + 10]) for n in range(0, steps, 10)]
    daemon = Daemon(tmp_path, mosquitto.url, step="1s", model=model)
    daemon.command = rigged.command(tmp_path / "clock", waiting=100)
    with daemon:
        mosquitto.publish_all(messages[:6])
        (worker,) = wait_until(daemon.workers, 60)
        worker.suspend()
        try:
            mosquitto.publish_all(messages[6:])
            wait_until(lambda: daemon.metric("backpressure"), 120)
            assert daemon.metric("messages_total") < len(messages)
        finally:
            worker.resume()
        daemon.wait_for_messages(len(messages), 120)
        assert daemon.metric("steps_total") == steps - 1
