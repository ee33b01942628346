"""The demo's fleet, its faults, and a receiver that prints alerts beside them."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

from monitor.records import Sample
from simulators import heating
from simulators.publisher import messages, paced
from simulators.scenario import DAY, HOUR, Event, Fault, Scenario

BURST_DAYS = 16  # sent at once: the warm-up, and two healthy days to look back on
PAST_DAYS = 60
_PLACES = (
    "Gingerbread House", "Toad Hall", "Emerald City Baths", "Lilliput School", "Camelot Library",
    "Wonderland Tearooms", "Atlantis Aquarium", "Neverland Nursery", "El Dorado Market",
    "Sleepy Hollow Hotel",
)  # fmt: skip
_KINDS = (
    "pump_failure", "leak", "frozen_sensor", "clogged_strainer", "hunting_controller",
    "stuck_valve", "fouled_exchanger",
)  # fmt: skip
_FAULT_DAYS = 3
_BATCH = 200


class Story:
    """Always the same winter, moved by whole days to start `PAST_DAYS` before `now`."""

    def __init__(self, now: float) -> None:
        plain = Scenario(days=36_500)
        first = plain.start + BURST_DAYS * DAY
        self.shift = (now // DAY - PAST_DAYS) * DAY - plain.start
        self.burst_until = first + self.shift + 2 * HOUR
        faults = []
        for n, kind in zip(range(PAST_DAYS - BURST_DAYS - _FAULT_DAYS), cycle(_KINDS)):
            station, start = plain.names[(2 + 3 * n) % plain.stations], first + n * DAY
            faults.append(Fault(station, kind, start, start + _FAULT_DAYS * DAY))
        front = Event("cold_front", first + 8.5 * DAY, first + 10.5 * DAY)
        self.scenario = replace(plain, faults=tuple(faults), events=(front,))

    def station_table(self) -> str:
        loads = self.scenario.rated_loads.items()
        return "station,name,address,rated_load\n" + "".join(
            f"{station},{place},{number} Example Street,{load:g}\n"
            for number, (place, (station, load)) in enumerate(zip(_PLACES, loads, strict=True), 1)
        )

    def messages(
        self, speed: float, sleep: Callable[[float], object]
    ) -> Iterator[tuple[str, bytes]]:
        moved = (s._replace(time=s.time + self.shift) for s in heating.simulate(self.scenario))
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
        spells = [(f, f"{f.station}: {f.kind}") for f in self.scenario.faults]
        news = [(f.start, "injected", text) for f, text in spells]
        news += [(f.end, "repaired", text) for f, text in spells]
        news += [
            (e.start, "weather", f"{e.kind}, no station's fault") for e in self.scenario.events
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
def printing_receiver() -> Iterator[str]:
    """Yields its URL, for a `webhook` receiver."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Printer) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
