"""Signals, as flags that the daemon's loop looks at between commits."""

import signal


class Flags:
    stop = reload = False


class Signals(Flags):
    def __init__(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "stop", True))
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "reload", True))
