from concurrent.futures import ThreadPoolExecutor

from benchmarks.durability import fleet
from monitor.model.model import Model
from monitor.store import checkpoints
from monitor.store.database import open_for_reading
from tests.support.programs import wait_until


def test_reloads_under_load_and_during_fits_change_nothing(daemon, mosquitto, webhook, tmp_path):
    messages = fleet.traffic(5, 130)
    with ThreadPoolExecutor(1) as pool:
        for first in range(0, len(messages), 400):
            publishing = pool.submit(mosquitto.publish_all, messages[first : first + 400])
            daemon.reload()
            publishing.result()
    fleet.settle(daemon, mosquitto)
    outcome = fleet.stored(daemon)[0]
    assert outcome == fleet.replayed(daemon.config, messages, tmp_path)
    assert fleet.assert_delivered(outcome, webhook.alerts()) == 0


def test_new_features_step_and_inputs_take_effect(daemon, mosquitto):
    messages = fleet.traffic(1, 70)

    def send(first, end):
        mosquitto.publish_all(messages[3 * first : 3 * end])
        daemon.wait_for_messages(3 * end)

    def features():
        with open_for_reading(daemon.state_dir) as db:
            models = [Model.unpack(data) for *_, data in checkpoints.models(db)]
        return {feature for model in models for feature in model.layout.features}

    send(0, 63)
    daemon.reload(model=fleet.SETTINGS["model"] | {"features": ["mean", "slope"]})
    send(63, 66)
    wait_until(lambda: "slope" in features())  # meanwhile the old model scores
    assert daemon.metric("steps_scored_total") == 5

    daemon.reload(step="20s")
    send(66, 70)
    assert daemon.metric("steps_scored_total") == 6 + 11
    assert daemon.metric("readings_rejected_total") == 0
    assert len(daemon.export()) == 66 + 12

    daemon.reload(inputs=[{"topic": "site/{station}"}])
    wait_until(lambda: daemon.metric("broker_connected"))
    mosquitto.publish_all([("plant/old", {"x": 1}), ("site/new", {"x": 1})])
    wait_until(lambda: daemon.metric("reading", station="new"))
    assert daemon.metric("stations") == 2 and daemon.metric("messages_rejected_total") == 0


def test_a_bad_config_keeps_the_old_one(daemon, mosquitto, webhook):
    daemon.reload(step="soon")
    assert "step: write a duration" in daemon.log
    daemon.reload(step="60s", mqtt={"client_id": "other"})
    assert "mqtt can change only with a restart" in daemon.log
    assert daemon.metric("config_reload_successful") == 0
    mosquitto.publish("plant/a/pressure", "10")
    assert webhook.wait_for("firing", kind="limit")
