"""What a rule is, and what it is shown. A rule overrides only the hooks that it needs."""

from collections.abc import Container, Mapping, Sequence
from math import inf
from typing import ClassVar, Protocol

from msgspec import Struct

from monitor.alerts.owner import Alerts
from monitor.config.detection import Detection
from monitor.model.assessment import Assessment
from monitor.records import Sample, State
from monitor.series import COUNT, FIXED, PER_CHANNEL, SPREAD
from monitor.steps.builder import Step
from monitor.steps.stream import Stream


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
    alerts: Alerts

    @property
    def group_rules(self) -> Mapping[str, "GroupRule"]: ...


class Rule(State):
    """One station's state for one rule."""

    judges_backlog: ClassVar[bool] = False  # a fresh copy then assesses steps that came late

    def on_readings(self, sample: Sample, station: Watched) -> float:
        """Sees each sample, and each step's derived channels. Returns as `on_quiet` does."""
        return inf

    def on_quiet(self, quiet: float, station: Watched) -> float:
        """Sees that nothing has come for `quiet` seconds. Returns those until it looks again."""
        return inf

    def on_absence(self, step: Step, station: Watched) -> None:
        """Sees each closed step at which a channel is overdue, or is retired."""

    def on_step(self, step: Step, station: Watched) -> None:
        """Sees each closed step, from the first."""

    def on_assessment(self, step: AssessedStep, alerts: Alerts) -> None:
        """Sees each step that the model has assessed."""

    def review(self, station: Watched) -> None:
        """Brings its state in line with the alerts that are open, and those with the settings.

        That is after a start, a reload, and any action that closes alerts.
        """

    @property
    def pending_since(self) -> float | None:
        """The start of any trouble that has not yet lasted long enough to alert."""
        return None


class GroupRule(State):
    """One group's state for one rule. `alerts` are the group's own."""

    def on_opened(self, station: str, start: float, size: float, alerts: Alerts) -> None:
        """Sees a message open a step of one of the peers.

        A clock tick can close a step, but never opens one. So what peers show to each other at
        this moment, and at no other, is the same at any pace.
        """

    def on_tick(self, listened: float, members: Mapping[str, Watched], alerts: Alerts) -> None:
        """Sees time pass: once a second, and whenever a member has been quiet. It must be cheap."""

    def forget(self, station: str) -> None:
        """Drops what it knows of a station that has left, or is not being judged for a while."""

    def review(self, alerts: Alerts) -> None:
        """As `Rule.review`."""
