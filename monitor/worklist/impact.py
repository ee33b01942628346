"""What a station costs: by the config's formula, and by the year."""

import re
from collections.abc import Mapping
from contextlib import suppress
from math import isfinite
from typing import NamedTuple

from monitor.config.channels import formula
from monitor.config.worklist import WorklistSettings
from monitor.decode.units import known_unit

EXCESS_FLOW = "m³/day"

_PER_DAY = re.compile(r"(?i)(?:/ ?| a | per )(?:d|day)$")


class Impact(NamedTuple):
    value: float
    unit: str


def by_formula(settings: WorklistSettings, terms: Mapping[str, float]) -> Impact | None:
    """The formula's result. None if it names something that the station lacks, or divides by 0."""
    with suppress(KeyError, ArithmeticError):
        if settings.impact and isfinite(value := formula(settings.impact)(terms)):
            return Impact(value, settings.impact_unit)
    return None


def table_numbers(info: Mapping[str, str]) -> dict[str, float]:
    """The numeric cells of a row of the station table."""
    numbers = {}
    for name, text in info.items():
        with suppress(ValueError):
            numbers[name] = float(text)
    return numbers


def per_year(impact: Impact | None) -> Impact | None:
    """A year at this daily rate. None for a unit, such as kW, that is no amount a day."""
    if impact is None:
        return None
    amount, daily = _PER_DAY.subn("", impact.unit)
    if not daily and ("/" in amount or " " in amount or known_unit(amount)):
        return None
    return Impact(round(365 * impact.value, 1), f"{amount}/year")


def impact_text(impact: Impact) -> str:
    """To three digits, or in whole numbers."""
    digits = f"{impact.value:,.0f}" if abs(impact.value) >= 100 else f"{impact.value:.3g}"
    return f"{digits} {impact.unit}".rstrip()
