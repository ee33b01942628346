"""Which topics carry readings, and in what format."""

from typing import Literal

from monitor.config.values import Section


class Input(Section):
    topic: str
    format: Literal["json", "senml", "influx", "sparkplug"] = "json"
    select: str | None = None
    on_change: bool | None = None
    rebirth: bool = False


DEFAULT_INPUTS = (Input(topic="plant/{station}/{channel}"), Input(topic="plant/{station}"))
