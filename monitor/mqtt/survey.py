"""A brief look at the topics that a broker carries, and the patterns that would read them."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from monitor.config.broker import Broker
from monitor.config.inputs import Input
from monitor.decode.topics import suggest_inputs
from monitor.mqtt.filters import selector
from monitor.mqtt.inbox import Inbox
from monitor.mqtt.sessions import temporary_connection
from monitor.records import format_duration

MAX_TOPICS, MAX_MESSAGES, MAX_BYTES = 2_000, 20_000, 16 * 2**20
_SHOWN_TOPICS, _SUGGESTIONS, _EXAMPLES = 20, 3, 10
_NAME_LENGTH, _PAYLOAD_LENGTH = 200, 60

Payloads = dict[str, list[bytes]]  # the first few of each topic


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
    """Listens for that long."""
    payloads: Payloads = {}
    deadline = time.monotonic() + seconds
    try:
        listen(broker, inputs, payloads, lambda: time.monotonic() < deadline)
    except ConnectionError as error:
        return Survey(str(error), problem=str(error))
    return describe(payloads, inputs, seconds)


def describe(payloads: Payloads, inputs: Sequence[Input], seconds: float) -> Survey:
    """What came in so many seconds of listening."""
    unmatched = {
        topic: examples
        for topic, examples in payloads.items()
        if not any(source.match(topic) for source in inputs)
    }
    seen, matched = len(payloads), len(payloads) - len(unmatched)
    suggestions = tuple(
        _printable(json.dumps(found.settings, ensure_ascii=False))
        for found in suggest_inputs(unmatched)[:_SUGGESTIONS]
    )
    if not seen:
        advice = (
            f"The broker sent nothing in {format_duration(seconds)}. The devices may report less"
            " often, publish to another broker, or be hidden from this user by its access rules."
        )
    else:
        advice = f"Topics seen: {seen}, of which the inputs match {matched or 'none'}."
        if suggestions:
            advice += f" To read others, add under `inputs`: {suggestions[0]}"
    examples = sorted(payloads, key=lambda topic: (topic not in unmatched, topic))[:_SHOWN_TOPICS]
    topics = tuple(
        Topic(
            _printable(topic[:_NAME_LENGTH]),
            _printable(payloads[topic][0][:_PAYLOAD_LENGTH].decode(errors="replace")),
            topic not in unmatched,
        )
        for topic in examples
    )
    return Survey(advice, None, topics, seen, matched, suggestions)


def listen(
    broker: Broker, inputs: Sequence[Input], payloads: Payloads, go_on: Callable[[], bool]
) -> None:
    """Fills `payloads` from `#`, in a session of its own so that the daemon's queue is not touched.

    Raises `ConnectionError`.
    """
    inbox = Inbox()
    select = selector([*(source.filter for source in inputs), "spBv1.0/#"])
    with temporary_connection(broker, inbox) as connection:
        if not connection.accepted:
            raise ConnectionError(connection.ended)
        connection.subscribe(["#"], qos=0)
        size = 0
        while go_on() and inbox.received < MAX_MESSAGES and size < MAX_BYTES:
            if problem := connection.ended or connection.complaint:
                raise ConnectionError(problem)
            connection.wait_and_pump()
            for message in inbox.take(len(inbox)):
                topic, payload = message.topic, message.payload
                size += len(topic) + len(payload)
                examples = payloads.setdefault((select and select(topic)) or topic, [])
                examples += [payload] * (len(examples) < _EXAMPLES)
                if len(payloads) >= MAX_TOPICS:
                    return


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)
