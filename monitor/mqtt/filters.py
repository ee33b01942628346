"""Topic filters, arranged so that the broker sends each message once.

A broker may send a copy per matching filter, and nothing tells a copy from a repeated reading.
So overlapping filters are subscribed as one that covers them, and the surplus is dropped here.
"""

import re
from collections.abc import Callable, Collection, Iterable


def disjoint(filters: Iterable[str]) -> frozenset[str]:
    """Filters that cover the given ones, and of which no two match the same topic."""
    plain = set(filters)
    wild = {text for text in plain if "+" in text or "#" in text}
    plain -= wild  # these cannot overlap each other, and there may be thousands
    done: list[str] = []
    pending = sorted(wild)
    while pending:
        current = pending.pop()
        for other in done:
            if merged := _merge(current, other):
                done.remove(other)
                pending.append(merged)
                break
        else:
            done.append(current)
    covered = pattern(done).fullmatch
    return frozenset([*done, *(topic for topic in plain if not covered(topic))])


def _merge(first: str, second: str) -> str | None:
    """The narrowest filter that covers both, or None if no topic matches both."""
    if first.startswith("$") != second.startswith("$"):
        return None  # a leading wildcard does not match `$`
    levels: list[str] = []
    # The None at each end lets `a/#` meet `a`, which it matches.
    for left, right in zip([*first.split("/"), None], [*second.split("/"), None], strict=False):
        if "#" in (left, right):
            return "/".join([*levels, "#"])
        if left is None or right is None:
            return "/".join(levels) if left == right else None
        if left != right and "+" not in (left, right):
            return None
        levels.append(left if left == right else "+")
    return None


def selector(filters: Collection[str]) -> Callable[[str], str | None] | None:
    """Gives the topic to hand on, or None to drop the message. None if all pass unchanged.

    RabbitMQ turns the dots of a topic into slashes. Those that a filter spells out are put back.
    """
    dotted = [
        (re.compile(_expression(text.replace(".", "/"), "({})"), re.DOTALL), re.split("[+#]", text))
        for text in filters
        if "." in text
    ]
    widened = not disjoint(filters) <= set(filters)
    if not (dotted or widened):
        return None
    wanted = pattern(filters).fullmatch

    def select(topic: str) -> str | None:
        if wanted(topic):
            return topic
        for slashed, literals in dotted:
            if match := slashed.fullmatch(topic):
                parts = zip(literals, [*match.groups(""), ""], strict=True)
                return "".join(literal + part for literal, part in parts)
        return None if widened else topic

    return select


def pattern(filters: Iterable[str]) -> re.Pattern[str]:
    """Fully matches the topics that any of the filters matches."""
    return re.compile("|".join(_expression(text, "{}") for text in filters) or "(?!)", re.DOTALL)


def _expression(text: str, wildcard: str) -> str:
    level, rest = wildcard.format("[^/]*"), wildcard.format(".*")
    option = re.escape(text).replace(r"\+", level).replace(r"/\#", f"(?:/{rest})?")
    return (r"(?!\$)" if text[:1] in "+#" else "") + option.replace(r"\#", rest)
