"""Ranks the daemon's substations when asked, on the thread that asks."""

import threading
import time
from functools import partial
from math import inf

from monitor.daemon.service import Daemon
from monitor.meters.history import stored_usages
from monitor.store.database import open_for_reading
from monitor.worklist.ranking import Ranking, Request, check_request, rank

_SHARE = 0.02  # of a core, for one request that is repeated; it is answered from memory meanwhile
_KEPT = 4  # rankings
_LONGEST_WAIT = 120.0  # seconds, for another's ranking to be done


class Rankings:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._lock = daemon, threading.Lock()
        self._kept: dict[object, tuple[float, Ranking]] = {}  # with the time until which it stands

    def get(self, request: Request, key: str) -> Ranking:
        """`key` is the request as it was written, so that `30d` stays the same one."""
        view, (since, until, peers_by) = self._daemon.recorder.view, request
        first, end = -inf if since is None else since, inf if until is None else until
        check_request(view.config, first, end, peers_by)
        if not self._lock.acquire(timeout=_LONGEST_WAIT):
            raise TimeoutError("other rankings are being worked out; try again in a minute")
        try:
            good_until, ranking = self._kept.pop((key, id(view.config)), (-inf, None))
            if ranking is None or time.monotonic() > good_until:
                began, connect = (
                    time.thread_time(),
                    partial(open_for_reading, view.config.state_dir),
                )
                usages = stored_usages(view, connect, self._daemon.worklist.unstored, first, end)
                ranking = rank(usages, view.config, first, end, peers_by)
                good_until = time.monotonic() + (time.thread_time() - began) / _SHARE
            self._kept[key, id(view.config)] = good_until, ranking
            self._kept = dict(list(self._kept.items())[-_KEPT:])
            return ranking
        finally:
            self._lock.release()
