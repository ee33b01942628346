"""Turns one scored step into `anomaly` and `stuck` alerts."""

from math import nan

from monitor.alerts.wording import listing, number
from monitor.config.values import Span
from monitor.engine import drift, peers
from monitor.engine.ledger import Ledger, Score, slot
from monitor.engine.model import Model
from monitor.engine.scoring import (
    apart_from_peers,
    crept_score,
    explain,
    reconsidered,
    score_ahead,
    usual_mode,
)
from monitor.engine.state import ActionType, Episode, Standing, Work
from monitor.engine.station import LOOK_BACK, Station
from monitor.features.series import FIXED, PER_CHANNEL
from monitor.records import Cause, format_duration

_ELSEWHERE = 0.25  # what a good step in another operating mode counts towards the clear
_SIMILAR = 2.0  # times a marked alert's deviation, up to which a new one is the same again


def judge(ledger: Ledger, station: Station, model: Model, work: Work, relearn: bool) -> None:
    state, row = station.state, work.row
    assert row is not None
    if station.scored_by is not model or row not in station.scores:
        score_ahead([(station, model)])
    _judge_stillness(ledger, station, model, work, row)

    score, threshold = station.scores[row], model.threshold * state.allowance
    if score > model.threshold:
        score = reconsidered(station, model, row, score, model.threshold)
    if model.crept:
        score = max(score, crept_score(station, model, row))
    ratio = rest = score / model.threshold
    leading = None
    if station.peers and ratio > peers.CHANGED:
        # What the peers excuse in one channel must not hide the station's own fault in another.
        leading, remaining = apart_from_peers(station, model, row)
        rest = min(remaining / model.threshold, ratio)
        if state.blamed:
            threshold = min(threshold, score * state.rest_allowance / rest)
    state.score, state.threshold = score, threshold
    state.latest = Standing(work.start, work.elapsed, ratio, rest, leading)
    station.record(row, score, threshold)
    _judge_score(ledger, station, model, work, row, score / threshold)
    if state.anomaly.firing:
        state.latest = None  # a fault of its own excuses no peer
        if relearn:
            _relearn(ledger, station, work)
    else:
        drift.remember(state.learner, score, model.typical, model.threshold)

    ledger.counts["scored"] += 1
    if ledger.scores is not None:
        firing = any(alert.kind in ("anomaly", "stuck") for alert in state.alerts.values())
        ledger.scores.append(
            Score(work.sequence, work.newest, station.name, score, threshold, firing)
        )


def _judge_score(
    ledger: Ledger, station: Station, model: Model, work: Work, row: int, ratio: float
) -> None:
    state, settings, step = station.state, station.settings.alerts, station.state.step or 1
    bad = ratio > 1 and not _marked(station, model, work, row, "accept")
    hold = settings.hold
    if station.peers:
        hold = Span(hold.seconds, max(hold.steps, peers.LAG.steps))
    # A fault that shows only under load has not gone just because the station rests at night,
    # nor has one that the peers excuse for a while.
    excused = ratio * state.allowance > 1
    hidden = state.anomaly.firing and not bad
    hidden = hidden and (excused or usual_mode(station, model, row, 1) != state.mode)
    weight = _ELSEWHERE if hidden else 1
    change = state.anomaly.advance(bad, work.start, work.elapsed, hold, settings.clear, weight)
    if change == "fire":
        state.mode = usual_mode(station, model, row, LOOK_BACK)
    elif change == "resolve":
        station.end("anomaly", None, work.start)
        ledger.resolve(state.alerts, "anomaly", work.newest)
    if not (bad and state.anomaly.firing):
        return
    since = state.anomaly.since or work.start
    station.begin(Episode(since - model.windows.window * step))
    if "anomaly" in state.alerts or station.silenced(work.newest):
        return
    if not _marked(station, model, work, row, "false_alarm"):
        causes, text = explain(
            station, model, row, round((work.start - since) / step) + 1, own=True
        )
        ledger.fire(station, "anomaly", work.newest, text, causes)


