"""Searches and ranks the fleet."""

import heapq
import time
import unicodedata
from collections.abc import Iterator
from typing import get_args

from monitor.engine.view import Condition, EngineView
from monitor.web.views import GRAVITY, JUDGED

Place = tuple[bool, int, int, float, str]  # what a station is sorted by; the last is its name

_URGENCY = {"firing": 0, "silent": 1, "unwatched": 2}
# Accents, and the letters that Unicode does not take apart into a plain one and an accent.
_PLAIN = dict.fromkeys(range(0x300, 0x370), "") | str.maketrans(
    {"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "þ": "th"}
)


def search(
    view: EngineView, text: str, wanted: Condition | None, most: int
) -> tuple[dict[Condition, int], list[Place]]:
    """How many matching stations are in each state, and the first of those in the wanted one."""
    now, search = time.time(), _folded(text).strip()
    words, counts = search.split(), dict.fromkeys(get_args(Condition), 0)

    def ranked() -> Iterator[Place]:
        for station in view.stations():
            name, exact = station.name, False
            if words:
                info = station.info
                text = _folded(" ".join([name, station.group or "", *info.values()]))
                if not all(word in text for word in words):
                    continue
                exact = search in (_folded(name), _folded(info.get("name", "")))
            counts[state := station.condition(now)] += 1
            if wanted in (None, state):
                gravity = min([GRAVITY[alert.severity] for alert in station.alerts], default=0)
                index = station.index if state in JUDGED else None
                by_index = 1 if index is None else -index
                yield not exact, gravity, _URGENCY.get(state, 3), by_index, name

    return counts, heapq.nsmallest(most, ranked())


def _folded(text: str) -> str:
    """In lower case and without accents."""
    text = text.casefold()
    return text if text.isascii() else unicodedata.normalize("NFKD", text).translate(_PLAIN)
