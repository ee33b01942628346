"""The way from healthy through pending to firing, and back.

    healthy --bad step--> pending --bad for `hold`--> firing --good for `clear`--> healthy

While pending, a good step takes back three bad ones instead of starting the hold again, so one
lucky step does not hide a fault. Time is an argument; nothing here reads a clock.
"""

from typing import Literal

from monitor.config.values import Span
from monitor.records import State

_FORGIVENESS = 3


class Lifecycle(State):
    firing: bool = False
    since: float | None = None  # when the trouble began, while pending or firing
    steps: float = 0  # towards the hold while pending, towards the clear while firing
    seconds: float = 0.0

    def advance(
        self, bad: bool, time: float, elapsed: float, hold: Span, clear: Span
    ) -> Literal["fire", "resolve"] | None:
        """`elapsed` is the time that this step stands for."""
        if self.firing:
            self.steps = 0 if bad else self.steps + 1
            self.seconds = 0 if bad else self.seconds + elapsed
            if not bad and self._reached(clear):
                self.reset()
                return "resolve"
        elif bad:
            self.since = time if self.since is None else self.since
            self.steps, self.seconds = self.steps + 1, self.seconds + elapsed
            if self._reached(hold):
                self.firing, self.steps, self.seconds = True, 0, 0.0
                return "fire"
        elif self.since is not None:
            self.steps -= _FORGIVENESS
            self.seconds -= _FORGIVENESS * elapsed
            if self.steps <= 0:
                self.reset()
        return None

    def reset(self) -> None:
        self.firing, self.since, self.steps, self.seconds = False, None, 0, 0.0

    def _reached(self, span: Span) -> bool:
        return self.steps >= span.steps and (not span.seconds or self.seconds >= span.seconds)
