"""Where a station's model, or a group's, stands in its cycle of fits."""

from math import inf

from monitor.config.values import Span
from monitor.model.training import Source
from monitor.records import State


class PlannedFit(State):
    """A fit that has been asked for."""

    key: str  # names the model that results
    sources: tuple[Source, ...]
    step: float
    # The step at which it takes effect, however long it takes. None: as soon as it is ready.
    effective: float | None


class TrainingState(State):
    time: float = -inf  # of the newest step counted
    steps: int = 0  # towards the warm-up, and then towards the next fit
    seconds: float = 0.0
    model: str | None = None  # its key
    since: float | None = None  # when that model took effect
    step: float | None = None  # for which it was fitted
    period: Span | None = None  # between fits, while that is shorter than the config's
    round: float | None = None  # when its next fit is due, if it refits together with peers
    planned: PlannedFit | None = None
    planned_at: float = -inf  # the step at which a fit was last asked for
    urgent: bool = False
    failure: str | None = None
    recipe: int = 0  # a checksum of the settings that were last fitted
