"""Finds settings that have no effect, because no station has the channel that they name."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from monitor.config.channels import formula_names
from monitor.config.detection import Detection
from monitor.config.root import Config


def unmatched_channels(config: Config, stations: Mapping[str, Iterable[str]]) -> list[str]:
    """A sentence for each name or pattern that no station it applies to has.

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
    return [_sentence(name, everywhere) for name, found in named.items() if not found]


def _named_channels(settings: Detection) -> Iterator[str]:
    for name, channel in settings.channels.items():
        if channel.role != "ignore":  # those never reach a station
            yield name
        if channel.when:
            yield channel.when.channel
    for text in settings.derived.values():
        yield from formula_names(text)


def _sentence(name: str, known: set[str]) -> str:
    close = difflib.get_close_matches(name, sorted(known - {name})[:1000], n=1, cutoff=0.75)
    hint = f" Did you mean {close[0]}?" if close else ""
    return f"The config names the channel {name}, which no station has.{hint}"
