"""Fits models in other processes, so that a fit never holds up ingestion.

Each process has a thread that starts it at the first fit, feeds it, and replaces it if it dies.
Each has a pipe of its own. Where workers share one, as in the usual pools, a worker that is killed
can keep its lock, or take the others' fits down with it.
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
from pathlib import Path
from typing import Self

from monitor.config.detection import Detection
from monitor.config.root import Config
from monitor.model.fitting import FitRequest, try_fit
from monitor.model.model import Model
from monitor.series import Series

log = logging.getLogger(__name__)

# For each worker, so that it has work through the engine's longest turn.
_QUEUED_FITS, _QUEUED_BYTES = 32, 8 * 2**20
_ATTEMPTS = 3
_HUNG_SECONDS = 300.0

_Job = tuple[FitRequest, list[Series], bytes | None]  # the last is the previous model, packed
_Results = queue.SimpleQueue[tuple[str, bytes | str]]


class Workers:
    """One shard's fits, in a pool that all the shards of a process share."""

    def __init__(self, pool: "Pool") -> None:
        self.pool = pool
        self._sizes: dict[str, int] = {}  # of the histories of fits not yet collected, by key
        self._results: _Results = queue.SimpleQueue()

    def __len__(self) -> int:
        return len(self._sizes)

    def __contains__(self, key: str) -> bool:
        return key in self._sizes

    @property
    def has_room(self) -> bool:
        fits, size = len(self._sizes) / self.pool.count, sum(self._sizes.values()) / self.pool.count
        return fits < 2 or (fits < _QUEUED_FITS and size < _QUEUED_BYTES)

    def submit(self, request: FitRequest, histories: list[Series]) -> None:
        settings = request.settings
        if isinstance(settings, Config):  # the top level's are the whole config, secrets and all
            own = {name: getattr(settings, name) for name in Detection.model_fields}
            settings = Detection.model_construct(**own)
        lean = replace(request, settings=settings, previous=None)
        self._sizes[request.key] = sum(history.table.nbytes for history in histories)
        job = lean, histories, request.previous.pack() if request.previous else None
        self.pool.jobs.put((job, self._results))

    def collect(self) -> dict[str, bytes | str]:
        """Packed models, or why there is none."""
        results = dict(self._results.get() for _ in range(self._results.qsize()))
        for key in results:
            del self._sizes[key]
        return results


class Pool:
    def __init__(self) -> None:
        self.count = min(max(_cores() - 1, 1), 8)  # one core is the engine's
        self.restarts = 0
        self.jobs: queue.SimpleQueue[tuple[_Job, _Results]] = queue.SimpleQueue()
        self._running: set[_Worker] = set()
        self._closing = False
        self._threads = [
            threading.Thread(target=self._feed, name="worker", daemon=True)
            for _ in range(self.count)
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        for thread in self._threads:
            while thread.is_alive():
                for worker in list(self._running):
                    worker.process.kill()
                thread.join(0.05)

    def _feed(self) -> None:
        worker, deaths = None, 0
        # A second is sent ahead, so that the worker never waits for us.
        jobs: list[tuple[_Job, _Results]] = []

        def finish(result: bytes | str) -> None:
            job, results = jobs.pop(0)
            results.put((job[0].key, result))

        while not self._closing:
            with suppress(queue.Empty):
                while not jobs or (len(jobs) < 2 and self.jobs.qsize() >= self.count):
                    jobs.append(self.jobs.get(timeout=0.1))
            try:
                if worker and not worker.process.is_alive():
                    raise EOFError
                if jobs:
                    self._running.add(worker := worker or _Worker())
                    finish(worker.fit_first([job for job, _ in jobs]))
                    deaths = 0
            except (EOFError, OSError):
                if worker:
                    self._running.discard(worker)
                    worker.close()
                if not self._closing:
                    log.error("a refit worker died or hung; starting a new one")
                worker, deaths, self.restarts = None, deaths + bool(jobs), self.restarts + 1
                if deaths >= _ATTEMPTS:
                    finish(f"its worker died or hung {deaths} times")
                    deaths = 0
        if worker:
            worker.close()


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._sent = 0  # jobs whose result has not been asked for
        self.process = context.Process(target=_work, args=[theirs], daemon=True)
        # Terminals and service managers signal the whole group. The process inherits this thread's
        # mask, so it is deaf from its first instant. The tracker's start would clear the mask.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
        with theirs:
            self.process.start()

    def fit_first(self, jobs: list[_Job]) -> bytes | str:
        """Sends those that it has not sent yet, and waits for the result of the first."""
        watchdog = threading.Timer(_HUNG_SECONDS, self.process.kill)
        watchdog.start()
        try:
            for job in jobs[self._sent :]:
                self._pipe.send(job)
            self._sent = len(jobs) - 1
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
    with suppress(OSError):  # out of memory, Linux then kills a worker before the daemon
        Path("/proc/self/oom_score_adj").write_text("1000")
    jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=[pipe, jobs], daemon=True).start()
    with suppress(OSError):
        while True:
            pipe.send(_fit(*jobs.get()))


def _receive(pipe: Connection, jobs: queue.SimpleQueue[_Job]) -> None:
    """Ends the process, even in the middle of a fit, once the daemon is gone."""
    try:
        while True:
            jobs.put(pipe.recv())
    finally:
        os._exit(0)


def _fit(request: FitRequest, histories: list[Series], previous: bytes | None) -> bytes | str:
    try:
        request = replace(request, previous=Model.unpack(previous) if previous else None)
        result = try_fit(request, histories)
        return result.pack() if isinstance(result, Model) else result
    except Exception as error:
        return f"the fit raised {error!r}"
