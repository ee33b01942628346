"""A fitted model: what it scores, how it explains a score, and its stored form."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from monitor.model.detectors.choose import load_scorer
from monitor.model.detectors.scorer import Scorer
from monitor.model.expectation import Expectation
from monitor.model.features import LEVELS, Windows
from monitor.model.scaling import Scaling
from monitor.series import Array, Indices, Series

VERSION = 2  # of a model's fields and meaning. A stored model of another version is fitted again.
LEADING = 0.8  # related channels share the blame about evenly, down to this share of the most
_MOVED = 0.25
_PARTS = {"windows": Windows, "expectation": Expectation, "scaling": Scaling, "anchor": Expectation}


class Surprise(NamedTuple):
    """A channel's strangest feature, in the channel's own unit."""

    channel: str
    feature: str
    observed: float
    expected: float
    strength: float


@dataclass(frozen=True, eq=False)
class Model:
    windows: Windows
    expectation: Expectation
    scaling: Scaling
    scorer: Scorer
    profiles: Mapping[str, Array]  # per station, for the seasonal feature
    threshold: float
    typical: float  # the median healthy score
    stillness: Mapping[str, tuple[float, ...]]  # per channel: steps until stuck, then rest values
    rows: int
    first: float  # the span of the steps that it learnt from
    last: float
    # An older expectation, and each channel's standard deviations from it. See `creep`.
    creep: Mapping[str, float]
    anchor: Expectation | None = None
    anchored: float = 0.0
    crept: Sequence[Any] = ()  # a signal that is too far from it, and how far

    @property
    def reach(self) -> int:
        """How many steps an assessment of one step reads."""
        return self.windows.reach

    @property
    def description(self) -> str:
        """For users: what was fitted, and why."""
        return self.scorer.reason

    @property
    def warning(self) -> str | None:
        """For users: why its history was unfit to learn from, if it was."""
        return None

    def features(self, station: str, series: Series, at: Indices) -> Array:
        return self.windows.rows(series, at, self.profiles.get(station))

    def scaled(self, features: Array) -> Array:
        """The rows that the detector scores."""
        return self.scaling.apply(self.expectation.residuals(features))

    def without(self, features: Array, channel: str) -> Array:
        features, windows = features.copy(), self.windows
        signals = enumerate((place for place, _ in windows.signals), windows.given)
        for column, place in (*enumerate(windows.context), *signals):
            if windows.channels[place] == channel:
                features[:, column] = np.nan
        return features

    def findings(self, features: Array) -> list[Surprise]:
        """Channels by how strange they are over these rows, described at the last row."""
        expected, surprise = self.expectation.expected(features)
        observed = features[-1, self.windows.given :]
        strengths = np.sqrt((self.scaling.per_feature(surprise) ** 2).mean(axis=0))
        if len(features) > 1:
            # When two channels fall, a third that stayed put is surprising too, but not to blame.
            strengths *= (1 + (self.expectation.movement(features) ** 2).mean(axis=0)) ** _MOVED
        found: dict[str, Surprise] = {}
        for column in np.argsort(-strengths, kind="stable").tolist():
            place, feature = self.windows.signals[column]
            channel = self.windows.channels[place]
            if channel in found or math.isnan(observed[column]):
                continue
            seen, wanted = (
                self.windows.in_units(column, float(row[column]))
                for row in (observed, expected[-1])
            )
            found[channel] = Surprise(channel, feature, seen, wanted, float(strengths[column]))
        return list(found.values())

    def expected_levels(self, station: str, series: Series, at: Indices) -> dict[str, Array]:
        """What each channel should have read at these steps."""
        features = self.features(station, series, at)
        expected = self.expectation.expected(features)[0]
        levels: dict[str, Array] = {}
        for wanted in LEVELS:
            for column, (place, feature) in enumerate(self.windows.signals):
                channel, level = self.windows.channels[place], expected[:, column]
                if feature == wanted == "seasonal" and station in self.profiles:
                    profile = self.profiles[station]
                    slots = self.windows.slots(series.start[at], len(profile))
                    levels.setdefault(channel, level + profile[slots, place])
                elif feature == wanted != "seasonal":
                    levels.setdefault(channel, level)
        return levels

    def index(self, score: float, threshold: float) -> float:
        """0 for a typical healthy step, 50 at the threshold, and towards 100 far beyond it."""
        excess = max(score - self.typical, 0.0)
        return 100 * excess / (excess + max(threshold - self.typical, 1e-9))

    def pack(self) -> bytes:
        """A line of JSON, then the arrays that it refers to."""
        chunks: list[bytes] = []

        def place(array: Any) -> dict[str, Any]:
            offset = sum(map(len, chunks))
            chunks.append(array.tobytes())
            return {"@": [offset, array.dtype.str, array.shape]}

        header = _fields(self)
        header["version"] = VERSION
        header |= {name: _fields(header[name]) for name in _PARTS if header[name]}
        header["scorer"] = [self.scorer.meta(), self.scorer.arrays()]
        for name in (
            "profiles",
            "stillness",
            "creep",
        ):  # as pairs, since their keys are users' text
            header[name] = [*header[name].items()]
        return json.dumps(header, default=place).encode() + b"\n" + b"".join(chunks)

    @classmethod
    def unpack(cls, packed: bytes) -> "Model":
        line, _, body = packed.partition(b"\n")

        def restore(entry: dict[str, Any]) -> Any:
            if "@" not in entry:
                return entry
            offset, dtype, shape = entry["@"]
            return np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape).copy()

        header = json.loads(line, object_hook=restore)
        if header.pop("version", None) != VERSION:
            raise ValueError("it is from another version")
        windows = header["windows"]
        windows["signals"] = map(tuple, windows["signals"])
        windows |= {key: tuple(windows[key]) for key in ("channels", "context", "signals")}
        header |= {name: part(**header[name]) for name, part in _PARTS.items() if header[name]}
        header["scorer"] = load_scorer(*header["scorer"])
        header["profiles"] = dict(header["profiles"])
        header["stillness"] = {name: tuple(entry) for name, entry in header["stillness"]}
        header["creep"] = dict(header["creep"])
        return cls(**header)


def _fields(part: Any) -> dict[str, Any]:
    return {field.name: getattr(part, field.name) for field in fields(part)}
