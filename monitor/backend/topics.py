"""Listens to all of the broker's topics in the background, to find those that no input reads."""

import logging
import threading
import time
from contextlib import AbstractContextManager

from monitor.daemon.service import Daemon
from monitor.daemon.threads import in_background
from monitor.mqtt.survey import Payloads, Survey, describe, listen
from monitor.records import UserError
from monitor.web.models import Topics

log = logging.getLogger(__name__)

_GRACE = 3.0  # seconds for a new daemon's first message, before it starts to look
_LOOK = 20 * 60.0  # long enough for a station that reports every quarter of an hour
_LOOK_UNMATCHED = 25 * 3600.0  # and for a daily meter, while no input has matched


class TopicWatch:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._stopping = daemon, threading.Event()
        self._listening = threading.Lock()
        self._payloads: Payloads = {}
        self._began: float | None = None
        self._seconds = 0.0  # for which the latest look has listened
        self._problem: str | None = None

    def found(self) -> Topics | None:
        """By the latest look, if there was one."""
        if self._began is None:
            return None
        if self._problem:
            found = Survey(self._problem, problem=self._problem)
        else:
            found = describe(
                self._payloads.copy(), self._daemon.config.inputs, round(self._seconds)
            )
        return Topics(found=found, listening=self._listening.locked())

    def look(self, seconds: float = _LOOK) -> None:
        """Starts to listen for so long, and for longer while no input has matched."""
        if not self._daemon.config.filters:
            raise UserError("there is no `topic` input, so no broker is contacted")
        if self._listening.acquire(blocking=False):
            self._payloads, self._problem, self._seconds = {}, None, 0.0
            self._began = time.monotonic()
            arguments = self._began, seconds
            threading.Thread(
                target=self._listen, args=arguments, name="topics", daemon=True
            ).start()

    def running(self) -> AbstractContextManager[None]:
        """A daemon that has no station and gets no message looks without being asked."""

        def look_if_nothing_comes() -> None:
            while not self._stopping.wait(_GRACE) and not len(self._daemon.recorder.view):
                if self._daemon.counts["messages"] or not self._daemon.config.filters:
                    return
                if self._daemon.subscriber.status().subscribed:
                    return self.look(0)

        return in_background("topics", look_if_nothing_comes, self._stopping.set)

    def _listen(self, began: float, seconds: float) -> None:
        daemon, warned = self._daemon, False
        messages = daemon.counts["messages"]

        def go_on() -> bool:
            nonlocal warned
            self._seconds, matched = time.monotonic() - began, daemon.counts["messages"] > messages
            if self._payloads and not (matched or warned):
                warned, found = True, describe(self._payloads, daemon.config.inputs, self._seconds)
                if not found.matched:
                    log.warning("no input has matched a message yet. %s", found.advice)
            longest = seconds if matched else _LOOK_UNMATCHED
            return self._seconds < longest and not self._stopping.is_set()

        try:
            listen(daemon.config.mqtt, daemon.config.inputs, self._payloads, go_on)
        except ConnectionError as error:
            self._problem = str(error)
        finally:
            self._listening.release()
