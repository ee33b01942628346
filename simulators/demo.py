"""The demo's fleet, its faults, and a receiver that prints alerts beside them."""

import heapq
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

from monitor.records import Sample
from simulators.fleet import simulate
from simulators.publisher import messages, paced
from simulators.scenario import DAY, HOUR, Event, Fault, Scenario

PAST_DAYS = 24  # the warm-up, and ten days in which the first faults appear
PLAYED_HOURS = 4  # the last of them, which are played fast instead of being sent at once
_STORY_DAYS = 60  # for which new faults go on appearing
_PLACES = (
    "Gingerbread House", "Toad Hall", "Emerald City Baths", "Lilliput School", "Camelot Library",
    "Wonderland Tearooms", "Atlantis Aquarium", "Neverland Nursery", "El Dorado Market",
    "Sleepy Hollow Hotel", "Treasure Island Bank", "Sherwood Sports Hall",
    "Mill Pond Pump", "Wishing Well Pump", "Moat Pump",
)  # fmt: skip
_HEATING_FAULTS = (
    "leak", "frozen_sensor", "hunting_controller", "closed_valve", "pump_failure",
    "clogged_strainer", "stuck_valve",
)  # fmt: skip
_PUMP_FAULTS = ("dry_running", "clogged_pipe", "never_starts", "left_on")
_FAULT_DAYS = 2
_BATCH = 200


def _substations(live: float) -> Scenario:
    """One that was always poor, the largest and the smallest fouled, then a new fault each day."""
    plain = Scenario(stations=12, days=36_500)
    smallest, *others, largest = sorted(plain.names, key=plain.rated_loads.__getitem__)
    faults = [
        Fault(others.pop(len(others) // 2), "open_bypass", plain.start, strength=2.5, ramp=0),
        Fault(largest, "fouled_exchanger", live - 5 * DAY, strength=1.5),
        Fault(smallest, "fouled_exchanger", live - 4 * DAY, strength=1.5),
        *_in_turn(others, _HEATING_FAULTS, live + HOUR / 2 - 3 * DAY, every_days=1),
    ]
    front = Event("cold_front", live + 2.5 * DAY, live + 4.5 * DAY)
    return replace(plain, faults=tuple(faults), events=(front,))


def _pumps(live: float) -> Scenario:
    """One that wears for weeks, and two that take turns to fail."""
    plain = Scenario(stations=3, days=36_500, interval=300, plant="pumps")
    worn, *others = plain.names
    faults = [
        Fault(worn, "wear", plain.start + 14 * DAY, strength=2, ramp=30 * DAY),
        *_in_turn(others, _PUMP_FAULTS, live - 4.5 * DAY, every_days=3),
    ]
    return replace(plain, faults=tuple(faults))


def _in_turn(
    stations: Iterable[str], kinds: Iterable[str], first: float, every_days: int
) -> Iterator[Fault]:
    days = range(0, _STORY_DAYS, every_days)
    for day, station, kind in zip(days, cycle(stations), cycle(kinds)):
        yield Fault(station, kind, first + day * DAY, first + (day + _FAULT_DAYS) * DAY)


class Story:
    """Always the same winter, moved by whole days so that `PAST_DAYS` of it lie before `now`."""

    def __init__(self, now: float) -> None:
        self.shift = (now - PAST_DAYS * DAY - Scenario().start) // DAY * DAY
        self.burst_until = now - PLAYED_HOURS * HOUR
        live = self.burst_until - self.shift
        self.scenarios = _substations(live), _pumps(live)

    def station_table(self) -> str:
        names = [name for scenario in self.scenarios for name in scenario.names]
        loads = {name: f"{load:g}" for name, load in self.scenarios[0].rated_loads.items()}
        return "station,name,address,rated_load\n" + "".join(
            f"{station},{place},{number} Example Street,{loads.get(station, '')}\n"
            for number, (place, station) in enumerate(zip(_PLACES, names, strict=True), 1)
        )

    def messages(
        self, speed: float, sleep: Callable[[float], object]
    ) -> Iterator[tuple[str, bytes]]:
        samples = heapq.merge(*map(simulate, self.scenarios), key=lambda sample: sample.time)
        moved = (sample.replace(time=sample.time + self.shift) for sample in samples)
        batch = []
        for sample in self._narrated(paced(moved, speed, self.burst_until, sleep=sleep)):
            topic, payload = next(messages(sample, "plant/{station}"))
            batch.append(payload)
            # One by one, the embedded broker would take twenty seconds over the history.
            if len(batch) == _BATCH or sample.time > self.burst_until:
                yield topic, b"[" + b",".join(batch) + b"]"
                batch = []

    def _narrated(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Prints the ground truth as the samples pass it."""
        spells = [(f, f"{f.station}: {f.kind}") for s in self.scenarios for f in s.faults]
        news = [(f.start, "injected", text) for f, text in spells]
        news += [(f.end, "repaired", text) for f, text in spells]
        news += [
            (e.start, "weather", f"{e.kind}, no station's fault")
            for s in self.scenarios
            for e in s.events
        ]
        news.sort(reverse=True)
        for sample in samples:
            while news and news[-1][0] + self.shift <= sample.time:
                time, what, text = news.pop()
                _say(datetime.fromtimestamp(time + self.shift, UTC), what, text.replace("_", " "))
            yield sample


def _say(moment: datetime, what: str, text: str) -> None:
    print(f"{moment:%b %d %H:%M}  {what:<8}  {text}\n", end="", flush=True)


class _Printer(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        for alert in json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]:
            text = f"{alert['annotations']['summary']} [{alert['labels']['kind']}]"
            if alert["status"] == "firing":
                link = f"\n{'':24}{alert['generatorURL']}"
                _say(datetime.fromisoformat(alert["startsAt"]), "FIRING", text + link)
            else:
                _say(datetime.fromisoformat(alert["endsAt"]), "resolved", text)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def printing_receiver(port: int = 0) -> Iterator[str]:
    """Yields its URL, for a `webhook` receiver."""
    with ThreadingHTTPServer(("127.0.0.1", port), _Printer) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
