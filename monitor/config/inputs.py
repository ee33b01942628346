"""Which topics carry readings, and in what format."""

import re
from typing import Any, Literal, Self

import jmespath
from jmespath.functions import Functions, signature
from pydantic import Field, field_validator, model_validator

from monitor.config.values import Name, Names, Section

# Each special level of a topic pattern, and the MQTT wildcard that subscribes to it.
_WILDCARDS = {"+": "+", "#": "#", "{station}": "+", "{channel}": "+", "{channel...}": "#"}


class SelectFunctions(Functions):
    """What `select` offers beyond JMESPath, which cannot turn a key into a value."""

    @signature({"types": ["string"]}, {"types": ["object"]})
    def _func_keys_as(self, field: str, parent: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            {**child, field: key}
            for key, children in parent.items()
            for child in (children if isinstance(children, list) else [children])
            if isinstance(child, dict)
        ]


class Input(Section):
    topic: str
    format: Literal["json", "senml", "influx", "sparkplug"] = "json"
    station: Name | None = Field(None, min_length=1)  # for topics that name none
    select: str | None = None
    tags: Names = ()  # Influx tags whose values go into the channel's name
    decimal: Literal["point", "comma"] | None = None  # settles what 1,234 is
    on_change: bool | None = None
    rebirth: bool = False

    @property
    def filter(self) -> str:
        """The MQTT subscription that delivers this input's topics."""
        return "/".join(_WILDCARDS.get(level, level) for level in self.topic.split("/"))

    def match(self, topic: str) -> tuple[str, str] | None:
        """The station and channel that a matching topic names; empty where it names none."""
        pattern, levels = self.topic.split("/"), topic.split("/")
        if topic.startswith("$") and pattern[0] in _WILDCARDS:  # as in MQTT
            return None
        if pattern[-1] == "#":
            pattern.pop()
            del levels[len(pattern) :]
        elif pattern[-1] == "{channel...}":
            pattern += pattern[-1:] * (len(levels) - len(pattern))
        if len(pattern) != len(levels):
            return None
        station, channel = [], []
        for wanted, level in zip(pattern, levels, strict=True):
            if wanted == "{station}":
                station.append(level)
            elif wanted in ("{channel}", "{channel...}"):
                channel.append(level)
            elif wanted not in ("+", level):
                return None
        return self.station or "/".join(station), ".".join(channel)

    @field_validator("topic")
    @classmethod
    def _check_topic(cls, topic: str) -> str:
        if not topic or not topic.isprintable():
            raise ValueError("write a topic such as plant/{station}/{channel}")
        if topic.startswith(("$share/", "$queue/")):
            raise ValueError(
                "a shared subscription splits a station's messages across consumers; "
                "subscribe to the topic itself"
            )
        levels = topic.split("/")
        for level in levels:
            if level not in _WILDCARDS and re.search(r"[{}+#]", level):
                raise ValueError(
                    f"{level!r} is not valid: a whole level is plain text or one of "
                    + ", ".join(_WILDCARDS)
                )
        if {"#", "{channel...}"} & set(levels[:-1]):
            raise ValueError("# and {channel...} take the rest of the topic, so put them last")
        return topic

    @field_validator("select")
    @classmethod
    def _check_select(cls, select: str | None) -> str | None:
        if select is not None:
            try:
                _check_functions(jmespath.compile(select).parsed)
            except ValueError as error:
                raise ValueError(f"not valid JMESPath: {error}") from None
        return select

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        owners = {"select": "json", "decimal": "json", "tags": "influx", "rebirth": "sparkplug"}
        for key, owner in owners.items():
            if getattr(self, key) and self.format != owner:
                raise ValueError(f"`{key}` needs `format: {owner}`; remove it or set the format")
        if self.station and "{station}" in self.topic:
            raise ValueError("the topic names the station already; remove `station`")
        if self.format == "sparkplug" and (self.station or "{" in self.topic):
            raise ValueError(
                "Sparkplug names its own stations and channels; write a topic such as spBv1.0/#"
            )
        return self


def _check_functions(node: Any) -> None:
    """JMESPath itself finds a misspelt function only when a message reaches it."""
    if isinstance(node, dict):
        known = SelectFunctions.FUNCTION_TABLE
        if node["type"] == "function_expression" and node["value"] not in known:
            raise ValueError(f"there is no function {node['value']}()")
        for child in node["children"]:
            _check_functions(child)


DEFAULT_INPUTS = (Input(topic="plant/{station}/{channel}"), Input(topic="plant/{station}"))
