"""How a station's readings become steps, scores and alerts."""

from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.config.channels import Channel, Features, FormulaText
from monitor.config.detector import Detector
from monitor.config.values import (
    Duration,
    PositiveDuration,
    Section,
    Span,
    SpanField,
    parse_duration,
)
from monitor.records import Kind, Severity

_PLAIN = Channel()


def _positive(span: Span) -> Span:
    if span == Span():
        raise ValueError("must be more than zero")
    return span


def _unless(word: str) -> BeforeValidator:
    return BeforeValidator(lambda value: None if str(value).lower() == word else value)


def _step(value: Any) -> float | None:
    if str(value).lower() == "auto":
        return None
    if (seconds := parse_duration(value)) < 0.001:
        raise ValueError("write auto, or a duration such as 1s or 15m")
    return seconds


PositiveSpan = Annotated[SpanField, AfterValidator(_positive)]


class ModelSettings(Detector):
    warmup: PositiveSpan = Span(steps=500)
    history: PositiveSpan = Span(steps=5000)
    refit: PositiveSpan = Span(steps=500)
    window: PositiveSpan = Span(steps=8)
    features: Features = ("mean", "roughness")
    seasonality: Literal["day", "week"] = "day"
    time_of_day: bool = True
    relations: bool = True
    modes: int = Field(4, ge=1, le=16)
    scaler: Literal["robust", "zscore", "range"] = "robust"
    max_dimensions: int = Field(16, ge=3)
    percentile: float = Field(99.0, ge=50, le=100)
    margin: float = Field(1.0, ge=1)
    scope: Literal["station", "pooled", "pooled-until-warm"] = "station"


class AlertSettings(Section):
    hold: SpanField = Span(steps=15)
    clear: SpanField = Span(steps=30)
    relearn_after: Annotated[PositiveSpan | None, _unless("never")] = None
    silent_after: Annotated[PositiveDuration | None, _unless("auto")] = None
    retire_after: PositiveDuration = 30 * 86400.0
    severity: dict[Kind, Severity] = {}

    def severity_of(self, kind: Kind) -> Severity:
        return self.severity.get(
            kind, "critical" if kind in ("limit", "fleet", "monitor") else "warning"
        )


class Detection(Section):
    """The settings that a group can override."""

    step: Annotated[float | None, BeforeValidator(_step)] = None
    lateness: Duration = 0.0
    channels: dict[str, Channel] = {}
    derived: dict[str, FormulaText] = {}
    model: ModelSettings = ModelSettings()
    alerts: AlertSettings = AlertSettings()

    @model_validator(mode="after")
    def _borrows_by_name(self) -> Self:
        for name, channel in self.channels.items():
            if channel.source and any(mark in name for mark in "*?["):
                raise ValueError(f"channels.{name}: `from` needs a channel's name, not a pattern")
        return self

    @cached_property
    def borrowed(self) -> dict[str, tuple[str, str]]:
        """Context from other stations: by its name in the steps, its station and channel."""
        sources = {name: channel.source for name, channel in self.channels.items()}
        return {f"{name}@{source}": (source, name) for name, source in sources.items() if source}

    def role_of(self, name: str) -> str:
        """To the model. Borrowed context stands in for the station's own sensor of that name."""
        if name in self.borrowed:
            return "context"
        channel = self.channel(name)
        return "ignore" if channel.source or channel.role == "record" else channel.role

    def channel(self, name: str) -> Channel:
        """By its name, else by the first pattern that matches, in any letter case."""
        if name in self.channels:
            return self.channels[name]
        folded, keys = name.casefold(), {key.casefold(): c for key, c in self.channels.items()}
        matches = (channel for key, channel in keys.items() if fnmatchcase(folded, key))
        return keys.get(folded) or next(matches, _PLAIN)
