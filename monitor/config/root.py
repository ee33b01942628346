"""The whole config."""

from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import Field

from monitor.config.broker import Broker
from monitor.config.detection import Detection
from monitor.config.inputs import DEFAULT_INPUTS, Input
from monitor.config.receivers import Heartbeat, Receiver
from monitor.config.values import Section


class Bounds(Section):
    payload_bytes: int = Field(262_144, gt=0)
    nesting: int = Field(16, gt=0, le=100)
    name_length: int = Field(200, gt=0)
    stations: int = Field(20_000, gt=0)
    channels: int = Field(200, gt=0)


class Config(Detection):
    mqtt: Broker = Broker()
    inputs: tuple[Input, ...] = DEFAULT_INPUTS
    timezone: ZoneInfo = ZoneInfo("UTC")
    bounds: Bounds = Bounds()
    state_dir: Path = Path("state")
    notify: tuple[Receiver, ...] = ()
    heartbeat: Heartbeat | None = None

    def settings_for(self, station: str) -> Detection:
        return self
