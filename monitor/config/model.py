"""The `model` and `alerts` sections."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from monitor.config.channels import Features
from monitor.config.detector import Detector
from monitor.config.values import PositiveDuration, Section, Span, SpanField
from monitor.records import Kind, Severity


def _positive(span: Span) -> Span:
    if span == Span():
        raise ValueError("must be more than zero")
    return span


def _unless(word: str) -> BeforeValidator:
    return BeforeValidator(lambda value: None if str(value).lower() == word else value)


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
