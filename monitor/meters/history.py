"""Each substation's usage, from the stored history."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from monitor.diagnosis.meanings import channels_by_meaning
from monitor.engine.view import EngineView
from monitor.series import Series, merge
from monitor.store import history
from monitor.worklist import usage
from monitor.worklist.readings import MARGIN, Readings
from monitor.worklist.usage import Usage

_BATCH = 500  # stations
_MOST_STEPS = 200_000  # of one station; of more, an even choice is read


def stored_usages(
    view: EngineView,
    connect: Callable[[], AbstractContextManager[sqlite3.Connection]],
    unstored: Callable[[Sequence[str]], Mapping[str, list[Series]]],
    since: float,
    until: float,
) -> Iterator[tuple[str, Usage | str]]:
    """Stations with their usage, or why they have none. `unstored` gives their newest steps."""
    names = list(view.names())
    for first in range(0, len(names), _BATCH):
        batch = names[first : first + _BATCH]
        newest = unstored(batch)  # first, so that steps which are stored meanwhile are not missed
        with connect() as db:
            for station in filter(None, map(view.station, batch)):
                view.give_way()
                name, channels = station.name, station.channels()
                if lack := usage.lack_of(channels_by_meaning(channels, station.settings)):
                    yield name, lack
                    continue
                try:
                    parts = history.read_between(
                        db, name, since - MARGIN, until + MARGIN, most=_MOST_STEPS
                    )
                except sqlite3.DatabaseError as error:
                    yield name, f"has a damaged record: {error}"
                    continue
                units = {key: channel.unit for key, channel in channels.items() if channel.unit}
                readings = Readings(merge([*parts, *newest[name]]), station.settings, units)
                yield name, usage.usage_or_reason(readings.rates(), readings.channels)
