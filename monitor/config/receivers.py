"""Where alerts go."""

from monitor.config.values import Section


class Receiver(Section):
    type: str = "webhook"
    url: str = ""


class Heartbeat(Section):
    url: str = ""
