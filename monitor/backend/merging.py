"""Joins the shards' answers into the fleet's."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeVar

from monitor.decode.values import REASONS
from monitor.records import Action
from monitor.web.models import ActionView, AlertView, Overview, Rejection, Shift
from monitor.web.views import GRAVITY
from monitor.worklist.entry import ranked
from monitor.worklist.weekly import Period

T = TypeVar("T")
A = TypeVar("A", Action, ActionView)


def joined(parts: Iterable[Iterable[T]]) -> list[T]:
    return list(chain.from_iterable(parts))


def actions(parts: Iterable[Iterable[A]]) -> list[A]:
    """Newest first. An action on a group is on every shard, under one id."""
    return sorted({action.id: action for action in joined(parts)}.values(), key=lambda a: -a.id)


def gravest(parts: Iterable[list[AlertView]], most: int) -> list[AlertView]:
    return sorted(joined(parts), key=lambda a: (GRAVITY[a.severity], -a.started.timestamp()))[:most]


def overview(
    answers: Sequence[Overview | None], problems: list[str], topics: list[str]
) -> Overview:
    """Every shard receives and decodes every message, so those are counted once."""
    parts = [answer for answer in answers if answer]
    rejections: dict[str, Rejection] = {}
    for one in joined(part.rejections for part in parts):
        if (known := rejections.setdefault(one.reason, one)) is not one:
            counts = known.count, one.count
            known.count = max(counts) if one.reason in REASONS else sum(counts)
    return Overview(
        problems=[*dict.fromkeys(problems + joined(part.problems for part in parts))],
        topics=topics,
        messages=max((part.messages for part in parts), default=0),
        firing=sum(part.firing for part in parts),
        rejections=sorted(rejections.values(), key=lambda one: -one.count),
        paused_groups=[*dict.fromkeys(joined(part.paused_groups for part in parts))],
        partial=len(parts) < len(answers),
    )


def shift(parts: Sequence[Shift], most: int) -> Shift:
    counts = Counter(dict.fromkeys(("untaken", "taken", "standing", "mutes"), 0))
    for part in parts:
        counts.update(part.counts)
    mutes = sorted(actions(part.mutes for part in parts), key=lambda a: a.type != "pause")
    counts["mutes"] -= sum(len(part.mutes) for part in parts) - len(mutes)
    resolved = sorted(joined(part.resolved for part in parts), key=lambda a: a.time, reverse=True)
    return Shift(
        untaken=gravest((part.untaken for part in parts), most),
        taken=gravest((part.taken for part in parts), most),
        standing=gravest((part.standing for part in parts), most),
        counts=counts,
        mutes=mutes[:most],
        resolved=resolved[: most // 2],
    )


def period(parts: Sequence[Period]) -> Period:
    return Period(
        parts[0].first,
        parts[0].end,
        ranked(joined(part.entries for part in parts)),
        sorted(joined(part.alerts for part in parts), key=lambda alert: -alert.started),
        actions(part.actions for part in parts)[::-1],
        dict(joined(part.conditions.items() for part in parts)),
        budget=sum(part.budget for part in parts),
        unsurveyed=sum(part.unsurveyed for part in parts),
    )
