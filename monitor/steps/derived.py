"""Computes derived channels from a step's means."""

import ast
from collections.abc import Mapping
from functools import lru_cache
from math import isfinite, nan

from monitor.config.channels import Formula, formula
from monitor.config.detection import Detection
from monitor.records import State
from monitor.series import LARGEST

_NEAR_ZERO = 0.05  # a divisor under this share of its usual size counts as zero
_AVERAGED_STEPS = 500
_LARGEST_PULL = 10  # times the usual size, so that one glitch does not make all else look small


class Divisor(State):
    """The usual size of a formula's divisor, which says what is near zero."""

    size: float = 0.0
    steps: int = 0

    def is_usable(self, value: float) -> bool:
        size = abs(value)
        if not isfinite(size) or size <= _NEAR_ZERO * self.size:
            self.size *= 1 - 0.1 / _AVERAGED_STEPS  # a lasting fall is accepted in the end
            return False
        self.steps = min(self.steps + 1, _AVERAGED_STEPS)
        self.size += (min(size, _LARGEST_PULL * self.size or size) - self.size) / self.steps
        return True


def derive(
    means: Mapping[str, float],
    info: Mapping[str, str],
    settings: Detection,
    divisors: dict[str, Divisor],
) -> dict[str, float]:
    """The derived channels that have a value. A ratio whose divisor is near zero has none."""
    values = {name: _number(text) for name, text in info.items()} | dict(means)
    values |= {name: values.get(key, nan) for key, (_, name) in settings.borrowed.items()}
    derived = {}
    for name, text in settings.derived.items():
        try:
            usable = [
                divisors.setdefault(f"{name}/{divisor}", Divisor()).is_usable(compute(values))
                for divisor, compute in _divisors(text)
            ]
            value = formula(text)(values)
        except (KeyError, ZeroDivisionError):
            continue
        if all(usable) and abs(value) < LARGEST:
            derived[name] = values[name] = value
    return derived


@lru_cache(maxsize=1024)
def _divisors(text: str) -> list[tuple[str, Formula]]:
    nodes = ast.walk(ast.parse(text.strip(), mode="eval"))
    divisions = (n for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Div))
    return [(divisor := ast.unparse(node.right), formula(divisor)) for node in divisions]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return nan
