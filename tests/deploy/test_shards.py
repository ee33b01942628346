"""Shard processes on one Mosquitto, beside one daemon that watches everything."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from monitor.config.load import load_config
from simulators.publisher import messages
from tests.deploy import fleet
from tests.support.daemon import Daemon, stationwatch
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer


def changes(hook):
    """A kill may repeat a delivery."""
    return {
        (a["fingerprint"], a["status"], a["startsAt"], a["endsAt"], a["annotations"]["summary"])
        for a in hook.alerts()
    }


def start(daemons):
    with ThreadPoolExecutor() as pool:
        list(pool.map(Daemon.start, daemons))


def test_shards_raise_the_alerts_of_one_across_a_kill_and_a_reshard(tmp_path, mosquitto):
    stack = ExitStack()
    whole, sharded = stack.enter_context(WebhookServer()), stack.enter_context(WebhookServer())

    def daemon(name, hook, **settings):
        settings = fleet.SETTINGS | {"inputs": fleet.inputs("+")} | settings
        return stack.push(Daemon(tmp_path / name, mosquitto.url, hook.url, **settings))

    def publish(first, end):
        mosquitto.publish_all(
            message
            for sample in fleet.samples(first, end)
            for message in messages(sample, fleet.district(sample.station) + "/{station}")
        )

    def catch_up(daemons):
        """A rejected message marks the end of each queue."""
        before = [d.metric("messages_rejected_total") for d in daemons]
        mosquitto.publish("weather/airport", "end")
        for d, count in zip(daemons, before, strict=True):
            wait_until(lambda d=d, count=count: d.metric("messages_rejected_total") > count, 120)
            d.wait_for_messages(0, 120)
            wait_until(lambda d=d: d.metric("notifications_waiting") == 0)

    def settle(daemons):
        catch_up(daemons)
        wait_until(
            lambda: changes(sharded) == changes(whole),
            what=lambda: changes(sharded) ^ changes(whole),
        )

    with stack:
        one = daemon("one", whole)
        old = [daemon(f"old{n}", sharded, shard={"index": n, "count": 3}) for n in range(3)]
        start([one, *old])
        publish(0, 2.4)
        catch_up([one, *old])
        assert sorted(shard.metric("stations") for shard in old) == [3, 3, 4]
        publish(2.4, 2.6)
        old[1].kill()
        publish(2.6, 3)
        old[1].start()
        settle([one, *old])
        firing = {a["labels"]["station"] for a in sharded.alerts("firing", kind="anomaly")}
        assert firing >= {"S01", "S04", "S07"}

        new = [
            daemon("new0", sharded, inputs=fleet.inputs("north", "south", "weather")),
            daemon(
                "new1",
                sharded,
                inputs=fleet.inputs("west", "weather"),
                shard={"context_only": ["airport"]},
            ),
        ]
        configs = [shard.config for shard in new]
        stationwatch("reshard", *configs, "--subscribe")
        publish(3, 3.1)  # reaches both layouts
        catch_up(old)
        assert [shard.stop() for shard in old] == [0, 0, 0]
        publish(3.1, 3.3)  # reaches neither yet
        capture = tmp_path / "capture.jsonl"
        with capture.open("w") as file:
            for name in [f"S0{n}" for n in range(1, 10)]:
                topic = f"{fleet.district(name)}/{name}"
                print(
                    json.dumps({"tst": "2026-01-01T00:00:00Z", "topic": topic, "payload": "1"}),
                    file=file,
                )
        sources = [f"--from={shard.state_dir}" for shard in old]
        stationwatch("reshard", *configs, *sources, "--capture", capture)
        start(new)
        publish(3.3, 4.5)
        settle([one, *new])

        assert {a["labels"]["station"] for a in sharded.alerts("resolved")} >= {"S01", "S04", "S07"}
        assert {a["labels"]["station"] for a in sharded.alerts("firing")} >= {"S02", "S05", "S08"}
        assert fleet.exported(map(load_config, configs)) == fleet.exported(
            [load_config(one.config)]
        )
