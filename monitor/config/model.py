"""The `model` and `alerts` sections."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from monitor.config.channels import Features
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


def _positive(span: Span) -> Span:
    if span == Span():
        raise ValueError("must be more than zero")
    return span


def _unless(word: str) -> BeforeValidator:
    return BeforeValidator(lambda value: None if str(value).lower() == word else value)


@dataclass(frozen=True, slots=True)
class Budget:
    """How many false alerts a healthy station may raise in a time."""

    alerts: float
    seconds: float

    @property
    def interval(self) -> float:
        return self.seconds / self.alerts


def _parse_budget(value: Any) -> Budget:
    if isinstance(value, Budget):
        return value
    # The 1 may be left out of the time, as in 2/d.
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)\s*/\s*(\d?)(.+)", str(value).strip()):
        budget = Budget(float(match[1]), parse_duration((match[2] or "1") + match[3]))
        if budget.alerts and budget.seconds:
            return budget
    raise ValueError("write a number of alerts and a time, both above zero, such as 1/30d or 2/1w")


PositiveSpan = Annotated[SpanField, AfterValidator(_positive)]


class ModelSettings(Detector):
    # Unless they are stated, `warmup` and `refit` are the longest that the schedule waits.
    warmup: PositiveSpan = Span(steps=500)
    history: PositiveSpan = Span(steps=20_000)
    refit: PositiveSpan = Span(steps=3000)
    window: PositiveSpan = Span(steps=4)
    features: Features = ("jump", "change", "value", "shift", "mean", "long_mean", "roughness")
    seasonality: Literal["day", "week"] = "day"
    time_of_day: bool = True
    relations: bool = True
    modes: int = Field(4, ge=1, le=16)
    scaler: Literal["robust", "zscore", "range"] = "robust"
    max_dimensions: int = Field(16, ge=3)
    percentile: float | None = Field(None, ge=50, le=100)  # by default, from `alerts.budget`
    margin: float = Field(1.0, ge=1)
    scope: Literal["station", "pooled", "pooled-until-warm"] = "station"


class AlertSettings(Section):
    budget: Annotated[Budget, PlainValidator(_parse_budget)] = Budget(1, 30 * 86400.0)
    hold: SpanField = Span(steps=2)  # unless it is stated, only the least that evidence takes
    clear: SpanField = Span(steps=20)
    relearn_after: Annotated[PositiveSpan | None, _unless("never")] = None
    silent_after: Annotated[PositiveDuration | None, _unless("auto")] = None
    flap_window: Duration = 12 * 3600.0
    retire_after: PositiveDuration = 30 * 86400.0
    severity: dict[Kind, Severity] = {}

    @property
    def at_once(self) -> bool:
        """Whether a single step can alert."""
        return not self.hold.seconds and self.hold.steps <= 1

    def severity_of(self, kind: Kind) -> Severity:
        return self.severity.get(
            kind, "critical" if kind in ("limit", "fleet", "monitor") else "warning"
        )
