"""`stationwatch demo`: a broker, a fleet, the daemon and a receiver, all in this process."""

import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from monitor.records import UserError

_PORT = 9464
_AnyPort = Annotated[int | None, typer.Option(min=1, max=65535, help="Default: a free one.")]
_PUMP_CHANNELS = {
    "vibration": {"unit": "mm/s", "direction": "up", "max": 7.1},
    "current": {"unit": "A"},
    "flow": {"unit": "m³/h"},
    "pressure": {"unit": "bar"},
}
_SUBSTATION_CHANNELS = {
    "flow": {"unit": "m³/h"},
    "pressure": {"unit": "bar"},
    "heat_power": {"unit": "kW"},
}
_WELCOME = """\
Twelve simulated heat substations and three pumps report to a broker inside this process. Their
last {days} days are sent at once, and leave some of them in need of a visit. The last {hours} hours
are played in {seconds:.0f} s, and bring a fault. From then on they report in real time.

    The work list: {page}/worklist
    The page: {page}/
    An alert of your own: mosquitto_pub -V 311 -p {broker} -t plant/P9 -m '{{"vibration": 9}}'

Ctrl-C stops the demo and deletes its data.
"""


def demo(
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help=f"Of the page. Default: {_PORT}, else a free one."),
    ] = None,
    broker_port: _AnyPort = None,
    receiver_port: _AnyPort = None,
    speed: Annotated[
        float, typer.Option(min=1, help="Times real time, until the readings reach the present.")
    ] = 1200,
) -> None:
    """Watch a simulated fleet and its faults, with nothing to set up."""
    from monitor.daemon.signals import Signals

    if not find_spec("amqtt"):
        raise UserError(
            "the demo's broker is not installed. In the checkout, run `make demo`,"
            " or: pip install '.[demo]'"
        )

    signals = Signals()  # before the slow imports, so that an early Ctrl-C is a clean exit too
    signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))  # the terminal was closed
    from monitor.serve import serve
    from simulators.demo import PAST_DAYS, PLAYED_HOURS, Story, printing_receiver
    from simulators.embedded_broker import embedded_broker

    story, done = Story(time.time()), threading.Event()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stationwatch-demo-")))
        broker = stack.enter_context(embedded_broker(_free_port("--broker-port", broker_port)))
        hook = stack.enter_context(printing_receiver(_free_port("--receiver-port", receiver_port)))
        listen = f"127.0.0.1:{_free_port('--port', port, _PORT)}"
        url, page = f"mqtt://127.0.0.1:{broker}", f"http://{listen}"
        config = _write_config(folder, url, hook, listen, story.station_table())
        pace = {"days": PAST_DAYS, "hours": PLAYED_HOURS, "seconds": PLAYED_HOURS * 3600 / speed}
        print(_WELCOME.format(page=page, broker=broker, **pace), flush=True)

        sent = story.messages(speed, done.wait)
        feeding = stack.enter_context(ThreadPoolExecutor(1)).submit(_feed, sent, url, page, done)
        feeding.add_done_callback(lambda _: setattr(signals, "stop", True))
        stack.callback(done.set)
        serve(config, signals)
    feeding.result()


def _free_port(option: str, chosen: int | None, usual: int = 0) -> int:
    for port in [chosen] if chosen else [usual, 0]:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    raise UserError(f"cannot listen on port {chosen}. Choose another {option}, or leave it out.")


def _write_config(folder: Path, broker: str, hook: str, listen: str, stations: str) -> Path:
    import yaml

    (folder / "stations.csv").write_text(stations, encoding="utf-8")
    settings = {
        "inputs": [{"topic": "plant/{station}"}],
        "groups": {
            "substations": {
                "stations": ["S*"],
                "preset": "heating",
                "peers": True,
                "channels": _SUBSTATION_CHANNELS,
            },
            "pumps": {"stations": ["P*"], "channels": _PUMP_CHANNELS},
        },
        "mqtt": {"url": broker, "version": "3.1.1"},
        "station_table": str(folder / "stations.csv"),
        "state_dir": str(folder / "state"),
        "http": {"listen": listen, "external_url": f"http://{listen}"},
        "notify": [{"type": "webhook", "url": hook}],
        "log": {"level": "warning"},
    }
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    return path


def _feed(
    messages: Iterable[tuple[str, bytes]], url: str, page: str, done: threading.Event
) -> None:
    import httpx

    from monitor.config.broker import Broker
    from simulators.publisher import publisher

    # The embedded broker keeps nothing for a client that has yet to subscribe.
    with httpx.Client(trust_env=False) as client:
        while not done.wait(0.1):
            with suppress(httpx.TransportError):
                if client.get(f"{page}/readyz").is_success:
                    break
    with publisher(Broker(url=url, version="3.1.1")) as publish:
        for message in messages:
            if done.is_set():
                break
            publish(*message)
