"""An MQTT broker inside this process, for the demo and for tests.

It speaks MQTT 3.1.1 only, takes anyone on loopback, and keeps nothing for absent clients.
"""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from amqtt.broker import Broker


@contextmanager
def embedded_broker() -> Iterator[int]:
    """Yields the port on 127.0.0.1. Leaves no thread or socket behind."""
    for name in ("amqtt", "transitions"):  # they log a traceback for every slow or lost client
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    started: Future[None] = Future()
    finished: Future[None] = Future()
    thread = threading.Thread(
        target=lambda: asyncio.run(_serve(port, started, finished)), name="broker", daemon=True
    )
    thread.start()
    try:
        started.result()
        yield port
    finally:
        finished.set_result(None)
        thread.join()


async def _serve(port: int, started: Future[None], finished: Future[None]) -> None:
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    try:
        broker = Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
                "plugins": {
                    "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
                },
            }
        )
        await broker.start()
    except Exception as error:
        return started.set_exception(error)
    started.set_result(None)
    await asyncio.wrap_future(finished)
    with suppress(TimeoutError):  # `asyncio.run` cancels whatever is left
        await asyncio.wait_for(broker.shutdown(), 2)
