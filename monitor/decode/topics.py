"""Works out the `inputs` that read some traffic: topic patterns, formats and station names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from monitor.config.root import Config
from monitor.decode.decoder import Decoder
from monitor.decode.json_format import load_json
from monitor.decode.values import Rejected
from monitor.records import Message

# Topics that carry commands, settings or a broker's own news.
_NO_READINGS = re.compile(
    r"(?i)^\$|^cmnd/|/bridge(?:/|$)|/\$|/(?:set|get|cmd|command|config|lwt|online|availability)$"
)
_VERB = re.compile(
    r"(?i)sensors?|stat(?:e|us)|data|tele(?:metry)?|up(?:link)?|events?|json|values?|"
)
_ID = re.compile(r"(?!v\d+$).*\d.*")
_STATION_KEY = re.compile(
    r"(?i)(?:dev(?:ice)?|station|node|meter|sensor|)[_-]?(?:id|name|eui)|device"
)
_TIME_KEY = re.compile(r"(?i)(?:received|measured|created)_?at|last_?seen|date_?time|time_stamp")


class Suggestion(NamedTuple):
    settings: dict[str, str]  # an entry of `inputs`
    topics: list[str]  # that it was made from


class _Topic(NamedTuple):
    name: str
    levels: tuple[str, ...]  # those below the level that is being judged
    format: str
    fields: frozenset[str]  # the channels that its payloads name; none for a lone value
    select: str = ""


def suggest_inputs(payloads: Mapping[str, Sequence[bytes]]) -> list[Suggestion]:
    """From some payloads of each topic. The entry for most topics comes first."""
    sparkplug = [topic for topic in payloads if topic.startswith("spBv1.0/")]
    decoder = Decoder(Config.model_validate({"inputs": _PROBES}))
    topics = [
        topic
        for name, examples in payloads.items()
        if name.isprintable() and not re.search(r"[{}+#]|^spBv1.0/", name)
        if not _NO_READINGS.search(name) and (topic := _describe(name, examples, decoder))
    ]
    families: defaultdict[tuple[tuple[str, ...], str, bool, str], list[_Topic]] = defaultdict(list)
    for head, topic in _find_stations(topics, ()):
        families[head, topic.format, bool(topic.fields), topic.select].append(topic)
    found = [Suggestion({"topic": "spBv1.0/#", "format": "sparkplug"}, sparkplug)] * bool(sparkplug)
    for (head, format_, _, select), family in families.items():
        extra = {"format": format_ if format_ != "json" else "", "select": select}
        for tail, members in _tails(family):
            settings = {"topic": "/".join((*head, *tail))} | {k: v for k, v in extra.items() if v}
            found.append(Suggestion(settings, [member.name for member in members]))
    # A pattern that takes the rest of a topic must not take it from a narrower one.
    return sorted(found, key=lambda s: (s.settings["topic"].endswith("...}"), -len(s.topics)))


_PROBES = [{"topic": name, "format": name, "station": "s"} for name in ("json", "senml", "influx")]


def _describe(name: str, payloads: Sequence[bytes], decoder: Decoder) -> _Topic | None:
    """None if no format finds a reading in these payloads."""
    senml = any(re.match(rb'\s*\[.*"(?:bn|n)"\s*:', payload[:300], re.S) for payload in payloads)
    for format_ in ("senml", "json", "influx")[not senml :]:
        samples = [
            s for payload in payloads for s in decoder.decode(Message(format_, payload, 4e9))
        ]
        if fields := frozenset(channel for sample in samples for channel in sample.channels):
            select = _select(payloads) if format_ == "json" else ""
            return _Topic(name, tuple(name.split("/")), format_, fields - {"value"}, select)
    return None


def _select(payloads: Sequence[bytes]) -> str:
    """Renames the keys under which one topic's objects name several stations, or give the time."""
    objects: list[dict[str, Any]] = []
    for payload in payloads:
        with suppress(Rejected):
            objects += [document] if type(document := load_json(payload, 16)) is dict else []
    keys = [key for key in (objects[0] if objects else ()) if all(key in o for o in objects)]
    renamed: dict[str, str] = {}
    for key in keys:
        distinct = len({str(source[key]) for source in objects})
        if _STATION_KEY.fullmatch(key) and 1 < distinct < len(objects):
            renamed |= {"station": f'"{key}"', f'"{key}"': "`null`"}
        elif _TIME_KEY.fullmatch(key):
            renamed |= {"time": f'"{key}"', f'"{key}"': "`null`"}
    if not renamed or {key.lower() for key in keys} & set(renamed):
        return ""
    return f"merge(@, {{{', '.join(f'{new}: {old}' for new, old in renamed.items())}}})"


