"""The mixed trial's clocks, backlogs and downtime, on the engine alone and so repeatable."""

import json
import random
import re

import pytest

from benchmarks.durability.gateways import CLOCKS, STEP, Station
from benchmarks.durability.mixed import SETTINGS
from monitor.decode.decoder import Decoder
from monitor.records import Message
from tests.support.plant import START, Plant

READINGS, CALM = 2000, 200  # the latter at each end


@pytest.mark.parametrize("seed", range(4))
def test_every_breach_pages_once_and_healthy_means_scored(seed):
    plant, chance = Plant(**SETTINGS), random.Random(seed)
    engine, decoder = plant.player.archive.engine, Decoder(plant.view.config)
    station, queued, looks, healthy = Station("s", random.Random(seed), 0), [], [], 0
    back = killed = 0.0
    for number in range(READINGS):
        now = START + (number + 0.5) * STEP
        if CALM < number < READINGS - CALM:
            if chance.random() < 0.007:
                station.offline_until = now + chance.uniform(2, 15)
            if chance.random() < 0.01:
                station.clock, station.clock_set = chance.choice([*CLOCKS]), now
            if now > killed:
                back = now + chance.uniform(1.5, 4)
                killed = back + chance.choice([0.5, 1, 6])
        station.read(now)
        if now >= station.offline_until:
            queued += station.stored[-1:] + station.stored[:-1]
            station.stored = []
        if now < back or not queued:
            looks = []
        if now < back:
            continue
        for reading in queued:
            for sample in decoder.decode(Message("plant/s", json.dumps(reading).encode(), now)):
                engine.ingest(sample, now)
        queued = []
        engine.tick(now, STEP)
        plant.player.settle()
        looks.append((plant.condition("s"), len(plant.scores)))
        if len(looks) > 12 and looks[-1][0] == looks[-13][0] == "healthy":
            healthy += 1
            assert looks[-1][1] > looks[-13][1]
    fired = plant.fired("limit")
    told = {int(number) for alert in fired for number in re.findall(r"\d+", alert.summary)}
    assert healthy > 50 and told >= {breach.value for breach in station.breaches}
    assert len({alert.id for alert in fired}) == len(fired)
