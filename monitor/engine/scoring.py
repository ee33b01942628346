"""Scores closed steps in batches, and says what is behind a score."""

from collections.abc import Iterable
from math import inf

import numpy as np

from monitor.alerts import wording
from monitor.config.channels import Channel
from monitor.detectors.choose import score_many
from monitor.engine.creep import creep_ratio
from monitor.engine.model import LEADING, Finding, Model
from monitor.engine.station import LOOK_BACK, Station
from monitor.features.series import Array
from monitor.features.windows import LEVELS
from monitor.records import Cause

_AHEAD = 128  # steps scored at once; those beyond a change of model are scored again
_MAX_CAUSES = 3
_LEAST_SHARE = 0.5  # of the strongest cause's strength, for another to be named


def score_ahead(pairs: Iterable[tuple[Station, Model]]) -> None:
    """Scores each station's steps that wait to be judged. Lone steps are scored all together."""
    lone: list[tuple[Station, Model, Array]] = []
    for station, model in pairs:
        first = station.state.judged
        end = min(station.state.rows, first + _AHEAD)
        features = _features(station, model, first, end)
        rows = model.scaled(features)
        station.scored_by, station.features = model, (first, features)
        if len(rows) == 1:
            lone.append((station, model, rows[0]))
        else:
            station.scores = dict(enumerate(_settled(model.scorer.score(rows)), first))
    if lone:
        scores = score_many([model.scorer for _, model, _ in lone], [row for *_, row in lone])
        for (station, *_), score in zip(lone, _settled(scores), strict=True):
            station.scores = {station.state.judged: score}


def _settled(scores: Array) -> list[float]:
    """Rounded, since the last bits of a matrix product depend on the size of the batch."""
    rounded: list[float] = np.minimum(scores, 1e30).astype(np.float32).tolist()
    return rounded


def _features(station: Station, model: Model, first: int, end: int) -> Array:
    if station.scored_by is model and station.features:
        known, rows = station.features
        if known <= first and end <= known + len(rows):
            return rows[first - known : end - known]
    steps = station.steps(first - model.windows.reach + 1, end)
    at = np.arange(max(len(steps) - (end - first), 0), len(steps))
    return model.features(station.name, steps, at)


def usual_mode(station: Station, model: Model, row: int, steps: int) -> int:
    if len(model.expectation.means) == 1:
        return 0
    features = _features(station, model, max(row + 1 - steps, 0), row + 1)
    return int(np.bincount(model.expectation.modes(features)).argmax())


def set_aside(station: Station, model: Model) -> list[str]:
    """Channels that are stuck or halfway there, which is an alert of its own."""
    return [
        name
        for name, track in station.state.tracks.items()
        if track.still_steps > 1
        and not track.on_change
        and (limit := model.stillness.get(name))
        and 2 * track.still_steps > limit[0]
        and track.still_at not in limit[1:]
    ]


def reconsidered(station: Station, model: Model, row: int, score: float, bar: float) -> float:
    """The score without the deviations that do not matter, for as long as they lead."""
    aside = set_aside(station, model)
    channels = station.settings.channels.values()
    if not aside and not any(c.role == "context" or _is_picky(c) for c in channels):
        return score
    features = _features(station, model, row, row + 1)
    while score > bar and (aside := aside or _beside_the_point(station, model, features)):
        for channel in aside:
            features = model.without(features, channel)
        score, aside = min(score, _settled(model.scorer.score(model.scaled(features)))[0]), []
    return score


def crept_score(station: Station, model: Model, row: int) -> float:
    return model.threshold * creep_ratio(model, _features(station, model, row, row + 1))


def apart_from_peers(station: Station, model: Model, row: int) -> tuple[str | None, float]:
    """The step's leading channel, and its score without the channel that the peers blame."""
    features = _features(station, model, row, row + 1)
    leading = next((finding.channel for finding in model.findings(features)), None)
    if station.state.blamed is None:
        return leading, inf
    rest = model.scaled(model.without(features, station.state.blamed))
    return leading, _settled(model.scorer.score(rest))[0]


def _is_picky(channel: Channel) -> bool:
    return bool(channel.min_deviation) or channel.direction != "both"


def _beside_the_point(station: Station, model: Model, features: Array) -> list[str]:
    windows = model.windows
    column = model.expectation.wrong_context(features[0]) if windows.context else None
    if column is not None and column < len(windows.context):
        return [windows.channels[windows.context[column]]]
    found = model.findings(features)
    leading = [each for each in found if each.strength >= LEADING * found[0].strength]
    return [] if any(_matters(station, f) for f in leading) else [f.channel for f in found[:1]]


def _matters(station: Station, finding: Finding) -> bool:
    channel, excess = station.settings.channel(finding.channel), finding.observed - finding.expected
    if abs(excess) < channel.min_deviation:
        return False
    if channel.direction == "both":
        return True
    # To fluctuate more is to go further either way; to fluctuate less is to go nowhere.
    rising = channel.direction == "up" or finding.feature not in (*LEVELS, "slope")
    return (excess > 0) == rising


def _level(station: Station, model: Model, row: int, channel: str) -> float:
    steps = station.steps(row + 1 - model.windows.window, row + 1)
    return float(np.nanmean(steps.with_channels((channel,)).mean))


def explain(
    station: Station, model: Model, row: int, steps: int, own: bool = False
) -> tuple[tuple[Cause, ...], str]:
    """The channels behind the score of the last `steps`, strongest first, and a sentence."""
    features = _features(station, model, max(row + 1 - min(steps, LOOK_BACK), 0), row + 1)
    for channel in set_aside(station, model):
        features = model.without(features, channel)
    found = model.findings(features)
    found = [finding for finding in found if _matters(station, finding)] or found
    found = [f for f in found[:_MAX_CAUSES] if f.strength >= _LEAST_SHARE * found[0].strength]
    if own:  # what its peers share comes last
        found.sort(key=lambda finding: finding.channel == station.state.blamed)
    related = station.settings.model.relations and len(model.windows.channels) > 1
    causes, clauses = [], []
    for finding in found:
        usual = 0.0
        if finding.feature == "seasonal":  # people want the level, not the residual
            usual = _level(station, model, row, finding.channel) - finding.observed
        values = wording.rounded(finding.observed + usual, finding.expected + usual)
        causes.append(Cause(finding.channel, *values))
        clauses.append(wording.deviation(finding.channel, finding.feature, *values, related))
    return tuple(causes), "; ".join(clauses)
