"""Groups of stations, their seasons, and the starting configs that serve as presets."""

import re
from datetime import date, datetime, tzinfo
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field

from monitor.config.detection import Detection
from monitor.config.values import Names, Section

Preset = Literal["heating", "machinery", "ops"]


def _month_and_day(value: Any) -> tuple[int, int]:
    try:
        month, day = map(int, re.split("[-/]", str(value)))
        date(2024, month, day)
    except ValueError:
        raise ValueError('write the month, then the day: "10-15"') from None
    return month, day


MonthDay = Annotated[tuple[int, int], BeforeValidator(_month_and_day)]


class Season(Section):
    first: MonthDay = Field(alias="from")
    last: MonthDay = Field(alias="to")

    def covers(self, time: float, zone: tzinfo) -> bool:
        moment = datetime.fromtimestamp(time, zone)
        today = moment.month, moment.day
        if self.first <= self.last:
            return self.first <= today <= self.last
        return today >= self.first or today <= self.last


class Group(Detection):
    """Once loaded, it holds all its stations' settings: the top level's, its preset's, its own."""

    stations: Names = ()
    preset: Preset | None = None
    peers: bool = False
    season: Season | None = None

    @property
    def has_peers(self) -> bool:
        return self.peers


def preset_text(name: Preset) -> str:
    return (files("monitor.config") / "presets" / f"{name}.yaml").read_text(encoding="utf-8")


@cache
def preset_settings(name: Preset) -> dict[str, Any]:
    settings = detection_keys(yaml.load(preset_text(name), Loader=yaml.BaseLoader))
    return {key: value for key, value in settings.items() if value}


def detection_keys(data: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key in Detection.model_fields}


def overlay(under: Any, over: Any) -> Any:
    """Key by key, at every depth. The upper keys come first, so that their patterns win."""
    if not isinstance(under, dict) or not isinstance(over, dict):
        return under if over is None else over
    merged = {key: overlay(under.get(key), value) for key, value in over.items()}
    return merged | {key: value for key, value in under.items() if key not in over}
