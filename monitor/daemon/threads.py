"""A thread that runs for as long as a `with` block does."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def in_background(
    name: str, run: Callable[[], None], stop: Callable[[], None], wait_seconds: float = 0
) -> Iterator[None]:
    """`stop` tells `run` to return. If that takes over `wait_seconds`, the thread is left to it."""
    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join(wait_seconds)