def _marked(station: Station, model: Model, work: Work, row: int, verdict: ActionType) -> bool:
    """Whether an operator gave this verdict on the leading channel, at a similar deviation."""
    actions = station.state.actions
    patterns = [
        a.pattern for a in actions if a.type == verdict and a.pattern and a.covers(work.newest)
    ]
    causes = explain(station, model, row, LOOK_BACK)[0][:1] if patterns else ()
    return any(
        0 <= deviation / (pattern.get(channel) or nan) <= _SIMILAR
        for channel, deviation in pattern_of(causes).items()
        for pattern in patterns
    )


def pattern_of(causes: tuple[Cause, ...]) -> dict[str, float]:
    return {cause.channel: (cause.observed or 0) - (cause.expected or 0) for cause in causes}


def _relearn(ledger: Ledger, station: Station, work: Work) -> None:
    state, after = station.state, station.settings.alerts.relearn_after
    alert = state.alerts.get("anomaly")
    if after is None or state.anomaly.steps:  # it is on its way to clear by itself
        return
    if work.start - (state.anomaly.since or work.start) < after.in_seconds(state.step or 1):
        return
    taken = ("acknowledge", "confirm")
    if alert and any(a.alert == alert.id and a.type in taken for a in state.actions):
        return
    episode = station.episode("anomaly")
    close_anomaly(ledger, station, work.newest, "relearned")
    if episode:
        episode.cause = "relearned"
    state.learner.urgent = True


def close_anomaly(ledger: Ledger, station: Station, time: float, resolution: str) -> None:
    station.state.anomaly.reset()
    station.end("anomaly", None, time)
    ledger.resolve(station.state.alerts, "anomaly", time, resolution)


def stand_down(ledger: Ledger, station: Station, time: float, resolution: str) -> None:
    """Closes every alert but those on limits, which hold in any state."""
    state = station.state
    close_anomaly(ledger, station, time, resolution)
    state.latest = state.published = None
    for key, alert in list(state.alerts.items()):
        if alert.kind != "limit":
            station.end(alert.kind, alert.channel, time)
            ledger.resolve(state.alerts, key, time, resolution)
    for track in state.tracks.values():
        track.still_steps, track.unheard = 0, 0.0


def _judge_stillness(ledger: Ledger, station: Station, model: Model, work: Work, row: int) -> None:
    state, values = station.state, station.row(row)
    for place, name in enumerate(station.channels):
        first = FIXED + PER_CHANNEL * place
        track = state.tracks.get(name)
        if track is None or not values[first + 2]:  # a held value says nothing about the sensor
            continue
        value = values[first]
        if value != track.still_at or values[first + 1]:
            if track.still_steps > 1 and station.episode("stuck", name):
                station.end("stuck", name, work.start)
                ledger.resolve(state.alerts, slot("stuck", name), work.newest)
            track.still_at, track.still_steps, track.still_since = value, 1, work.start
            continue
        track.still_steps += 1
        limit = model.stillness.get(name)
        if not limit or track.still_steps <= limit[0] or value in limit[1:] or track.on_change:
            continue
        if any(
            action.type in ("accept", "false_alarm")
            and action.channel == name
            and action.covers(work.newest)
            for action in state.actions
        ):
            continue
        station.begin(Episode(track.still_since, channel=name, cause="stuck"))
        _fire_stuck(ledger, station, name, work)


def _fire_stuck(ledger: Ledger, station: Station, name: str, work: Work) -> None:
    """Channels that froze together, as when a logger hangs, are one alert."""
    tracks, since = station.state.tracks, station.state.tracks[name].still_since
    near = 2 * work.elapsed
    others = sorted(
        n for n, t in tracks.items() if n != name and abs(t.still_since - since) <= near
    )
    if any(slot("stuck", other) in station.state.alerts for other in others):
        return
    text = f"{name} has stood at {number(tracks[name].still_at)}"
    text += f" for {format_duration(work.start - since)}, far longer than it does in health"
    text += f"; {listing(others)} stopped with it" if others else ""
    causes = tuple(Cause(each, tracks[each].still_at, None) for each in (name, *others))
    ledger.fire(station, "stuck", work.newest, text, causes, name)
