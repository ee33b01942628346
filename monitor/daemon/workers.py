"""Fits models in other processes, so that a fit never holds up ingestion."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from monitor.config.detection import Detection
from monitor.engine.fitting import FitRequest, try_fit
from monitor.engine.model import Model
from monitor.features.series import Series

log = logging.getLogger(__name__)

_QUEUED_PER_WORKER = 4
_ATTEMPTS = 3
_HUNG_SECONDS = 300.0


@dataclass
class _Job:
    request: FitRequest
    histories: list[Series]
    previous: bytes | None
    future: Future[bytes | str] | None = None
    deaths: int = 0


class Workers:
    def __init__(self) -> None:
        self.count = min(max(_cores() - 1, 1), 8)  # one core is the engine's
        self.restarts = 0
        self._jobs: dict[str, _Job] = {}
        self._start()

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def has_room(self) -> bool:
        return len(self._jobs) < _QUEUED_PER_WORKER * self.count

    def submit(self, request: FitRequest, histories: list[Series]) -> None:
        if request.key in self._jobs:
            return
        # The top level's settings are the whole config, secrets and all.
        settings = {name: getattr(request.settings, name) for name in Detection.model_fields}
        lean = replace(request, settings=Detection.model_construct(**settings), previous=None)
        job = _Job(lean, histories, request.previous.pack() if request.previous else None)
        if not self._jobs:
            self._progress = time.monotonic()
        self._jobs[request.key] = job
        self._send(job)

    def collect(self) -> dict[str, bytes | str]:
        """Packed models, or why there is none. Replaces workers that have died or hang."""
        results: dict[str, bytes | str] = {}
        for key, job in list(self._jobs.items()):
            if job.future and job.future.done():
                error = job.future.exception()
                if not isinstance(error, BrokenExecutor):
                    results[key] = f"the fit raised {error!r}" if error else job.future.result()
                    del self._jobs[key]
                    self._progress = time.monotonic()
        self._processes.update(multiprocessing.active_children())
        hung = self._jobs and time.monotonic() - self._progress > _HUNG_SECONDS
        if hung or not all(process.is_alive() for process in self._processes):
            results |= self._restart("hangs" if hung else "died")
        return results

    def close(self) -> None:
        for process in self._processes.union(multiprocessing.active_children()):
            process.kill()
        self._pool.shutdown(cancel_futures=True)

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(self.count, context, initializer=_become_worker)
        self._pool.submit(int)  # so that one is ready by the time of the first fit
        self._processes = set(multiprocessing.active_children())
        self._progress = time.monotonic()

    def _restart(self, what: str) -> dict[str, str]:
        log.error("a refit worker %s; starting a new one", what)
        self.restarts += 1
        self.close()
        self._start()
        failed = {}
        for place, (key, job) in enumerate(list(self._jobs.items())):
            job.deaths += place < self.count  # the others had not begun
            if job.deaths >= _ATTEMPTS:
                failed[key] = f"its worker {what} {_ATTEMPTS} times"
                del self._jobs[key]
            else:
                self._send(job)
        return failed

    def _send(self, job: _Job) -> None:
        job.future = None
        with suppress(BrokenExecutor):  # `collect` sees the death, and sends it again
            job.future = self._pool.submit(_fit, job.request, job.histories, job.previous)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _become_worker() -> None:
    for number in (signal.SIGINT, signal.SIGHUP):  # a terminal sends these to the whole group
        signal.signal(number, signal.SIG_IGN)
    os.nice(5)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(0)


def _fit(request: FitRequest, histories: list[Series], previous: bytes | None) -> bytes | str:
    result = try_fit(
        replace(request, previous=Model.unpack(previous) if previous else None), histories
    )
    return result.pack() if isinstance(result, Model) else result
