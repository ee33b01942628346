"""What a user might write: `python -m benchmarks.speed.rivals bare|sklearn PORT MESSAGES`.

Prints a line once it is subscribed, and another when it has had all the messages.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion


def _lof_per_step() -> Callable[[str, dict[str, float]], None]:
    """One fitted model stands for every station's, and nothing is stored or refitted."""
    import numpy as np
    from sklearn.neighbors import LocalOutlierFactor

    model = LocalOutlierFactor(15, novelty=True).fit(np.random.default_rng(0).normal(size=(800, 6)))
    steps: dict[str, list[list[float]]] = defaultdict(list)

    def take(topic: str, payload: dict[str, float]) -> None:
        steps[topic].append([value for key, value in payload.items() if key != "time"])
        if len(steps[topic]) == 10:
            rows = np.array(steps.pop(topic))
            model.score_samples([np.r_[rows.mean(axis=0), rows.std(axis=0)]])

    return take


def main(kind: str, port: str, messages: str) -> None:
    take, left = _lof_per_step() if kind == "sklearn" else None, int(messages)

    def on_message(_client: Client, _data: Any, message: MQTTMessage) -> None:
        nonlocal left
        payload = json.loads(message.payload)
        if take:
            take(message.topic, payload)
        if not (left := left - 1):
            print("done", flush=True)

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.on_subscribe = lambda *_: print("ready", flush=True)
    client.connect("127.0.0.1", int(port))
    client.subscribe("plant/+", 1)
    client.loop_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
