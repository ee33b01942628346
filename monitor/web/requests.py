"""What the API and the page's forms take. An unknown field or parameter is an error."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)

from monitor.config.values import PositiveDuration, parse_duration
from monitor.engine.view import Condition
from monitor.records import ActionType, Kind
from monitor.web.models import Status

_FURTHEST_START = 366 * 86400
# Per action: the fields that it needs, and those that it may have.
FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "acknowledge": ({"alert"}, {"seen"}),
    "confirm": ({"alert"}, {"seen"}),
    "false_alarm": ({"alert"}, {"seen", "duration"}),
    "accept": ({"alert"}, {"seen"}),
    "silence": ({"station", "duration"}, {"start"}),
    "pause": ({"group"}, set()),
    "resume": ({"group"}, set()),
    "reset": ({"station"}, {"channel"}),
    "rename": ({"station", "new_name"}, set()),
    "retire": ({"station"}, set()),
    "take": ({"station"}, {"seen"}),
    "put_off": ({"station", "duration"}, {"seen"}),
    "close": ({"station"}, {"seen"}),
}


def epoch_of(moment: datetime | None, zone: ZoneInfo) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp() if moment else None


def _not_blank(name: str) -> str:
    if not any(letter.isalnum() for letter in name):
        raise ValueError("give your name, so that colleagues know who did this")
    return name.strip()


def _in_this_age(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 2200:
        raise ValueError("that is not in this age; check its year")
    return moment


def _back_from_now(value: Any) -> Any:
    with suppress(ValueError):
        return datetime.fromtimestamp(max(time.time() - parse_duration(value), 0), UTC)
    return value


Id = Annotated[int, Field(ge=1, le=2**62)]
Seen = Annotated[
    int,
    Field(
        ge=0,
        le=2**62,
        description="The id of the newest action that you know of, or 0. If someone else has"
        " acted on the same thing since, the answer is 409, with their action as `conflict`.",
    ),
]
Name = Annotated[str, Field(min_length=1, max_length=1000)]
Search = Annotated[str, Field(max_length=200, description="Words in its name, group or table row.")]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Length = Annotated[PositiveDuration, WithJsonSchema({"type": "string", "examples": ["4h"]})]
Person = Annotated[
    str,
    Field(max_length=100, description="Who does it, unless the caller has a verified name."),
    AfterValidator(_not_blank),
]
Moment = Annotated[
    datetime,
    AfterValidator(_in_this_age),
    Field(description="Without a zone, in the config's `timezone`."),
]
Past = Annotated[
    Moment,
    BeforeValidator(_back_from_now),
    WithJsonSchema({"type": "string", "description": "A time, or a duration back such as 7d."}),
]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Command(Strict):
    """`alert` names the subject of a verdict, `group` of pause and resume, else `station`."""

    type: ActionType
    by: Person = "api"
    note: str = Field("", max_length=1000)
    alert: Name | None = None
    station: Name | None = None
    group: Name | None = None
    channel: Name | None = Field(None, description="Of a reset: only this sensor is relearnt.")
    new_name: Name | None = None
    start: Moment | None = None
    duration: Length | None = None
    seen: Seen | None = None

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        needed, optional = FIELDS[self.type]
        given = {name for name, value in self if value is not None} - {"type", "by", "note"}
        if missing := needed - given:
            raise ValueError(f"{self.type} needs `{min(missing)}`")
        if extra := given - needed - optional:
            raise ValueError(f"{self.type} takes no `{min(extra)}`")
        if self.start and self.start.timestamp() > time.time() + _FURTHEST_START:
            raise ValueError("this would start more than a year from now; check the date")
        return self


class Undo(Strict):
    by: Person = "api"
    seen: Seen | None = None


class Paged(Strict):
    offset: Offset = 0
    limit: Limit = 1000


class FleetQuery(Paged):
    q: Search = ""
    state: Condition | None = None


class StationQuery(Strict):
    name: str


class HistoryQuery(Strict):
    station: str
    end: AwareDatetime | None = None
    span: Length | None = None


class ActionQuery(Paged):
    station: str | None = None
    since: Past | None = None
    until: Past | None = None
    limit: Limit = 100


class AlertQuery(ActionQuery):
    status: Status | None = None
    kind: Kind | None = None


class WorkQuery(Paged):
    all: bool = Field(False, description="Those that are put off or lately closed too.")


class ReportQuery(Strict):
    since: Length = Field("7d", validate_default=True)
