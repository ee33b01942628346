"""Applies models to steps: many steps of one station, or one step of many."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.config.channels import Channel
from monitor.config.detection import Detection
from monitor.model.assessment import Assessment
from monitor.model.creep import creep_ratio
from monitor.model.features import LEVELS, MAX_WINDOW, reach
from monitor.model.model import LEADING, Model
from monitor.series import Array, Series

_STILL_STEPS = 64  # the longest standstill that is looked for


class Query(NamedTuple):
    """Asks for the last `count` of a station's steps. The others are there to look back on."""

    model: Model
    station: str
    settings: Detection
    steps: Series
    count: int  # type: ignore[assignment]


def look_back(settings: Detection, step: float) -> int:
    """How many earlier steps any model that is fitted under these settings may read."""
    window = min(settings.model.window.in_steps(step) + 1, MAX_WINDOW)
    features = {*settings.model.features}
    features.update(*(channel.features or () for channel in settings.channels.values()))
    return max(window, _STILL_STEPS, *(reach(feature, window) for feature in features))


def assess(queries: Sequence[Query]) -> list[tuple[Assessment, int]]:
    """For each query, an assessment and the row in it at which the query's steps begin."""
    return [(_assess(query), 0) for query in queries]


def _assess(query: Query) -> Assessment:
    model, station, _, steps, count = query
    at = np.arange(len(steps) - count, len(steps))
    features, windows = model.features(station, steps, at), model.windows
    score = _scores(model, features)
    for row in np.flatnonzero(score > model.threshold).tolist():
        score[row], features[row] = _what_matters(
            query, at[row], features[row : row + 1], score[row]
        )
    if model.crept:
        score = np.maximum(score, model.threshold * creep_ratio(model, features))
    expected, surprise = model.expectation.expected(features)
    observed = features[:, windows.given :]
    levels = model.expected_levels(station, steps, at)
    level = np.full((count, len(steps.channels)), np.nan)
    for place, name in enumerate(steps.channels):
        level[:, place] = levels.get(name, np.nan)
    for column, (place, feature) in enumerate(windows.signals):
        for values in (observed, expected):
            values[:, column] = [windows.in_units(column, value) for value in values[:, column]]
        if feature == "seasonal" and station in model.profiles:
            profile = model.profiles[station]
            usual = profile[windows.slots(steps.start[at], len(profile)), place]
            observed[:, column] += usual
            expected[:, column] += usual
    return Assessment(
        tuple((windows.channels[place], feature) for place, feature in windows.signals),
        score,
        np.full(count, model.threshold),
        model.expectation.modes(model.features(station, steps, at)),
        np.full(count, np.nan),
        observed,
        expected,
        model.scaling.per_feature(surprise),
        steps.channels,
        level,
        dict(model.stillness),
    )


def _scores(model: Model, features: Array) -> Array:
    """Rounded, since the last bits of a matrix product depend on the size of the batch."""
    scores = model.scorer.score(model.scaled(features))
    return np.minimum(scores, 1e30).astype(np.float32).astype(np.float64)


def _what_matters(query: Query, at: int, features: Array, score: float) -> tuple[float, Array]:
    """The step's score and features without the deviations that do not matter."""
    model, channels = query.model, query.settings.channels.values()
    aside = _still(query, at)
    if not aside and not any(c.role == "context" or _is_picky(c) for c in channels):
        return score, features[0]
    while score > model.threshold and (aside := aside or _beside_the_point(query, features)):
        for channel in aside:
            features = model.without(features, channel)
        score, aside = min(score, _scores(model, features)[0]), []
    return score, features[0]


def _still(query: Query, at: int) -> list[str]:
    """Channels that are halfway to being stuck, which is an alert of its own."""
    steps, still = query.steps, []
    for place, name in enumerate(steps.channels):
        if limit := query.model.stillness.get(name):
            length = min(int(limit[0]) // 2 + 1, _STILL_STEPS)
            run, value = steps[max(at + 1 - length, 0) : at + 1], steps.mean[at, place]
            read = (run.count[:, place] > 0) & (run.spread[:, place] == 0)
            if value not in limit[1:] and (read & (run.mean[:, place] == value)).all():
                still.append(name)
    return still


def _is_picky(channel: Channel) -> bool:
    return bool(channel.min_deviation) or channel.direction != "both"


def _beside_the_point(query: Query, features: Array) -> list[str]:
    model, windows = query.model, query.model.windows
    column = model.expectation.wrong_context(features[0]) if windows.context else None
    if column is not None and column < len(windows.context):
        return [windows.channels[windows.context[column]]]
    found = model.findings(features)
    for each in found:
        channel, excess = query.settings.channel(each.channel), each.observed - each.expected
        # To fluctuate more is to go further either way; to fluctuate less is to go nowhere.
        rising = channel.direction == "up" or each.feature not in (*LEVELS, "slope")
        wanted = channel.direction == "both" or (excess > 0) == rising
        if (
            each.strength >= LEADING * found[0].strength
            and wanted
            and abs(excess) >= channel.min_deviation
        ):
            return []
    return [each.channel for each in found[:1]]
