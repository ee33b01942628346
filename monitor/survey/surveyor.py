"""Gathers what the work list needs to know of each station, for the daemon and for `replay`."""

from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import takewhile

from msgspec import json

from monitor.config.detection import Detection
from monitor.diagnosis.faults import likely_faults
from monitor.diagnosis.meanings import channels_by_meaning
from monitor.engine.view import EngineView, StationView
from monitor.records import ActionType, Alert
from monitor.runtime.archive import Archive
from monitor.series import Series, merge
from monitor.store import actions, alerts, history
from monitor.store.sql import Damaged, Database, readable
from monitor.worklist import cooling
from monitor.worklist.case import LOOK_BACK, Case
from monitor.worklist.entry import Entry, Record, ranked
from monitor.worklist.ranking import Peers, peers_of, station_notes
from monitor.worklist.readings import Readings
from monitor.worklist.survey import survey
from monitor.worklist.usage import is_substation

_MOST_STEPS = 20_000  # of one station at once; of more, an even choice is read
_MOST_PEERS = 25  # an even choice of a larger group, which is enough for a median
_MOST_RECORDS = 200  # alerts, and actions, of one station
_ON_JOB: tuple[ActionType, ...] = ("take", "put_off", "close", "retire")

_Surveyed = tuple[str, Entry | None]


class Surveyor:
    """One round of the fleet. What its peers do is worked out once for each group."""

    def __init__(
        self,
        view: EngineView,
        connect: Callable[[], AbstractContextManager[Database]],
        unstored: Callable[[Sequence[str]], Mapping[str, list[Series]]],
    ) -> None:
        """`unstored` gives those stations' steps that are not in the database yet."""
        self.view, self._connect, self._unstored = view, connect, unstored
        self._sound_of = cache(self._sound_of_peers)
        self.unjudged: dict[str, str] = {}  # by station: why its cooling is not judged, or empty

    def entries(self, names: Sequence[str], now: float) -> Generator[_Surveyed, None, None]:
        """Yields each name, with its entry if it has one. The database is open meanwhile."""
        # In this order, steps that a checkpoint stores meanwhile are read twice and not missed.
        unstored = self._unstored(names)
        with self._connect() as db:
            for name in names:
                station = self.view.station(name)
                yield name, self._entry(db, station, unstored[name], now) if station else None

    def record(self, name: str, now: float) -> str | None:
        """What to store with an action on this station's job, if it is on the list."""
        entry = dict(self.entries([name], now))[name]
        return json.encode(entry.record).decode() if entry else None

    def _entry(
        self, db: Database, station: StationView, unstored: list[Series], now: float
    ) -> Entry | None:
        try:
            case = self._case(db, station, unstored, now)
            self.unjudged[station.name] = case.why_unjudged()
            return survey(case, now, self.view.config.timezone)
        except Damaged as error:  # it must neither pass for sound nor hide the rest
            return Entry(station.name, f"Its record is damaged: {error}", now)

    def _case(self, db: Database, station: StationView, unstored: list[Series], now: float) -> Case:
        name, newest = station.name, station.newest or now
        raised = alerts.find_alerts(db, station=name, since=newest - LOOK_BACK, limit=_MOST_RECORDS)
        standing = {alert.id: alert for alert in station.standing}  # these count as still firing
        raised = [standing.pop(alert.id, alert) for alert in raised] + [*standing.values()]
        done = actions.find_actions(db, station=name, limit=_MOST_RECORDS)
        on_job = actions.find_actions(db, station=name, types=_ON_JOB, limit=_MOST_RECORDS)
        # A station that reports again after it was retired is a new one.
        work = [e for e in takewhile(lambda e: e.action.type != "retire", on_job) if not e.undone]
        with readable("a job"):
            records = {e.action.id: json.decode(e.job, type=Record) for e in work if e.job}
        return Case(
            station=name,
            settings=station.settings,
            newest=newest,
            alerts=[self._as_it_stands(alert, station.settings) for alert in raised],
            actions=[entry.action for entry in done if not entry.undone],
            present=station.readings(),
            read=partial(self._read, db, station, unstored),
            peers=partial(self._sound, name),
            info=station.info,
            work=[entry.action for entry in work],
            records=records,
        )

    def _as_it_stands(self, alert: Alert, settings: Detection) -> Alert:
        """With its present size, and the faults that its present evidence fits."""
        present, fired = self.view.present(alert), alert.finding
        if present is None or fired is None:
            return alert
        later = likely_faults(present._replace(size=fired.size, causes=fired.causes), settings)
        faults = later if later and present.running == fired.running else alert.faults
        return replace(alert, finding=fired._replace(size=present.size), faults=faults)

    @cached_property
    def _peers(self) -> dict[Peers, list[StationView]]:
        sets = defaultdict(list)
        for station in self.view.stations():
            for peers in peers_of(station.name, self.view.config):
                sets[peers].append(station)
        return sets

    def _sound(self, name: str, span: float) -> cooling.Sound | None:
        sounds = (self._sound_of(peers, span) for peers in peers_of(name, self.view.config))
        return next(filter(None, sounds), None)

    def _sound_of_peers(self, shared: Peers, span: float) -> cooling.Sound | None:
        members = self._peers[shared]
        # Looked at in strides, so that the first substations found are spread over the group.
        stride = len(members) // _MOST_PEERS + 1
        peers: list[StationView] = []
        for station in (each for first in range(stride) for each in members[first::stride]):
            if is_substation(channels_by_meaning(station.readings(), station.settings)):
                peers.append(station)
            if len(peers) == _MOST_PEERS:
                break
        unstored = self._unstored([peer.name for peer in peers])
        with self._connect() as db:
            ends = [(peer, peer.newest or 0) for peer in peers]
            read = (self._read(db, p, unstored[p.name], end - span, end + 1) for p, end in ends)
            return cooling.sound_of_peers(filter(None, (readings.usage for readings in read)))

    def _read(
        self,
        db: Database,
        station: StationView,
        unstored: list[Series],
        first: float,
        end: float,
    ) -> Readings:
        stored = history.read_between(db, station.name, first, end, most=_MOST_STEPS)
        units = {name: channel.unit for name, channel in station.channels().items() if channel.unit}
        return Readings(merge([*stored, *unstored]), station.settings, units).between(first, end)


def unjudged_notes(reasons: Mapping[str, str]) -> list[str]:
    """A line for each reason why stations cannot be listed for their cooling."""
    stations = defaultdict(list)
    for station, reason in reasons.items():
        if reason:
            stations[f"cooling not judged, as it {reason}"].append(station)
    return station_notes(stations)


def work_list(archive: Archive) -> tuple[list[Entry], list[str]]:
    """The stations that need a visit, and why others are not judged. For the engine's thread."""
    view = archive.view

    def unstored(names: Sequence[str]) -> dict[str, list[Series]]:
        return {name: archive.unstored(name, unclosed=True) for name in names}

    surveyor = Surveyor(view, lambda: nullcontext(archive.db), unstored)
    entries = (e for name in view.names() for _, e in surveyor.entries([name], view.now) if e)
    return [entry for entry in ranked(entries) if entry.due], unjudged_notes(surveyor.unjudged)
