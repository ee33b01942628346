"""Ranks the fleet's substations when asked, on the thread that asks."""

import threading
import time
from collections.abc import Callable
from math import inf

from monitor.config.root import Config
from monitor.worklist.ranking import Metered, Ranking, RankingRequest, check_request, rank_metered

# From a period: each station's figures for it, and the CPU seconds that they took.
Gather = Callable[[float, float], tuple[list[tuple[str, Metered | str]], float]]

_SHARE = 0.02  # of a core, for one request that is repeated; it is answered from memory meanwhile
_KEPT = 4  # rankings
_LONGEST_WAIT = 120.0  # seconds, for another's ranking to be done


class Rankings:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[object, tuple[float, Ranking]] = {}  # with the time until which it stands

    def get(self, config: Config, request: RankingRequest, key: str, gather: Gather) -> Ranking:
        """`key` is the request as it was written, so that `30d` stays the same one."""
        since, until, peers_by = request
        first, end = -inf if since is None else since, inf if until is None else until
        check_request(config, first, end, peers_by)
        if not self._lock.acquire(timeout=_LONGEST_WAIT):
            raise TimeoutError("other rankings are being worked out; try again in a minute")
        try:
            good_until, ranking = self._kept.pop((key, id(config)), (-inf, None))
            if ranking is None or time.monotonic() > good_until:
                metered, seconds = gather(first, end)
                began = time.thread_time()
                ranking = rank_metered(metered, config, peers_by)
                good_until = time.monotonic() + (seconds + time.thread_time() - began) / _SHARE
            self._kept[key, id(config)] = good_until, ranking
            self._kept = dict(list(self._kept.items())[-_KEPT:])
            return ranking
        finally:
            self._lock.release()
