"""What a rule is shown, and what it returns.

A rule overrides the hooks that it needs. Each returns or yields reports: `Found` whenever a
condition holds, and `Ended` when it is over. Between the two the finding is open, and the rule gets
it back in `open`. That is the only record of what is open: a finding can outlive the rule's state,
and an operator can close one. So a rule works from `open`, and in time ends whatever is in it.
"""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from math import nan
from typing import ClassVar, Protocol

from msgspec import Struct

from monitor.config.detection import Detection
from monitor.model.assessment import Assessment, Closer
from monitor.records import ActionType, Deviation, Finding, Kind, Sample, Severity, State
from monitor.rules.wording import Describe, deviations
from monitor.series import COUNT, FIXED, PER_CHANNEL, SPREAD
from monitor.steps.builder import Step
from monitor.steps.stream import Stream

# The findings that put a whole station in the wrong state, with no one channel at fault.
STATION_WIDE = ("no_heat", "not_running", "left_running", "short_cycling")


class Found(Struct, frozen=True):
    """A condition holds at `time`. If its alert was held back, it can fire only at a report."""

    kind: Kind
    key: str  # tells apart one rule's findings; "" where it has only one
    finding: Finding
    time: float
    describe: Describe = deviations
    channel: str | None = None  # these three go into the alert
    severity: Severity | None = None
    members: tuple[str, ...] = ()
    late: bool = False  # the reading behind it is not the station's newest


class Ended(Struct, frozen=True):
    """A condition is over. "recovered" needs a reading that shows it."""

    key: str
    time: float
    reason: str = "recovered"


class LookAgain(Struct, frozen=True):
    """Asks for a call of `on_quiet` within so many seconds."""

    seconds: float


Reports = Iterable[Found | Ended | LookAgain]


class OpenFinding(State):
    finding: Finding  # as last reported
    held: str | None = None  # why its alert is not firing: silence, verdict, merged, holiday...
    verdicts: tuple[ActionType, ...] = ()  # those that stand on its alert

    @property
    def taken(self) -> bool:
        """Whether a person has acknowledged or confirmed it."""
        return "acknowledge" in self.verdicts or "confirm" in self.verdicts

    @property
    def accepted(self) -> bool:
        return "accept" in self.verdicts

    @property
    def dismissed(self) -> bool:
        return self.accepted or "false_alarm" in self.verdicts


Open = Mapping[str, OpenFinding]  # one rule's own, by key


class AssessedStep(Struct, gc=False):
    """A step with the model's view of it, which is row `row` of `assessment`."""

    station: str
    settings: Detection
    size: float  # of the station's steps, in seconds
    start: float
    time: float  # of its newest reading, and so of any alert that it decides
    elapsed: float  # the time that it stands for
    values: Sequence[float]  # its row of history, with the channels of the assessment
    assessment: Assessment
    row: int
    score: float  # a rule may change these two, and they are then recorded so
    threshold: float
    running: bool | None
    peers: Mapping[str, "GroupRule"]  # its group's rules, or none if it has no peers
    on_change: Container[str] = ()  # channels that are sent only when they change
    # The channels that other rules' open findings blame, each with that finding. Limits and
    # station-wide findings blame none.
    blamed: Mapping[str, Finding] = {}
    _closer: dict[frozenset[str], Closer] = {}  # these two are slow, and several rules ask
    _deviations: tuple[Deviation, ...] | None = None

    def without(self, signals: Collection[str]) -> Closer:
        """`Assessment.without`, of this step."""
        if (key := frozenset(signals)) not in self._closer:
            self._closer[key] = self.assessment.without(self.row, signals)
        return self._closer[key]

    def deviations(self) -> tuple[Deviation, ...]:
        """`Assessment.deviations`, of this step."""
        if self._deviations is None:
            self._deviations = self.assessment.deviations(self.row)
        return self._deviations

    def mean(self, channel: str) -> float:
        """NaN if the channel has no value at this step."""
        try:
            return self.values[FIXED + PER_CHANNEL * self.assessment.channels.index(channel)]
        except ValueError:
            return nan

    def readings(self) -> list[tuple[str, float, float, float]]:
        """Each channel's mean, spread and count. A held, derived or borrowed value counts 0."""
        values, place, readings = self.values, FIXED, []
        for name in self.assessment.channels:
            readings.append((name, values[place], values[place + SPREAD], values[place + COUNT]))
            place += PER_CHANNEL
        return readings


class Watched(Protocol):
    """A station as rules may read it."""

    name: str
    settings: Detection
    stream: Stream

    @property
    def now(self) -> float:
        """Our clock at the input that is being acted on."""

    @property
    def listened(self) -> float:
        """The listening clock, which stands still while no message could have reached us."""


class Rule(State):
    """One station's state for one rule. It must be cheap to lose."""

    judges_backlog: ClassVar[bool] = False  # a fresh copy then assesses steps that came late

    def on_readings(self, sample: Sample, station: Watched, open: Open) -> Reports:
        """Sees each sample, and each step's derived channels, if there is reason to look.

        That is a limit or an open finding at the station, or an invalid value in the sample.
        """
        return ()

    def on_quiet(self, quiet: float, station: Watched, open: Open) -> Reports:
        """Sees that nothing has come for `quiet` seconds."""
        return ()

    def on_absence(self, step: Step, station: Watched, open: Open) -> Reports:
        """Sees each closed step at which a channel is overdue, or is retired, as it closes."""
        return ()

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        """Sees each step that the model has assessed."""
        return ()

    @staticmethod
    def applies(finding: Finding, settings: Detection) -> bool:
        """Whether it can still judge this finding. If not, that ends as "reconfigured"."""
        if not finding.causes:
            return True
        role = settings.role_of(finding.causes[0].channel)
        return role == "signal" or (role != "ignore" and finding.rule in STATION_WIDE)

    @property
    def pending_since(self) -> float | None:
        """The start of any trouble that has not yet lasted long enough to alert."""
        return None


class GroupRule(State):
    """One group's state for one rule. Its findings are the group's own."""

    def on_opened(
        self, station: str, start: float, size: float, settings: Detection, open: Open
    ) -> Reports:
        """Sees a message open a step of one of the peers.

        A clock tick can close a step, but never opens one. So what peers show to each other at
        this moment, and at no other, is the same at any pace.
        """
        return ()

    def forget(self, station: str) -> None:
        """Drops what it knows of a station that has left, or is not being judged for a while."""

    @staticmethod
    def applies(finding: Finding, settings: Detection) -> bool:
        """As `Rule.applies`."""
        return settings.has_peers
