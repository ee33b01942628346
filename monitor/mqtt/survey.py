"""A brief look at the topics that a broker carries, and the patterns that would read them."""

import json
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from monitor.config.broker import Broker
from monitor.config.inputs import Input
from monitor.mqtt.connection import Connection
from monitor.mqtt.filters import selector
from monitor.mqtt.inbox import Inbox

MAX_TOPICS, MAX_MESSAGES, MAX_BYTES = 2_000, 20_000, 16 * 2**20
_SHOWN_TOPICS, _SUGGESTIONS = 20, 3
_NAME_LENGTH, _PAYLOAD_LENGTH = 200, 60


class Topic(NamedTuple):
    name: str
    payload: str  # the start of one
    matched: bool  # by one of the inputs


@dataclass(frozen=True, slots=True)
class Survey:
    advice: str
    problem: str | None = None  # why the broker could not be asked
    topics: tuple[Topic, ...] = ()  # examples, the unmatched first
    seen: int = 0  # distinct topics
    matched: int = 0
    suggestions: tuple[str, ...] = ()  # entries for `inputs`, the one for most topics first


def survey(broker: Broker, inputs: Sequence[Input], seconds: float = 3.0) -> Survey:
    """Listens to `#` in a session of its own, so that the daemon's queue is not touched."""
    try:
        payloads = _listen(broker, [source.filter for source in inputs], seconds)
    except ConnectionError as error:
        return Survey(str(error), problem=str(error))
    unmatched = {
        topic: payload
        for topic, payload in payloads.items()
        if not any(source.match(topic) for source in inputs)
    }
    seen, matched, suggestions = len(payloads), len(payloads) - len(unmatched), suggest(unmatched)
    if not seen:
        advice = (
            f"The broker sent nothing in {seconds:g} s. The devices may report less often,"
            " publish to another broker, or be hidden from this user by its access rules."
        )
    else:
        advice = f"The inputs match {matched or 'none'} of the {seen} topics seen."
        if suggestions:
            advice += f" To read others, add under `inputs`: {suggestions[0]}"
    examples = sorted(payloads, key=lambda topic: (topic not in unmatched, topic))[:_SHOWN_TOPICS]
    topics = tuple(
        Topic(
            _printable(topic[:_NAME_LENGTH]),
            _printable(payloads[topic].decode(errors="replace")),
            topic not in unmatched,
        )
        for topic in examples
    )
    return Survey(advice, None, topics, seen, matched, suggestions)


def _listen(broker: Broker, filters: Sequence[str], seconds: float) -> dict[str, bytes]:
    """The start of a payload for each topic."""
    inbox, client_id = Inbox(), f"stationwatch-{uuid.uuid4().hex[:10]}"
    select = selector(filters)
    payloads: dict[str, bytes] = {}
    with closing(Connection(broker, client_id, inbox, persistent=False)) as connection:
        connection.dial()
        while not (connection.accepted or connection.ended):
            connection.wait_and_pump()
        connection.subscribe(["#"], qos=0)
        deadline, size = time.monotonic() + seconds, 0
        while time.monotonic() < deadline and inbox.received < MAX_MESSAGES and size < MAX_BYTES:
            if problem := connection.ended or connection.complaint:
                raise ConnectionError(problem)
            connection.wait_and_pump()
            for topic, payload, *_ in inbox.take(len(inbox)):
                size += len(topic) + len(payload)
                payloads[(select and select(topic)) or topic] = payload[:_PAYLOAD_LENGTH]
                if len(payloads) >= MAX_TOPICS:
                    return payloads
    return payloads


def suggest(payloads: Mapping[str, bytes]) -> tuple[str, ...]:
    """An input for each family of topics: those of one root, depth and kind of payload."""
    families: dict[tuple[str, int, str], list[list[str]]] = defaultdict(list)
    for topic, payload in payloads.items():
        levels = topic.split("/")
        if topic.startswith(("spBv1.0/", "spBv1/0/")):
            families["", 0, "sparkplug"].append(levels)
        elif len(topic) <= _NAME_LENGTH and topic.isprintable() and not {"{", "}"} & set(topic):
            families[levels[0] * (len(levels) > 1), len(levels), _kind(payload)].append(levels)
    largest = sorted(families, key=lambda key: -len(families[key]))
    entries = [_entry(families[key], key[2]) for key in largest]
    return tuple(dict.fromkeys(entries))[:_SUGGESTIONS]


def _kind(payload: bytes) -> str:
    text = payload.lstrip(b"\xef\xbb\xbf \t\r\n")
    if text.startswith(b"[") and (b'"bn"' in text or b'"n"' in text):
        return "senml"
    if text.startswith((b"{", b"[")):
        return "value" if b'"value"' in text else "json"
    return "influx" if b"=" in text else "value"


def _entry(topics: list[list[str]], kind: str) -> str:
    if kind == "sparkplug":
        return '{topic: "spBv1.0/#", format: sparkplug}'
    levels = list(topics[0])
    varying = [place for place in range(len(levels)) if len({t[place] for t in topics}) > 1]
    places = list(range(len(levels)))
    if kind == "value" and len(levels) > 1:  # a lone number needs its name from the topic
        levels[places.pop()] = "{channel}"
    for place in [place for place in places if place in varying] or places[-1:]:
        levels[place] = "{station}"
    suffix = f", format: {kind}" if kind in ("senml", "influx") else ""
    return f"{{topic: {json.dumps('/'.join(levels), ensure_ascii=False)}{suffix}}}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)
