"""`silent` alerts: a station, or one of its channels, has stopped reporting."""

from monitor.config.detection import Detection
from monitor.records import Cause, Finding, Sample, format_duration
from monitor.rules.rule import Ended, Found, LookAgain, Open, Reports, Rule, Watched
from monitor.rules.wording import listing
from monitor.steps.builder import Step

_RETRY = 30.0  # seconds until a finding that may have been held back is reported again
_RETRY_SHARED = 600.0  # the same, where a whole fleet may be waiting


class SilenceRule(Rule):
    """A finding's key is the channel, or "" for the whole station."""

    def on_readings(self, sample: Sample, station: Watched, open: Open) -> Reports:
        return _on_news(sample, station, open) if open or sample.invalid else ()

    def on_quiet(self, quiet: float, station: Watched, open: Open) -> Reports:
        arrivals, patience = station.stream.arrivals, station.stream.patience
        if quiet < patience:
            return (LookAgain(patience - quiet),)
        if not arrivals.live or ("" in open and not open[""].held):
            return ()
        shared = "" in open and open[""].held != "silence"
        retry = LookAgain(min(patience / 6, _RETRY_SHARED if shared else _RETRY))
        text = f"nothing received for {format_duration(quiet)}"
        text = "its connection is lost" if arrivals.dead else text
        return _found("", arrivals.seen, round(station.now, 3), text, station), retry

    def on_absence(self, step: Step, station: Watched, open: Open) -> Reports:
        for name, seconds in step.overdue:
            state = station.stream.channels.states.get(name)
            if state and state.time <= step.newest and station.settings.role_of(name) != "ignore":
                text = f"{name} has sent nothing for {format_duration(seconds)}"
                yield _found(name, step.newest - seconds, step.newest, text, station)

    @staticmethod
    def applies(finding: Finding, settings: Detection) -> bool:
        return all(settings.channel(cause.channel).role != "ignore" for cause in finding.causes)


def _on_news(sample: Sample, station: Watched, open: Open) -> Reports:
    channels = station.stream.channels.states
    if "" in open and sample.station:
        yield Ended("", station.now)
    for name in sample.channels:
        if name in open and sample.time >= channels[name].time and not channels[name].invalid:
            yield Ended(name, sample.time)
    for name in sample.invalid:
        if name in channels and channels[name].invalid:
            yield _found(name, sample.time, sample.time, f"{name} has no valid value", station)


def _found(name: str, onset: float, time: float, text: str, station: Watched) -> Found:
    finding = Finding("silence", onset, (Cause(name, None, None),) if name else ())
    # This alert is the one notice that the context which others take from it is stale.
    if borrowers := station.stream.setup.context.borrowers(station.name, name or None):
        text += f"; scoring goes on without it for {listing(borrowers)}"
    return Found("silent", name, finding, time, lambda *_: text, name or None)
