"""The `model` and `alerts` sections."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator

from monitor.config.channels import Features
from monitor.config.detector import Detector
from monitor.config.values import (
    Duration,
    PositiveDuration,
    Section,
    Span,
    SpanField,
    parse_duration,
    unless,
)
from monitor.records import Kind, Severity


def _positive(span: Span) -> Span:
    if span == Span():
        raise ValueError("must be more than zero")
    return span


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
AutoSpan = Annotated[PositiveSpan | None, unless("auto")]
_WARMUP_STEPS, _FEWEST_STEPS, _WARMUP_TIME = 500, 28, 14 * 86400.0


class ModelSettings(Detector):
    warmup: AutoSpan = None
    history: AutoSpan = None
    refit: AutoSpan = None
    window: AutoSpan = None
    features: Annotated[Features | None, unless("auto")] = None
    seasonality: Literal["day", "week"] = "day"
    time_of_day: Annotated[bool | None, unless("auto")] = None
    percentile: float | None = Field(None, ge=50, le=100)  # by default, from `alerts.budget`
    margin: float = Field(1.0, ge=1)
    scope: Literal["station", "pooled", "pooled-until-warm"] = "station"

    def warmup_steps(self, step: float) -> int:
        if self.warmup:
            return self.warmup.in_steps(step)
        return min(max(round(_WARMUP_TIME / step), _FEWEST_STEPS), _WARMUP_STEPS)


class AlertSettings(Section):
    budget: Annotated[Budget, PlainValidator(_parse_budget)] = Budget(1, 30 * 86400.0)
    hold: Annotated[SpanField | None, unless("auto")] = None
    clear: Annotated[SpanField | None, unless("auto")] = None
    relearn_after: Annotated[PositiveSpan | None, unless("never")] = None
    silent_after: Annotated[PositiveDuration | None, unless("auto")] = None
    flap_window: Duration = 12 * 3600.0
    retire_after: PositiveDuration = 30 * 86400.0
    severity: dict[Kind, Severity] = {}

    @property
    def at_once(self) -> bool:
        """Whether a single step can alert."""
        return self.hold is not None and not self.hold.seconds and self.hold.steps <= 1

    def severity_of(self, kind: Kind) -> Severity:
        return self.severity.get(
            kind, "critical" if kind in ("limit", "fleet", "monitor") else "warning"
        )
