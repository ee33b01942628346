"""A time of the week, such as `monday 07:00`."""

import re
from datetime import datetime, timedelta, tzinfo
from typing import Annotated, NamedTuple

from pydantic import PlainValidator

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class Weekly(NamedTuple):
    day: int  # 0 is Monday
    hour: int
    minute: int

    def latest(self, now: float, zone: tzinfo) -> float:
        """The last such moment that is not after `now`."""
        local = datetime.fromtimestamp(now, zone)
        moment = local.replace(hour=self.hour, minute=self.minute, second=0, microsecond=0, fold=0)
        moment -= timedelta((local.weekday() - self.day) % 7)
        return (moment - timedelta(7 * (moment.timestamp() > now))).timestamp()


def _parse_weekly(value: object) -> Weekly:
    match = re.fullmatch(r"([a-z]{3,}) +([01]?\d|2[0-3]):([0-5]\d)", str(value).strip().lower())
    for number, day in enumerate(_DAYS):
        if match and day.startswith(match[1]):
            return Weekly(number, int(match[2]), int(match[3]))
    raise ValueError("write a day and a time, such as: monday 07:00")


WeeklyField = Annotated[Weekly, PlainValidator(_parse_weekly)]
