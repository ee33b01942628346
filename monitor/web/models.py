"""What the page shows, and the API answers."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from monitor.engine.view import Condition
from monitor.mqtt.survey import Survey
from monitor.records import ActionType, Kind, Severity
from monitor.worklist.entry import Status as WorkStatus

Status = Literal["firing", "resolved"]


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
    present: float | None = Field(None, description="Its newest reading, while the alert fires.")
    present_time: AwareDatetime | None = None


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
    summary: str = Field(description="As it was sent.")
    headline: str = Field(description="The strongest cause alone, with no figure that ages.")
    standing: bool = Field(False, description="An anomaly that has been firing for over a day.")
    silenced: bool = Field(False, description="It is firing, and its station is silenced.")
    station: str | None
    channel: str | None
    group: str | None
    causes: list[CauseView]
    faults: list[str] = Field(description="Likeliest first.")
    diagnosis: list[FaultView] = Field(description="The same, with their evidence.")
    members: list[str]
    returns: int = Field(0, description="How often it has come back while it was open.")
    resolution: str | None
    info: dict[str, str] = Field(description="The station's row in the station table.")
    actions: list[ActionView] = Field([], description="Newest first.")


class StationRow(BaseModel):
    station: str
    state: Condition
    index: float | None = Field(description="From 0 to 100; 50 is the threshold.")
    score: float | None
    threshold: float | None
    warmup: float = Field(description="From 0 to 1.")
    group: str | None
    info: dict[str, str]
    silenced: bool
    seen: AwareDatetime | None = Field(description="When a reading last arrived.")
    newest: AwareDatetime | None = Field(description="The time of the newest reading.")
    clock_error_seconds: float = Field(description="Ahead of our clock; 0 if it is believed.")
    clock_frozen: bool
    alerts: list[str] = Field(description="Summaries of its firing alerts, the gravest first.")
    firing: list[AlertView] = Field(exclude=True)


class Fleet(BaseModel):
    states: dict[Condition, int] = Field(
        description="Counts of the stations that match the search."
    )
    total: int = Field(description="Stations that match both the search and the state.")
    stations: list[StationRow]


class ModelView(BaseModel):
    reason: str = Field(description="What was fitted, and why.")
    warning: str | None = Field(description="Why its warm-up looks unfit to learn from.")
    since: AwareDatetime | None
    age_seconds: float = Field(description="In reading time.")
    rows: int
    first: AwareDatetime
    last: AwareDatetime


class ChannelView(BaseModel):
    value: float | None
    time: AwareDatetime | None
    unit: str | None


class StationView(StationRow):
    step_seconds: float | None
    unwatched: dict[str, str] = Field({}, description="Channels that are not scored, and why.")
    readings: dict[str, float | None] = Field(description="Each channel's newest.")
    channels: dict[str, ChannelView] = Field(description="The same, with their times and units.")
    model: ModelView | None
    fit_failure: str | None


class ChannelHistory(BaseModel):
    role: str
    unit: str | None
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
    partial: bool = Field(False, description="A shard of the cluster is left out of these figures.")


class NodeView(BaseModel):
    name: str
    address: str = Field(description="At which the other nodes reach it.")
    shards: list[int]
    answering: bool = Field(description="Whether it is the node that gave this answer.")


class Topics(BaseModel):
    """What a look at the broker's topics has found so far."""

    found: Survey
    listening: bool


class Shift(BaseModel):
    """The firing alerts by who has them, each list the gravest first, and what is muted."""

    untaken: list[AlertView]
    taken: list[AlertView]
    standing: list[AlertView]
    counts: dict[str, int]  # of those three and `mutes`, which may be cut short
    mutes: list[ActionView]  # silences, false-alarm marks and pauses that stand or are to come
    resolved: list[AlertView]


class Impact(BaseModel):
    value: float
    unit: str


class Trend(BaseModel):
    channel: str
    per_day: float
    limit: float | None
    meets_limit: AwareDatetime | None


class Handling(BaseModel):
    action: int
    type: ActionType
    by: str
    time: AwareDatetime
    note: str
    until: AwareDatetime | None


class Repair(BaseModel):
    time: AwareDatetime
    result: str
    saved: Impact | None
    text: str
    by: str
    note: str
    summary: str = Field(description="Of the entry that was closed.")


class Job(BaseModel):
    """An entry of the work list."""

    model_config = ConfigDict(extra="allow")

    station: str
    summary: str
    since: AwareDatetime
    faults: list[str]
    impact: Impact | None
    impact_per_year: Impact | None
    alerts: list[str] = Field(description="Their ids, newest first.")
    check: str | None = Field(description="What to look at first, for the trouble in `summary`.")
    status: WorkStatus
    urgent: bool
    reasons: list[str]
    diagnosis: list[FaultView]
    evidence: list[str]
    trend: Trend | None
    handling: Handling | None
    repair: Repair | None
    seen: int = Field(description="To send with an action on it.")
    info: dict[str, str]


class WorkList(BaseModel):
    counts: dict[WorkStatus, int]
    unsurveyed: int  # stations that have not been looked at since the start
    notes: list[str]  # why some substations cannot be listed for their cooling
    jobs: list[Job]


class Stored(BaseModel):
    """What became of posted readings. A row is one station's readings at one instant."""

    rows: int
    repeated: int = Field(description="Rows that had been taken before, and were skipped.")
    left_out: list[str] = Field(description="Why any rows could not be read.")
