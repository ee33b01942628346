"""Steps that wait to be judged.

Stations that are judged together, as peers or by one model, share a queue, since their order
matters. A queue whose next step needs a model that is still being fitted waits, and others go on.
"""

from collections import deque
from collections.abc import Iterator

from monitor.engine.station import Group, Station
from monitor.engine.training_state import PlannedFit
from monitor.records import State
from monitor.steps.builder import LateSteps, Step

Owner = Station | Group


class Work(State, array_like=True):
    """A step that has closed, word that a peer's next step has opened, or both; or late steps."""

    sequence: int  # of the input that caused it, and our clock at that time
    now: float
    station: str
    step: Step | None
    opened: float | None = None  # the start of that step
    late: LateSteps | None = None

    @property
    def steps(self) -> int:
        return self.late.count if self.late else self.step is not None


def _owner(station: Station) -> Owner:
    return station.peers or station.pool or station


class StepQueues:
    def __init__(self) -> None:
        self.waiting = 0  # steps in all queues
        self.late: dict[str, list[LateSteps]] = {}  # those among them that came late, by station
        self._queues: dict[Owner, deque[Work]] = {}
        self._ready: dict[Owner, None] = {}
        self._blocked: dict[str, list[Owner]] = {}  # by the key of the model
        self._background: set[str] = set()  # the keys among those that need not be waited for

    def __iter__(self) -> Iterator[Work]:
        return (work for queue in self._queues.values() for work in queue)

    @property
    def any_ready(self) -> bool:
        return bool(self._ready)

    def add(self, station: Station, work: Work) -> None:
        owner = _owner(station)
        if (queue := self._queues.get(owner)) is None:
            queue = self._queues[owner] = deque()
            self._ready[owner] = None
        queue.append(work)
        self.waiting += work.steps
        if work.late:
            self.late.setdefault(work.station, []).append(work.late)

    def done(self, work: Work) -> None:
        """Call for each entry that was taken and is not put back."""
        self.waiting -= work.steps
        if work.late:
            del self.late[work.station][0]
            if not self.late[work.station]:
                del self.late[work.station]

    def take_ready(self, most: float, until: float) -> list[tuple[Owner, list[Work]]]:
        """The heads of queues that can go on, with at most so many entries in all.

        Entries that were caused by inputs after the one numbered `until` stay.
        """
        taken = []
        for owner in self._ready:
            if most <= 0:
                break
            queue = self._queues[owner]
            works: list[Work] = []
            while queue and len(works) < most and queue[0].sequence <= until:
                works.append(queue.popleft())
            if works:
                taken.append((owner, works))
                most -= len(works)
        return taken

    def put_back(self, owner: Owner, rest: list[Work], wanted: PlannedFit | None) -> None:
        """Ends a turn of this queue. `rest` was not judged, as it waits for the `wanted` fit."""
        queue = self._queues[owner]
        queue.extendleft(reversed(rest))
        del self._ready[owner]
        if wanted:
            self._blocked.setdefault(wanted.key, []).append(owner)
            if wanted.effective is None:
                self._background.add(wanted.key)
        elif queue:
            self._ready[owner] = None
        else:
            del self._queues[owner]

    def wake(self, key: str) -> None:
        self._background.discard(key)
        self._ready.update((o, None) for o in self._blocked.pop(key, ()) if o in self._queues)

    def wake_background(self) -> None:
        for key in sorted(self._background):
            self.wake(key)

    def wake_all(self) -> None:
        self._ready, self._blocked, self._background = dict.fromkeys(self._queues), {}, set()

    def remove(self, station: Station) -> list[Work]:
        """Takes out a station's entries."""
        owner = _owner(station)
        queue = self._queues.pop(owner, ())
        self._ready.pop(owner, None)
        if others := deque(work for work in queue if work.station != station.name):
            self._queues[owner], self._ready[owner] = others, None
        own = [work for work in queue if work.station == station.name]
        for work in own:
            self.done(work)
        return own
