"""Fits models in other processes, so that a fit never holds up ingestion.

Each process has a thread that starts it at the first fit, feeds it, and replaces it if it dies.
"""

import logging
import multiprocessing
import os
import queue
import signal
import threading
from contextlib import suppress
from dataclasses import replace
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection

from monitor.config.detection import Detection
from monitor.model.fitting import FitRequest, try_fit
from monitor.model.model import Model
from monitor.series import Series

log = logging.getLogger(__name__)

# For each worker, so that it has work through the engine's longest turn.
_QUEUED_FITS, _QUEUED_BYTES = 32, 8 * 2**20
_ATTEMPTS = 3
_HUNG_SECONDS = 300.0

_Job = tuple[FitRequest, list[Series], bytes | None]  # the last is the previous model, packed


class Workers:
    def __init__(self) -> None:
        self.count = min(max(_cores() - 1, 1), 8)  # one core is the engine's
        self.restarts = 0
        self._sizes: dict[str, int] = {}  # of the histories of fits not yet collected, by key
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[tuple[str, bytes | str]] = queue.SimpleQueue()
        self._running: set[_Worker] = set()
        self._closing = False
        self._threads = [
            threading.Thread(target=self._feed, name="worker", daemon=True)
            for _ in range(self.count)
        ]

    def __len__(self) -> int:
        return len(self._sizes)

    def __contains__(self, key: str) -> bool:
        return key in self._sizes

    @property
    def has_room(self) -> bool:
        fits, size = len(self._sizes) / self.count, sum(self._sizes.values()) / self.count
        return fits < 2 or (fits < _QUEUED_FITS and size < _QUEUED_BYTES)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def submit(self, request: FitRequest, histories: list[Series]) -> None:
        # The top level's settings are the whole config, secrets and all.
        settings = {name: getattr(request.settings, name) for name in Detection.model_fields}
        lean = replace(request, settings=Detection.model_construct(**settings), previous=None)
        self._sizes[request.key] = sum(history.table.nbytes for history in histories)
        self._jobs.put((lean, histories, request.previous.pack() if request.previous else None))

    def collect(self) -> dict[str, bytes | str]:
        """Packed models, or why there is none."""
        results = dict(self._results.get() for _ in range(self._results.qsize()))
        for key in results:
            del self._sizes[key]
        return results

    def close(self) -> None:
        self._closing = True
        for thread in self._threads:
            while thread.is_alive():
                for worker in list(self._running):
                    worker.process.kill()
                thread.join(0.05)

    def _feed(self) -> None:
        worker, job, deaths = None, None, 0
        while not self._closing:
            if job is None:
                with suppress(queue.Empty):
                    job, deaths = self._jobs.get(timeout=0.1), 0
            try:
                if worker and not worker.process.is_alive():
                    raise EOFError
                if job:
                    self._running.add(worker := worker or _Worker())
                    self._results.put((job[0].key, worker.fit(job)))
                    job = None
            except (EOFError, OSError):
                if worker:
                    self._running.discard(worker)
                    worker.close()
                if not self._closing:
                    log.error("a refit worker died or hung; starting a new one")
                worker, deaths, self.restarts = None, deaths + 1, self.restarts + 1
                if job and deaths >= _ATTEMPTS:
                    self._results.put((job[0].key, f"its worker died or hung {deaths} times"))
                    job = None
        if worker:
            worker.close()


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=[theirs], daemon=True)
        # Terminals and service managers signal the whole group. The process inherits this thread's
        # mask, so it is deaf from its first instant. The tracker's start would clear the mask.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
        with theirs:
            self.process.start()

    def fit(self, job: _Job) -> bytes | str:
        watchdog = threading.Timer(_HUNG_SECONDS, self.process.kill)
        watchdog.start()
        try:
            self._pipe.send(job)
            result: bytes | str = self._pipe.recv()
            return result
        finally:
            watchdog.cancel()

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self._pipe.close()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _work(pipe: Connection) -> None:
    os.nice(5)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):  # the daemon is gone
        while True:
            pipe.send(_fit(*pipe.recv()))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(0)


def _fit(request: FitRequest, histories: list[Series], previous: bytes | None) -> bytes | str:
    try:
        request = replace(request, previous=Model.unpack(previous) if previous else None)
        result = try_fit(request, histories)
        return result.pack() if isinstance(result, Model) else result
    except Exception as error:
        return f"the fit raised {error!r}"
