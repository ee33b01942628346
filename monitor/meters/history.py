"""Each substation's usage, from the stored history."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from monitor.diagnosis.meanings import channels_by_meaning
from monitor.engine.view import EngineView, StationView
from monitor.series import Series, merge
from monitor.store import history
from monitor.store.sql import Damaged, Database
from monitor.worklist import usage
from monitor.worklist.readings import MARGIN, Readings
from monitor.worklist.usage import Usage

_BATCH = 500  # stations
_MOST_STEPS = 200_000  # of one station; of more, an even choice is read


def stored_usages(
    view: EngineView,
    connect: Callable[[], AbstractContextManager[Database]],
    unstored: Callable[[Sequence[str]], Mapping[str, list[Series]]],
    since: float,
    until: float,
) -> Iterator[tuple[str, Usage | str]]:
    """Stations with their usage, or why they have none. `unstored` gives their newest steps."""
    names = view.names()
    for first in range(0, len(names), _BATCH):
        substations = []
        for station in filter(None, map(view.station, names[first : first + _BATCH])):
            if lack := usage.lack_of(channels_by_meaning(station.readings(), station.settings)):
                yield station.name, lack
            else:
                substations.append(station)
        # These come first, so that steps which are stored meanwhile are not missed.
        newest = unstored([station.name for station in substations])
        with connect() as db:
            for station in substations:
                yield station.name, _usage(db, station, newest[station.name], since, until)


def _usage(
    db: Database, station: StationView, newest: list[Series], since: float, until: float
) -> Usage | str:
    margin = MARGIN + 2 * (station.step or 0)
    try:
        parts = history.read_between(
            db, station.name, since - margin, until + margin, most=_MOST_STEPS
        )
    except Damaged as error:
        return f"has a damaged record: {error}"
    if not parts + newest:
        return "has no readings in this period"
    units = {name: channel.unit for name, channel in station.channels().items() if channel.unit}
    readings = Readings(merge([*parts, *newest]), station.settings, units)
    return usage.usage_or_reason(readings.rates(), readings.channels)
