"""An alert or a report as it is put to a receiver, and its wording."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from monitor.records import Alert, Cause, Kind, Report, format_duration, format_time, format_times

_MAX_CAUSES, _MAX_MEMBERS, _MAX_INFO = 5, 100, 30
_FEATURES = {  # any other goes by its own name
    "value": "",
    "mean": "",
    "seasonal": "for the time of day",
    "average": "average",
    "change": "against just before",
    "roughness": "fluctuation",
    "std": "fluctuation",
    "slope": "change in a step",
}
_RESOLUTIONS = {
    "recovered": "recovered",
    "relearned": "relearned as the new normal; it has not recovered",
    "accepted": "accepted as the new normal; it has not recovered",
    "standing": "moved to the work list, as no one has taken it; it has not recovered",
    "past": "over; its readings came late",
    "reported": "closed, as it only tells of a loss",
}


@dataclass(frozen=True, slots=True)
class Notice:
    alert: Alert
    key: str  # the same on every attempt, and new for each repeat
    external_url: str | None = None
    seq: int | None = None  # in the outbox
    repeat: bool = False

    @property
    def id(self) -> str:
        return self.alert.id

    @property
    def link(self) -> str:
        if not self.external_url:
            return ""
        return f"{self.external_url.rstrip('/')}/alerts/{quote(self.alert.id, safe='')}"

    @property
    def state(self) -> str:
        """Such as `FIRING critical limit` or `RESOLVED (relearned) warning anomaly`."""
        alert = self.alert
        status = "STILL FIRING" if self.repeat else alert.status.upper()
        how = f" ({alert.resolution})" if alert.resolution else ""
        return f"{status}{how} {alert.severity} {alert.kind}"

    @property
    def subject(self) -> str:
        alert = self.alert
        if alert.station is None:
            return one_line(alert.group or ("stations" if alert.members else "Stationwatch"))
        return one_line(f"{alert.station}/{alert.channel}" if alert.channel else alert.station)

    @property
    def title(self) -> str:
        name = self.alert.info.get("name")
        return f"{self.state}: {self.subject}" + (f" ({one_line(name, 100)})" if name else "")

    @property
    def summary(self) -> str:
        return one_line(self.alert.summary, 500)

    def details(self) -> list[str]:
        """Lines of bounded length, the most useful first."""
        alert = self.alert
        now = "Now " if self.repeat and alert.station else ""
        lines = [now + describe(cause, alert.kind) for cause in alert.causes[:_MAX_CAUSES]]
        since = format_time(round(alert.started))
        if alert.status == "resolved":
            how = _RESOLUTIONS.get(alert.resolution or "", alert.resolution or "resolved")
            lasted = format_duration(max(alert.time - alert.started, 0))
            lines.append(f"Fired at {since}. After {lasted}: {how}")
        else:
            lines.append(f"Since {format_time(round(alert.onset))}")
            for fault in alert.faults:
                lines += [fault.text, f"Check first: {fault.check}"]
        if alert.returns and alert.status == "firing":  # a resolved alert's summary says so
            lines.append(f"It has come back {format_times(alert.returns)}")
        info = [f"{key}: {value}" for key, value in alert.info.items() if value and key != "name"]
        lines = [one_line(line, 500) for line in lines + info[:_MAX_INFO]]
        if alert.members:
            names = ", ".join(one_line(name) for name in alert.members[:_MAX_MEMBERS])
            more = len(alert.members) - _MAX_MEMBERS
            lines.append(f"Stations: {names}" + (f" and {more} more" if more > 0 else ""))
        return lines


@dataclass(frozen=True, slots=True)
class ReportNotice:
    report: Report
    seq: int
    external_url: str | None = None

    @property
    def id(self) -> str:
        return f"report {self.seq}"

    @property
    def key(self) -> str:
        return f"{self.report.title}/{self.seq}"

    @property
    def title(self) -> str:
        return one_line(self.report.title)

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.report.text, self.external_url]))


def request_id(notices: Sequence[Notice | ReportNotice]) -> str:
    return hashlib.sha256(ascii([notice.key for notice in notices]).encode()).hexdigest()[:32]


def describe(cause: Cause, kind: Kind) -> str:
    unit = f" {cause.unit}" if cause.unit else ""
    words = _FEATURES.get(cause.feature, cause.feature)
    feature = f" ({words})" if words else ""
    observed = "no reading" if cause.observed is None else f"observed {cause.observed:.6g}{unit}"
    word = "limit" if kind == "limit" else "expected"
    expected = "" if cause.expected is None else f", {word} {cause.expected:.6g}{unit}"
    return f"{cause.channel}{feature}: {observed}{expected}"


def one_line(text: str, limit: int = 250) -> str:
    """A name cannot forge a line of the message, nor hide one behind control characters."""
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= limit else text[: limit - 1] + "…"
