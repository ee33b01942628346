"""Settings of single channels, and channels derived from others."""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from math import isnan, nan
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.config.values import Name, PositiveDuration, Section, Span, SpanField, one_or_many
from monitor.records import Severity

Feature = Literal[
    "jump",
    "change",
    "value",
    "mean",
    "long_mean",
    "std",
    "slope",
    "roughness",
    "seasonal",
    "average",
    "shift",
]
Features = Annotated[tuple[Feature, ...], BeforeValidator(one_or_many), Field(min_length=1)]
Formula = Callable[[Mapping[str, float]], float]

_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {"min": min, "max": max}


class Condition(Section):
    channel: Name
    above: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _has_bound(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("give `above`, `below` or both")
        return self

    def holds(self, value: float) -> bool:
        """False for a value that is missing."""
        return (self.above is None or value > self.above) and (
            self.below is None or value < self.below
        )


class Channel(Section):
    role: Literal["signal", "context", "record", "ignore"] = "signal"
    source: Name | None = Field(None, alias="from")  # the station that this context comes from
    means: str | None = None  # what it measures, for diagnosis; by default its name
    unit: str | None = None
    missing: Annotated[tuple[float, ...], BeforeValidator(one_or_many)] = ()
    counter: bool = False
    per: PositiveDuration = 3600.0  # a counter's rate is its increase in this time
    on_change: bool | None = None

    min: float | None = None
    max: float | None = None
    hold: SpanField = Span()
    when: Condition | None = None
    severity: Severity | None = None

    direction: Literal["both", "up", "down"] = "both"
    min_deviation: float = Field(0.0, ge=0)
    features: Features | None = None

    @model_validator(mode="before")
    @classmethod
    def _borrowed_is_context(cls, data: Any) -> Any:
        return {"role": "context", **data} if isinstance(data, dict) and data.get("from") else data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`; swap them")
        if not self.limited and (self.when or self.hold != Span() or self.severity):
            raise ValueError("`when`, `hold` and `severity` belong to a limit; add `min` or `max`")
        if self.source and self.role != "context":
            raise ValueError("only context can come from another station; write `role: context`")
        return self

    @property
    def sign(self) -> int:
        """Of the deviations that matter; 0 for both."""
        return {"up": 1, "both": 0, "down": -1}[self.direction]

    @property
    def limited(self) -> bool:
        return self.min is not None or self.max is not None


@lru_cache(maxsize=1024)
def formula(text: str) -> Formula:
    """Arithmetic on channels. Calling it raises KeyError for a name without a value."""
    try:
        return _compile(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, OverflowError):
        raise ValueError(
            "write arithmetic on channel names, such as (supply - return_temp) / 2 or max(a, 0);"
            " quote a name that has spaces or is a keyword: supply - 'return'"
        ) from None


def formula_names(text: str) -> list[str]:
    """The channels and columns that a formula reads."""
    values: defaultdict[str, float] = defaultdict(lambda: nan)  # NaN survives any division
    formula(text)(values)
    return list(values)


def _compile(node: ast.expr) -> Formula:
    match node:
        case ast.Constant(value=int() | float() as constant):
            number = float(constant)
            return lambda _: number
        case ast.Constant(value=str() as name):
            return operator.itemgetter(name)
        case ast.Name() | ast.Attribute():
            return operator.itemgetter(ast.unparse(node))
        case ast.UnaryOp(op=ast.USub()):
            inner = _compile(node.operand)
            return lambda values: -inner(values)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            apply, left, right = _OPERATORS[type(node.op)], *map(_compile, (node.left, node.right))
            return lambda values: apply(left(values), right(values))
        case ast.Call(func=ast.Name(id="abs"), args=[argument], keywords=[]):
            inner = _compile(argument)
            return lambda values: abs(inner(values))
        case ast.Call(func=ast.Name(id=name), args=[_, _, *_], keywords=[]) if name in _FUNCTIONS:
            return partial(_choose, _FUNCTIONS[name], [*map(_compile, node.args)])
    raise SyntaxError


def _choose(
    choose: Callable[..., float], parts: list[Formula], values: Mapping[str, float]
) -> float:
    """Python's own `min` and `max` may pass over a value that is missing."""
    numbers = [part(values) for part in parts]
    return nan if any(map(isnan, numbers)) else choose(numbers)


def _checked(text: str) -> str:
    try:
        formula(text)(defaultdict(lambda: nan))
    except ZeroDivisionError:
        raise ValueError("this always divides by zero") from None
    return text


FormulaText = Annotated[Name, Field(max_length=500), AfterValidator(_checked)]
