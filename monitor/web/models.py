"""What the page and the API show and take, and the backend that provides it."""

from datetime import datetime
from typing import Annotated, Literal, Protocol, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from monitor.config.root import Config
from monitor.config.values import PositiveDuration
from monitor.records import ActionType, Kind, Severity, UserError

State = Literal["firing", "silent", "unwatched", "pending", "healthy", "warming", "paused"]
Status = Literal["firing", "resolved"]
Name = Annotated[str, Field(min_length=1, max_length=1000)]


def _not_blank(name: str) -> str:
    if not any(letter.isalnum() for letter in name):
        raise ValueError("give your name")
    return name.strip()


def _in_this_age(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 2200:
        raise ValueError("this is not in our age; check its year")
    return moment


def epoch_of(moment: datetime | None, zone: ZoneInfo) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp() if moment else None


Moment = Annotated[
    datetime,
    AfterValidator(_in_this_age),
    Field(description="Without a zone, in the config's `timezone`."),
]
Person = Annotated[
    str, Field(max_length=100, description="Who does it."), AfterValidator(_not_blank)
]

# Per action: the fields that it needs, and those that it may have.
FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "acknowledge": ({"alert"}, set()),
    "confirm": ({"alert"}, set()),
    "false_alarm": ({"alert"}, {"duration"}),
    "accept": ({"alert"}, set()),
    "silence": ({"station", "duration"}, {"start"}),
    "pause": ({"group"}, set()),
    "resume": ({"group"}, set()),
    "reset": ({"station"}, {"channel"}),
    "rename": ({"station", "new_name"}, set()),
    "retire": ({"station"}, set()),
}


class NotFound(UserError):
    pass


class Command(BaseModel):
    """`alert` names the subject of a verdict, `group` of pause and resume, else `station`."""

    model_config = ConfigDict(extra="forbid")

    type: ActionType
    by: Person = "api"
    note: str = Field("", max_length=1000)
    alert: Name | None = None
    station: Name | None = None
    group: Name | None = None
    channel: Name | None = Field(None, description="Of a reset: only this sensor is relearnt.")
    new_name: Name | None = None
    start: Moment | None = None
    duration: PositiveDuration | None = Field(
        None, json_schema_extra={"anyOf": [{"type": "string"}], "examples": ["4h"]}
    )

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        needed, optional = FIELDS[self.type]
        given = {name for name, value in self if value is not None} - {"type", "by", "note"}
        if missing := needed - given:
            raise ValueError(f"{self.type} needs `{min(missing)}`")
        if extra := given - needed - optional:
            raise ValueError(f"{self.type} takes no `{min(extra)}`")
        return self


class Undo(BaseModel):
    by: Person = "api"


class ActionView(BaseModel):
    id: int
    type: ActionType
    by: str
    time: AwareDatetime
    note: str
    station: str | None
    group: str | None
    alert: str | None
    channel: str | None
    new_name: str | None
    start: AwareDatetime | None
    end: AwareDatetime | None
    undoable: bool
    undone: AwareDatetime | None
    undone_by: str | None


class CauseView(BaseModel):
    channel: str
    observed: float | None
    expected: float | None
    feature: str = Field(description="What the two numbers measure.")
    unit: str | None


class FaultView(BaseModel):
    name: str
    text: str
    check: str = Field(description="What a technician should look at first.")


class AlertView(BaseModel):
    id: str
    status: Status
    kind: Kind
    severity: Severity
    time: AwareDatetime = Field(description="Of its latest change.")
    started: AwareDatetime = Field(description="When it fired.")
    onset: AwareDatetime = Field(description="When the deviation began.")
    summary: str
    station: str | None
    channel: str | None
    group: str | None
    causes: list[CauseView]
    faults: list[str] = Field(description="Likeliest first.")
    diagnosis: list[FaultView] = Field(description="The same, with their evidence.")
    members: list[str]
    resolution: str | None
    info: dict[str, str] = Field(description="The station's row in the station table.")
    actions: list[ActionView] = Field([], description="Newest first.")


class StationRow(BaseModel):
    station: str
    state: State
    index: float | None = Field(description="From 0 to 100; 50 is the threshold.")
    score: float | None
    threshold: float | None
    warmup: float = Field(description="From 0 to 1.")
    group: str | None
    info: dict[str, str]
    silenced: bool
    seen: AwareDatetime | None = Field(description="When a reading last arrived.")
    newest: AwareDatetime | None = Field(description="The time of the newest reading.")
    alerts: list[str] = Field(description="Summaries of its firing alerts.")


class Fleet(BaseModel):
    states: dict[State, int] = Field(description="Counts of the stations that match the search.")
    total: int = Field(description="Stations that match both the search and the state.")
    stations: list[StationRow]


class ModelView(BaseModel):
    reason: str = Field(description="What was fitted, and why.")
    since: AwareDatetime | None
    age_seconds: float = Field(description="In reading time.")
    rows: int
    first: AwareDatetime
    last: AwareDatetime


class StationView(StationRow):
    step_seconds: float | None
    readings: dict[str, float | None] = Field(description="Each channel's newest.")
    model: ModelView | None
    fit_failure: str | None


class ChannelHistory(BaseModel):
    role: str
    unit: str | None = None
    min: float | None
    max: float | None
    observed: list[float | None]
    expected: list[float | None] | None


class History(BaseModel):
    """A value per step in each list. Times are epoch seconds, and null is missing."""

    start: float
    end: float
    times: list[float]
    score: list[float | None]
    threshold: list[float | None]
    channels: dict[str, ChannelHistory]


class Rejection(BaseModel):
    reason: str
    count: int
    examples: list[str]


class Overview(BaseModel):
    problems: list[str] = Field(description="What keeps readings out, or alerts in.")
    topics: list[str]
    messages: int
    firing: int
    rejections: list[Rejection]
    paused_groups: list[str]


class Backend(Protocol):
    """Raises `UserError` for a wrong request, and `TimeoutError` when the engine is too busy."""

    @property
    def config(self) -> Config: ...

    def metrics(self) -> bytes: ...

    def health(self) -> tuple[bool, str]:
        """Never blocks, nor does `readiness`."""

    def readiness(self) -> tuple[bool, str]: ...

    def overview(self) -> Overview: ...

    def fleet(self, search: str, state: State | None, offset: int, limit: int) -> Fleet: ...

    def station(self, name: str) -> StationView: ...

    def history(self, name: str, end: float | None, span: float | None) -> History: ...

    def alerts(self, station: str | None, status: Status | None, limit: int) -> list[AlertView]: ...

    def alert(self, id: str) -> AlertView: ...

    def actions(self, station: str | None, limit: int) -> list[ActionView]: ...

    def act(self, command: Command) -> ActionView: ...

    def undo(self, id: int, by: str) -> ActionView: ...
