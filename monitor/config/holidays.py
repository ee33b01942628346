"""Public holidays, by the code of a country and perhaps a region."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

if TYPE_CHECKING:
    from holidays import HolidayBase


@cache
def calendar(code: str) -> "HolidayBase":
    from holidays import country_holidays  # few configs need it, and every command loads this file

    country, _, region = code.partition("-")
    return country_holidays(country, subdiv=region or None)


def _code(value: Any) -> str | None:
    if value is None or (code := str(value).strip().upper()) == "NONE":
        return None
    try:
        calendar(code)
    except NotImplementedError:
        raise ValueError(
            "write a country's ISO code, such as NO, or one with its region, such as DE-BY; or none"
        ) from None
    return code


Holidays = Annotated[str | None, BeforeValidator(_code)]