def _find_stations(
    topics: list[_Topic], head: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], _Topic]]:
    """Each topic's pattern up to its station, and the topic with the levels that remain."""
    children: defaultdict[str, list[_Topic]] = defaultdict(list)
    for topic in topics:
        if topic.levels and len(head) < 20:
            children[topic.levels[0]].append(topic._replace(levels=topic.levels[1:]))
        else:
            yield _place_station(topic)
    if not _alike(children):
        for name, below in children.items():
            yield from _find_stations(below, (*head, name))
        return
    head, below = (*head, "{station}"), [topic for child in children.values() for topic in child]
    while _numbered(below):  # as in plant/north/pump7 and plant/south/pump7
        head, below = (*head, "{station}"), [t._replace(levels=t.levels[1:]) for t in below]
    yield from ((head, topic) for topic in below)


def _alike(children: Mapping[str, list[_Topic]]) -> bool:
    """Stations are siblings that mostly publish the same things."""
    contents = [
        {(t.levels[-1:], field) for t in topics for field in t.fields or [""] * bool(t.levels)}
        for topics in children.values()
    ]
    counts = Counter(item for content in contents for item in content)
    # Lone values under `temp/state` and `flow/state` are channels of one station.
    telling = [{i for i in c if i[1] or not _VERB.fullmatch(i[0][0])} for c in contents]
    shared = sum(2 * sum(counts[item] > 1 for item in c) >= len(c) > 0 for c in telling)
    return shared >= 2 and 2 * shared >= len(children) and not all(map(_VERB.fullmatch, children))


def _numbered(topics: list[_Topic]) -> bool:
    """Whether the next level is still a station's: it holds ids, and is not the channel."""
    return all(
        len(t.levels) > (not t.fields) and _ID.fullmatch(t.levels[0]) and not t.levels[0].isdigit()
        for t in topics
    )


def _place_station(topic: _Topic) -> tuple[tuple[str, ...], _Topic]:
    """For a topic unlike all others: the first level that is an id, or else the last name."""
    levels = tuple(topic.name.split("/"))
    if "{station: " in topic.select or ", station: " in topic.select:
        return levels, topic._replace(levels=())
    names = [place for place, level in enumerate(levels) if not _VERB.fullmatch(level)]
    names = names[: None if topic.fields else -1] or names or [0]
    ids = (place for place in names[1:] if _ID.fullmatch(levels[place]))
    place = next(ids, names[-1])
    return (*levels[:place], "{station}"), topic._replace(levels=levels[place + 1 :])


def _tails(family: list[_Topic]) -> Iterator[tuple[tuple[str, ...], list[_Topic]]]:
    """The rest of the pattern: a level that varies names the channel."""
    by_depth: defaultdict[int, list[_Topic]] = defaultdict(list)
    for topic in family:
        by_depth[len(topic.levels)].append(topic)
    if own := by_depth.pop(0, None):
        yield (), own
    if len(by_depth) > 1:
        yield ("{channel...}",), [topic for topics in by_depth.values() for topic in topics]
        return
    for topics in by_depth.values():
        tails = sorted({topic.levels for topic in topics})
        if topics[0].fields and all(_VERB.fullmatch(level) for tail in tails for level in tail):
            yield from ((tail, [t for t in topics if t.levels == tail]) for tail in tails)
            continue
        columns = [set(column) for column in zip(*tails, strict=True)]
        pattern = [min(column) if len(column) == 1 else "{channel}" for column in columns]
        if "{channel}" not in pattern and not topics[0].fields:
            named = [place for place, level in enumerate(pattern) if not _VERB.fullmatch(level)]
            pattern[named[-1] if named else -1] = "{channel}"
        yield tuple(pattern), topics
