"""Settings of the work list, and the signatures by which faults are recognised."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from monitor.config.channels import FormulaText
from monitor.config.values import Name, Names, PositiveDuration, Section, one_or_many, unless

MODEL_RULES = ("anomaly", "drift")
FIGURES = ("cooling", "sound_cooling", "heat", "excess_flow")  # that an `impact` formula may name
Sign = Literal["high", "low", "lost", "reduced", "fluctuating", "steady"]
Signs = dict[str, Annotated[tuple[Sign, ...], BeforeValidator(one_or_many)]]


class Pattern(Section):
    """One way in which a fault looks. Keys are meanings; any other channel should be normal."""

    shows: Signs = {}  # the first is required, the others where the station has them
    may_show: Signs = {}
    requires: Names = ()  # further signs of `shows` that must be measured, and be there
    needs: Names = ()  # the station has at least one of these meanings
    rules: Names = MODEL_RULES
    running: bool | None = None
    sudden: bool = False  # only for a fault that came all at once

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.shows and "rules" not in self.model_fields_set:
            raise ValueError("say what the fault `shows`, such as {pressure: low}")
        if unknown := [name for name in self.requires if name not in self.shows]:
            raise ValueError(f"`requires` names {unknown[0]}; add its sign to `shows`")
        return self


class Signature(Section):
    text: str | None = Field(None, max_length=200)  # follows "Likely"; by default the name
    check: str = Field("", max_length=500)
    urgent: bool = False  # first on the work list
    harmless: bool = False  # a change that is no fault, and no job
    patterns: Annotated[tuple[Pattern, ...], BeforeValidator(one_or_many)] = ()


class WorklistSettings(Section):
    impact: FormulaText | None = None
    impact_unit: str = Field("", max_length=40)
    sound_cooling: float | None = Field(None, gt=0)  # K; by default the peers'
    peers_by: Name | None = None  # a column of the station table
    min_excess_flow: float = Field(1.0, ge=0)  # m³ a day
    cooling_margin: Annotated[PositiveFloat | None, unless("auto")] = None  # K
    check_after: PositiveDuration = 86400.0
    faults: dict[str, Signature] = {}
