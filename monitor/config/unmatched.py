"""Finds settings that have no effect, and station names that are likely to be slips."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from monitor.config.channels import formula_names
from monitor.config.detection import Detection
from monitor.config.root import Config
from monitor.config.worklist import FIGURES

_MOST_LOOKALIKES = 5


def unmatched_channels(config: Config, stations: Mapping[str, Iterable[str]]) -> list[str]:
    """A sentence for each name or pattern that no station it applies to has, and for lookalikes.

    `stations` gives each station's channel names. Groups without stations are not judged.
    """
    by_group: dict[str | None, set[str]] = {}
    for station, channels in stations.items():
        names = by_group.setdefault(config.group_of(station), set())
        names.update(channels, config.info_for(station))  # formulas also use the station table
    everywhere = set[str]().union(*by_group.values())
    named: dict[str, bool] = {}
    for group, own in by_group.items():
        settings = config if group is None else config.groups[group]
        folded = {name.casefold() for name in (*own, *settings.derived)}
        for name in _named_channels(settings):
            key = name.casefold()
            found = key in folded or any(fnmatchcase(other, key) for other in folded)
            borrowed = settings.channel(name).source and name in everywhere
            named[name] = named.get(name, False) or found or bool(borrowed)
    lines = [_sentence(name, everywhere) for name, found in named.items() if not found]
    lines += lookalike_stations(stations)
    return lines + [
        f"The impact `{text}` can never be worked out: no station has {name}.{hint}"
        for text, name, hint in unknown_in_impact(config, by_group)
    ]


def unknown_in_impact(
    config: Config, known: Mapping[str | None, Iterable[str]]
) -> Iterator[tuple[str, str, str]]:
    """A formula, a name in it that is unknown in all its groups, and a hint at the right one.

    `known` gives the channels and the table's columns, by group.
    """
    by_formula: dict[str, set[str]] = {}
    for group, names in known.items():
        settings = config if group is None else config.groups[group]
        if text := settings.worklist.impact:
            by_formula.setdefault(text, set(FIGURES)).update(names, settings.derived)
    for text, names in by_formula.items():
        for name in formula_names(text):
            if name.removeprefix("expected.") not in names:
                yield text, name, _hint(name, names)


def lookalike_stations(stations: Iterable[str]) -> list[str]:
    """A sentence for each few names that differ only in letter case or width."""
    spellings: dict[str, str] = {}  # the first of each
    alike: dict[str, list[str]] = {}
    for name in stations:
        first = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        if first != name:
            alike.setdefault(first, [first]).append(name)
    return [
        f"The stations {' and '.join(sorted(names)[:4])} differ only in letter case or width."
        " If they are one, spell it one way at the source."
        for names in alike.values()
    ][:_MOST_LOOKALIKES]


def _named_channels(settings: Detection) -> Iterator[str]:
    for name, channel in settings.channels.items():
        if channel.role != "ignore":  # those never reach a station
            yield name
        if channel.when:
            yield channel.when.channel
    for text in settings.derived.values():
        yield from formula_names(text)


def _sentence(name: str, known: set[str]) -> str:
    return f"The config names the channel {name}, which no station has.{_hint(name, known)}"


def _hint(name: str, known: set[str]) -> str:
    close = difflib.get_close_matches(name, sorted(known - {name})[:1000], n=1, cutoff=0.75)
    return f" Did you mean {close[0]}?" if close else ""
