"""An MQTT broker inside this process, for the demo and for tests.

It speaks MQTT 3.1.1 only, takes anyone on loopback, and keeps nothing for absent clients.
"""

import asyncio
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from amqtt.broker import Broker

# The listener is ours, as amqtt's own stays open when a connected client stalls its shutdown.
_CONFIG = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}


class _Broker(Broker):  # type: ignore[misc]
    """amqtt drops what it has acknowledged and not yet passed on when its publisher leaves."""

    async def _client_message_loop(self, client_session: Any, handler: Any) -> None:
        wait_disconnect = handler.wait_disconnect

        async def wait_until_passed_on() -> Any:
            packet = await wait_disconnect()
            while not client_session.delivered_message_queue.empty():
                await asyncio.sleep(0.001)
            return packet

        handler.wait_disconnect = wait_until_passed_on
        await super()._client_message_loop(client_session, handler)


@contextmanager
def embedded_broker(chosen: int = 0) -> Iterator[int]:
    """Yields the port on 127.0.0.1. Leaves no thread or socket behind."""
    for name in ("amqtt", "transitions"):  # they log a traceback for every slow or lost client
        logging.getLogger(name).setLevel(logging.CRITICAL)
    port: Future[int] = Future()
    finished: Future[None] = Future()

    def run() -> None:
        try:
            asyncio.run(_serve(chosen, port, finished))
        except Exception as error:
            port.set_exception(error)

    thread = threading.Thread(target=run, name="broker", daemon=True)
    thread.start()
    try:
        yield port.result()
    finally:
        finished.set_result(None)
        thread.join()


async def _serve(chosen: int, port: Future[int], finished: Future[None]) -> None:
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    broker = _Broker(_CONFIG)
    await broker.start()

    async def serve_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await broker.stream_connected(reader, writer, "default")
        finally:
            writer.close()

    server = await asyncio.start_server(serve_client, "127.0.0.1", chosen)
    port.set_result(server.sockets[0].getsockname()[1])
    await asyncio.wrap_future(finished)
    server.close()
    # amqtt answers some cancellations by waiting for something else, so one is not enough.
    while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=0.01)
