"""The engine as the outside sees it: snapshots, which any thread may read at any time.

Only `publishing.py` writes them.
"""

from collections import Counter
from collections.abc import Mapping
from math import isfinite
from typing import Literal, NamedTuple

from monitor.config.detection import Detection
from monitor.config.root import Config
from monitor.engine.station import LastScore, Pauses
from monitor.model.model import Model
from monitor.records import Action, Alert, Finding, Value
from monitor.steps.channels import Reading

Condition = Literal["firing", "silent", "unwatched", "paused", "warming", "pending", "healthy"]

QUIET_AFTER = 86400.0  # from which a firing anomaly stops reminding


class ChannelView(NamedTuple):
    value: float | None  # the newest reading, and its time
    time: float | None
    unit: str | None


class Trouble(Value, frozen=True):
    """A station's alerts, and what operators have done about them."""

    firing: tuple[Alert, ...] = ()
    standing: tuple[Alert, ...] = ()  # those that have closed while their trouble goes on
    findings: Mapping[str, Finding] = {}  # what is found now, by the id of the alert on it
    silences: tuple[Action, ...] = ()  # some may be over
    is_silent: bool = False  # a `silent` alert on the whole station is firing
    is_held_back: bool = False  # a finding has no alert, and no one has called it a false alarm


class StationView(Value, frozen=True):
    """A station as it was after its last change."""

    name: str
    group: str | None
    info: Mapping[str, str]  # its row in the station table
    settings: Detection
    step: float | None
    newest: float | None  # the time of its newest reading
    seen: float | None  # when a message last arrived
    pace: float | None  # the seconds between its reports, if they come at a fixed pace
    clock_error: float  # seconds by which its clock is ahead of ours; 0 if it is believed
    clock_frozen: bool
    latest: Mapping[str, Reading]  # by channel
    unwatched: Mapping[str, str]  # channels that reach us and are not judged, with the reasons
    model: Model | None
    model_since: float | None
    fit_failure: str | None
    warmup: float  # from 0 to 1
    last_score: LastScore | None
    scored_until: float  # the time of our clock after which that score is outdated
    is_overdue: bool
    is_pending: bool  # trouble has not yet lasted long enough to alert
    trouble: Trouble
    pauses: Pauses | None  # of its group

    @property
    def score(self) -> float | None:
        return self.last_score.score if self.last_score else None

    @property
    def threshold(self) -> float | None:
        return self.last_score.threshold if self.last_score else None

    @property
    def index(self) -> float | None:
        """The score from 0 to 100, where 50 is the threshold."""
        model, last = self.model, self.last_score
        return model.index(last.score, last.threshold) if model and last else None

    @property
    def model_age(self) -> float | None:
        """The readings' time since the model took effect."""
        since, newest = self.model_since, self.newest
        return since and (newest - since if newest and newest > since else 0.0)

    @property
    def alerts(self) -> tuple[Alert, ...]:
        """Those that are firing."""
        return self.trouble.firing

    @property
    def standing(self) -> tuple[Alert, ...]:
        return self.trouble.standing

    def readings(self) -> dict[str, float]:
        """Each channel's newest value, which may be NaN."""
        return {name: reading.value for name, reading in self.latest.items()}

    def channels(self) -> dict[str, ChannelView]:
        return {
            name: ChannelView(finite(r.value), finite(r.time), r.unit(self.settings.channel(name)))
            for name, r in sorted(self.latest.items())
        }

    def silenced(self, now: float) -> bool:
        return any(silence.covers(now) for silence in self.trouble.silences)

    def condition(self, now: float) -> Condition:
        """One word for it. Only a station whose newest steps were scored is `healthy`."""
        paused = self.pauses is not None and self.pauses.cover(now, now)
        if self.trouble.is_silent or (self.is_overdue and not paused):
            return "silent"
        if self.trouble.firing:
            return "firing"
        if paused:
            return "paused"
        if self.model is None and not self.unwatched:
            return "warming"
        if self.unwatched or now > self.scored_until:
            return "unwatched"
        return "pending" if self.is_pending or self.trouble.is_held_back else "healthy"

    def is_judged(self, now: float) -> bool:
        """Whether it has a model, and is not silent, paused or unwatched."""
        return self.condition(now) in ("healthy", "pending", "firing") and self.model is not None


class EngineView:
    """The newest snapshots. Each attribute is replaced whole, as is each entry of `by_name`."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.reloading = False  # some stations have yet to take on that config
        self.now = 0.0  # our clock at the newest input
        self.counts: Counter[str] = Counter()  # of `steps`, `scored`, `fits`, `evicted` and so on
        self.rejections: Counter[str] = Counter()  # readings that were not scored, by reason
        self.waiting_steps = self.waiting_fits = 0
        self.overloaded = False  # so many steps wait that no more messages should be taken
        self.pauses: Mapping[str, Pauses] = {}  # of the groups that have any
        self.alerts: Mapping[str, Alert] = {}  # the firing ones, by id
        self.stations_of_alerts: Mapping[str, str | None] = {}  # their stations' present names
        self.by_name: dict[str, StationView] = {}

    def __len__(self) -> int:
        return len(self.by_name)

    def __bool__(self) -> bool:
        return True

    def names(self) -> list[str]:
        return list(self.by_name)

    def stations(self) -> list[StationView]:
        return list(self.by_name.values())

    def station(self, name: str) -> StationView | None:
        return self.by_name.get(name)

    def paused_groups(self, now: float) -> Mapping[str, Literal["command", "season"]]:
        return {
            name: "command" if pauses.by_command(now) else "season"
            for name, pauses in self.pauses.items()
            if pauses.cover(now, now)
        }

    def firing(self) -> list[Alert]:
        return list(self.alerts.values())

    def alert(self, id: str) -> Alert | None:
        """The firing alert with this id."""
        return self.alerts.get(id)

    def present(self, alert: Alert) -> Finding | None:
        """What the rule behind an alert finds now, if its trouble goes on."""
        station = self._station_of(alert)
        return station.trouble.findings.get(alert.id) if station else None

    def has_fired_for_a_day(self, alert: Alert) -> bool:
        """Whether this is an anomaly that has been firing for over a day."""
        station = self._station_of(alert)
        lasted = station.newest - alert.started if station and station.newest else 0
        return alert.kind == "anomaly" and alert.status == "firing" and lasted > QUIET_AFTER

    def is_silenced(self, alert: Alert, now: float) -> bool:
        station = self._station_of(alert)
        return station is not None and station.silenced(now)

    def _station_of(self, alert: Alert) -> StationView | None:
        return self.by_name.get(self.stations_of_alerts.get(alert.id) or alert.station or "")


def finite(value: float) -> float | None:
    return value if isfinite(value) else None
