"""The stations and groups that are being watched: their coming, going and changing."""

import sys
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from msgspec import field

from monitor.alerts.log import AlertLog
from monitor.alerts.merging import Merging, MergingState
from monitor.alerts.owner import Alerts
from monitor.alerts.state import AlertsState
from monitor.config.root import Config
from monitor.engine.queue import Work
from monitor.engine.station import Group, LastScore, Station, name_hash
from monitor.engine.training_state import TrainingState
from monitor.model.model import Model
from monitor.records import State
from monitor.rules.rule import GroupRule, Rule
from monitor.rules.table import GROUP_RULES, RULES
from monitor.steps.context import Feed, SharedContext
from monitor.steps.duplicates import RecentHashes
from monitor.steps.rows import RecentRows
from monitor.steps.setup import Setup
from monitor.steps.stream import Stream, StreamState

REJECTIONS = (
    "duplicate", "late", "outdated", "too_many_stations", "too_many_channels",
    "counter_jump", "counter_burst",
)  # fmt: skip


class FleetState(State):
    sequence: int = 0  # counts inputs, so that results can be put in their order
    listened: float = 0.0  # the listening clock: it stands still while we could not have heard
    now: float = 0.0
    crowded: float | None = None  # when a station last met `bounds.stations`
    evicted: RecentHashes = field(default_factory=RecentHashes)  # of names that made room
    feeds: dict[str, Feed] = {}
    recent: RecentHashes = field(default_factory=RecentHashes)
    merging: MergingState = field(default_factory=MergingState)
    waiting: list[Work] = []  # these two are filled only for storing
    failures: dict[str, str] = {}


class StationParts(NamedTuple):
    """All the state of one station."""

    name: str
    origin: int
    stream: StreamState
    rows: RecentRows
    alerts: AlertsState
    rules: dict[str, Rule]
    training: TrainingState
    last_score: LastScore | None = None
    residuals: tuple[Model, int, bytes] | None = None


class GroupParts(NamedTuple):
    alerts: AlertsState
    rules: dict[str, GroupRule]
    training: TrainingState


class Fleet:
    def __init__(
        self, config: Config, state: FleetState, log: AlertLog, groups: dict[str, GroupParts]
    ) -> None:
        self.state, self._log = state, log
        self.stations: dict[str, Station] = {}
        self.groups: dict[str, Group] = {}
        self.outdated: dict[str, Station] = {}  # those that a reload has not reached yet
        self.changed: dict[int, Station] = {}  # by origin: those that differ from what is stored
        # The names of those that differ from their snapshot, oldest first.
        self.unpublished: dict[str, None] = {}
        self.gone: dict[str, list[Station]] = {}  # retired, with steps that are not yet stored
        self.before_change: Callable[[Station], None] | None = None  # for a checkpoint under way
        self.counts: Counter[str] = Counter()  # of steps, fits, errors and the like
        self.rejections = Counter(dict.fromkeys(REJECTIONS, 0))  # of readings
        self.unwatched: set[str] = set()  # stations that may have a channel which is not judged
        self._newcomers: OrderedDict[str, None] = OrderedDict()  # names, the oldest first
        self._configure(config, groups)

    def reconfigure(self, config: Config) -> None:
        """Gives the groups their new settings. Each station keeps its old ones until `renew`."""
        parts = {n: GroupParts(g.alerts.state, g.rules, g.training) for n, g in self.groups.items()}
        self._configure(config, parts)
        self.outdated = dict(self.stations)

    def _configure(self, config: Config, parts: dict[str, GroupParts]) -> None:
        state, groups = self.state, {}
        self.config, self.context = config, SharedContext(config, state.feeds)
        state.feeds = self.context.feeds
        common = config.retention, config.bounds.channels, self.context, state.recent
        self._setups = {
            name: Setup(settings, *common, self.rejections, self.unwatched)
            for name, settings in [(None, config), *config.groups.items()]
        }
        self.merging = Merging(config, state.merging, self._log, self.stations)
        self._hold_shared = self.merging.hold
        for name, settings in config.groups.items():
            own = parts.get(name) or GroupParts(AlertsState(), {}, TrainingState())
            rules = {key: own.rules.get(key) or rule() for key, rule in GROUP_RULES.items()}
            alerts = Alerts(self._log, own.alerts, settings, group=name)
            members = self.groups[name].members if name in self.groups else {}
            zone = config.timezone
            groups[name] = Group(name, settings, zone, alerts, rules, own.training, members)
        self.groups = groups

    def to_change(self, station: Station) -> Station:
        """Notes that the station is about to change, for the next checkpoint and snapshot."""
        self.unpublished[station.name] = None
        if station.origin not in self.changed:
            if self.before_change:
                self.before_change(station)
            self.changed[station.origin] = station
        return station

    def discover(self, name: str) -> Station:
        stream, rows = StreamState(), RecentRows()
        stream.arrivals.heard = self.state.listened
        # Or a fleet just over the bound would keep evicting the station that is to report next.
        stream.arrivals.returned = name_hash(name) in self.state.evicted
        origin = self.state.sequence
        parts = StationParts(name, origin, stream, rows, AlertsState(), {}, TrainingState())
        return self.add(parts)

    def add(self, parts: StationParts) -> Station:
        name, config = sys.intern(parts.name), self.config
        group_name, info = config.group_of(name), config.info_for(name)
        group, setup = self.groups.get(group_name or ""), self._setups[group_name]
        stream, settings = Stream(name, parts.stream, parts.rows, info, setup), setup.settings
        names = name, group_name, stream
        alerts = Alerts(self._log, parts.alerts, settings, *names, self._hold_shared)
        rules = {key: parts.rules.get(key) or rule() for key, rule in RULES.items()}
        station = self.stations[name] = self.changed[parts.origin] = Station(
            name, parts.origin, settings, group, stream, alerts, rules, parts.training,
            parts.last_score, parts.residuals,
        )  # fmt: skip
        self.unpublished[name] = None
        if group:
            group.members[name] = station
        if not stream.arrivals.established:
            self._newcomers[name] = None
        return station

    def renew(self, name: str) -> Station:
        """Replaces an outdated station with one that has its state, under the present settings."""
        old = self.to_change(self.outdated.pop(name))
        new = self.add(_parts_of(old))
        if old.group and old.group.members[name] is old:
            del old.group.members[name]
        return new

    def rename(self, station: Station, name: str) -> Station:
        """Returns the station that takes its place, with its state."""
        self.remove(station)
        for earlier in self.gone.pop(station.name, ()):  # as the stored history of that name does
            earlier.name = name
            self.gone.setdefault(name, []).append(earlier)
        return self.add(_parts_of(station)._replace(name=name))

    def remove(self, station: Station) -> None:
        del self.stations[station.name]
        if station.group:
            del station.group.members[station.name]
            station.group.forget(station.name)
        self._newcomers.pop(station.name, None)

    def eviction_candidate(self) -> Station | None:
        """The oldest that can make room: seen once or twice, with no model, alert or action."""
        while self._newcomers:
            station = self.stations[self._newcomers.popitem(last=False)[0]]
            arrivals, alerts = station.stream.arrivals, station.alerts.state
            settled = arrivals.established or arrivals.returned or station.training.model
            if arrivals.live and not (settled or alerts.cases or alerts.actions):
                self.state.evicted.repeats(name_hash(station.name))
                return station
        return None


def _parts_of(station: Station) -> StationParts:
    stream = station.stream
    return StationParts(
        station.name, station.origin, stream.state, stream.rows, station.alerts.state,
        station.rules, station.training, station.last_score, station.residuals,
    )  # fmt: skip
