"""The building blocks of the config: sections, durations and counts of steps."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    model_validator,
)

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|min|[smhdw])\s*"


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, data: Any) -> Any:
        """Only for known keys: `{max:10}` is an unknown one with no value, and must not pass."""
        if not isinstance(data, dict):
            return {} if data is None else data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        for key in cls.secret_keys():
            if key in data and data[key] is None:  # as in `token: #abc`, which is a comment
                raise ValueError(f"`{key}` is empty: put its value in quotes, or remove the key")
        return {key: value for key, value in data.items() if value is not None or key not in known}

    @classmethod
    def secret_keys(cls) -> list[str]:
        """The keys whose value is a secret."""
        fields = cls.model_fields.items()
        return [k for k, f in fields if f.annotation in (SecretStr, SecretStr | None)]


def parse_duration(value: Any) -> float:
    """Seconds in `10s`, `15m`, `1h30m` or `14d`."""
    text = str(value).strip()
    if text == "0":
        return 0.0
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError("write a duration with its unit, such as 10s, 15m, 2h or 14d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


@dataclass(frozen=True, slots=True)
class Span:
    """A length of time, or a number of steps. One of the two is zero."""

    seconds: float = 0.0
    steps: int = 0

    def in_seconds(self, step_seconds: float) -> float:
        return self.seconds + self.steps * step_seconds

    def in_steps(self, step_seconds: float) -> int:
        return self.steps + round(self.seconds / step_seconds)


def _parse_span(value: Any) -> Span:
    if isinstance(value, Span):
        return value
    if match := re.fullmatch(r"(\d+)(?:\s*steps?)?", str(value).strip()):
        return Span(steps=int(match[1]))
    try:
        return Span(seconds=parse_duration(value))
    except ValueError:
        raise ValueError("write a duration such as 15m or 14d, or a count: 12 steps") from None


def one_or_many(value: Any) -> Any:
    """Lets `stations: L1` stand for `stations: [L1]`."""
    return value if isinstance(value, list | tuple) else [value]


def unless(word: str) -> BeforeValidator:
    """Lets a word such as `auto` stand for no value."""
    return BeforeValidator(lambda value: None if str(value).lower() == word else value)


def normal_name(name: str) -> str:
    """The one Unicode form that names are kept in, so that equal-looking names are equal."""
    return unicodedata.normalize("NFC", name)


Duration = Annotated[float, BeforeValidator(parse_duration)]
PositiveDuration = Annotated[Duration, Field(gt=0)]
SpanField = Annotated[Span, PlainValidator(_parse_span)]
Name = Annotated[str, AfterValidator(normal_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(one_or_many)]
