"""Catches secrets that lack their quotes, which YAML would drop, cut short or read as keys."""

import re
from collections.abc import Iterator

import yaml

_TYPE_TAGS = {("!!", name) for name in ("str", "int", "float", "bool", "map", "seq")}
_SECRET_KEY = re.compile(r"\w*(token|password|database|secret|_key|url)\b|headers\b")


class NeedsQuotes(Exception):
    """Its text has the line and the fix, and nothing of the value."""


class StrictLoader(yaml.SafeLoader):
    """Refuses `!abc` and `&abc` as values, which YAML reads as a tag or an anchor on nothing."""

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._unused: dict[str, int] = {}  # anchors on scalars, and their lines

    def scan_tag(self) -> yaml.TagToken:
        token: yaml.TagToken = super().scan_tag()
        if token.value not in _TYPE_TAGS:
            raise _starts_with("!", token.start_mark.line)
        return token

    def get_event(self) -> yaml.Event:
        event: yaml.Event = super().get_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.ScalarEvent) and event.anchor and event.start_mark:
            self._unused[event.anchor] = event.start_mark.line
        elif isinstance(event, yaml.AliasEvent):
            self._unused.pop(event.anchor or "", None)
        elif isinstance(event, yaml.DocumentEndEvent) and self._unused:
            raise _starts_with("&", min(self._unused.values()))
        return event


def _starts_with(character: str, line: int) -> NeedsQuotes:
    return NeedsQuotes(f"line {line + 1}: put quotes around a value that starts with {character}")


def parts_of_secrets(node: yaml.Node | None, secret: bool = False) -> Iterator[tuple[str, str]]:
    """The keys that an error must not show, each with the message to give in its place.

    `{password: ab,cd}` has the key `cd`, and `{password:abcd}` has the key `password:abcd`.
    `secret` says that the node is itself the value of a secret key.
    """
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from parts_of_secrets(item, secret)
    elif isinstance(node, yaml.MappingNode):
        after_secret, end = False, 0
        for key, value in node.value:
            at, names_secret = key.start_mark, bool(_SECRET_KEY.match(key.value))
            place = f"line {at.line + 1}, column {at.column + 1}"
            no_value_or_space = value.value == "" or at.index == end + 1
            if ":" in key.value and (names_secret or secret):
                yield key.value, f"{place}: put a plain space after the colon"
            elif node.flow_style and after_secret and no_value_or_space:
                yield key.value, f"{place}: unknown key. Put quotes around a value with a comma"
            if key.value == "tokens" and isinstance(value, yaml.MappingNode):
                # A name without settings may be the token itself, as in `tokens: {abcd: viewer}`.
                hint = f"{place}: write each of `tokens` as NAME: {{token: ..., role: ...}}"
                yield from ((k.value, hint) for k, v in value.value if isinstance(v.value, str))
            after_secret, end = after_secret or secret or names_secret, value.end_mark.index
            yield from parts_of_secrets(value, names_secret)
