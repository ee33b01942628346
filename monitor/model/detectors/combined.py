"""Detectors made of other detectors.

Members' scores are made comparable by dividing each by its 95th percentile on rows that the
member did not see. Rows are held out in blocks, since neighbours in time resemble each other.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from monitor.config.detector import Detector
from monitor.model.detectors.cblof import Cblof
from monitor.model.detectors.dbscan import Dbscan
from monitor.model.detectors.lof import Lof
from monitor.model.detectors.scorer import Array, Scorer, Stored
from monitor.model.detectors.trees import HalfSpaceTrees, IsolationForest

METHODS: dict[str, type[Scorer]] = {
    "cblof": Cblof,
    "lof": Lof,
    "dbscan": Dbscan,
    "iforest": IsolationForest,
    "hst": HalfSpaceTrees,
}
_CLEARLY_STRANGE = 3.0  # times the screen's 95th percentile


@dataclass(frozen=True, eq=False, repr=False)
class _Combined(Scorer):
    members: tuple[Scorer, ...]
    usual: Stored  # each member's held-out 75th percentile
    units: Stored  # and its 95th
    wording: ClassVar[tuple[str, str]]  # what comes before the members, and between them

    @staticmethod
    @abstractmethod
    def _methods(settings: Detector) -> tuple[str, ...]: ...

    @classmethod
    def _parts(cls, settings: Detector) -> list[tuple[type[Scorer], Detector]]:
        names = cls._methods(settings)
        return [(METHODS[name], settings.model_copy(update={"detector": name})) for name in names]

    @classmethod
    def fit(cls, rows: Array, settings: Detector, floor: float) -> Self:
        members = tuple(kind.fit(rows, own, floor) for kind, own in cls._parts(settings))
        held = np.arange(len(rows)) * 20 // len(rows) % 4 == 2
        seen, unseen = rows[~held], rows[held] if held.any() else rows
        scores = [member.refit(seen).score(unseen) for member in members]
        usual, units = np.percentile(scores, [75, 95], axis=1)
        before, between = cls.wording
        reason = before + between.join(member.reason for member in members)
        return cls(settings, floor, rows.shape[1], reason, members, usual, units)

    def arrays(self) -> dict[str, Stored]:
        return super().arrays() | {
            f"{member.name}.{key}": array
            for member in self.members
            for key, array in member.arrays().items()
        }

    @classmethod
    def restore(
        cls, settings: Detector, floor: float, width: int, reason: str, arrays: Mapping[str, Any]
    ) -> Self:
        members = []
        for kind, own in cls._parts(settings):
            prefix = own.detector + "."
            state = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            members.append(kind.restore(own, floor, width, reason, state))
        return cls(settings, floor, width, reason, tuple(members), arrays["usual"], arrays["units"])

    def _calibrated(self, member: int, rows: Array) -> Array:
        return self.members[member].score(rows) / float(self.units[member])


class Ensemble(_Combined):
    """The mean of the members' calibrated scores."""

    wording = "the mean of: ", "; "

    @staticmethod
    def _methods(settings: Detector) -> tuple[str, ...]:
        return tuple(dict.fromkeys(settings.members))

    def _score(self, rows: Array) -> Array:
        count = len(self.members)
        return np.asarray(sum(self._calibrated(n, rows) for n in range(count)) / count)


class Review(_Combined):
    """A cheap detector screens every row, and LOF scores those that are borderline."""

    wording = "screened by ", "; borderline steps go to "

    @staticmethod
    def _methods(settings: Detector) -> tuple[str, ...]:
        return settings.screen, "lof"

    def _score(self, rows: Array) -> Array:
        scores = self._calibrated(0, rows)
        borderline = (scores > self.usual[0] / self.units[0]) & (scores < _CLEARLY_STRANGE)
        scores[borderline] = self._calibrated(1, rows[borderline])
        return scores
