"""A fitted model, and its stored form."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from monitor.model.baseline import Baseline
from monitor.model.detectors.choose import load_scorer
from monitor.model.detectors.scorer import Scorer
from monitor.model.expectation import Expectation, Layout
from monitor.model.features import reach
from monitor.model.habits import Habits
from monitor.model.relations import Mixture, Relations
from monitor.model.tails import Tails
from monitor.series import Array, Mask

VERSION = 4  # of a model's fields and meaning. A stored model of another version is fitted again.


class Parameters(NamedTuple):
    """The arrays that assessing needs, by station, so that those of many models can be joined."""

    expectation: Expectation
    tails: Tails
    bars: Array  # the threshold, and the residual in tails that about reaches it
    # By signal: the level that the baseline stands for, which follows all that refits have learnt.
    # NaN for a channel that cannot wear.
    level: Array


@dataclass(frozen=True, eq=False)
class Model:
    layout: Layout
    parameters: Parameters
    mixture: Mixture
    predictors: Mask
    scorer: Scorer
    typical: float  # the median healthy score
    habits: Habits
    held: frozenset[str]  # channels at fault, whose old normal it keeps and which predict nothing
    rows: int
    first: float  # the span of the steps that it learnt from
    last: float
    warning: str | None  # for users: why its history was unfit to learn from, if it was

    @property
    def threshold(self) -> float:
        return float(self.parameters.bars[0, 0])

    @property
    def reach(self) -> int:
        """How many steps an assessment of one step reads."""
        return reach(self.layout.window)

    @property
    def description(self) -> str:
        """For users: what was fitted, and why."""
        return self.scorer.reason

    def index(self, score: float, threshold: float) -> float:
        """0 for a typical healthy step, 50 at the threshold, and towards 100 far beyond it."""
        excess = max(score - self.typical, 0.0)
        return 100 * excess / (excess + max(threshold - self.typical, 1e-9))

    def pack(self) -> bytes:
        body = vars(self) | {"scorer": None}
        scorer = self.scorer.meta(), self.scorer.arrays()
        return msgspec.msgpack.encode((VERSION, body, scorer), enc_hook=_encode)

    @classmethod
    def unpack(cls, packed: bytes) -> "Model":
        """Raises `ValueError` for a model that is damaged, or of another version."""
        try:
            version, body, (meta, arrays) = msgspec.msgpack.decode(packed, ext_hook=_decode)
            if version != VERSION:
                raise ValueError(f"the model has version {version}, not {VERSION}")
            (*frame, usual, scatter, related), tails, bars, level = body["parameters"]
            expectation = Expectation._make(
                [*frame, Baseline(*usual), scatter, Relations(*related)]
            )
            parts = {
                "layout": msgspec.convert(body["layout"], Layout),
                "parameters": Parameters(expectation, Tails(*tails), bars, level),
                "mixture": Mixture(*body["mixture"]),
                "scorer": load_scorer(meta, arrays),
                "habits": msgspec.convert(body["habits"], Habits),
                "held": frozenset(body["held"]),
            }
            return cls(**body | parts)
        except (msgspec.DecodeError, TypeError, KeyError) as error:
            raise ValueError(f"the model is damaged ({error})") from None


def _encode(array: Array) -> msgspec.msgpack.Ext:
    parts = array.dtype.str, array.shape, array.tobytes()
    return msgspec.msgpack.Ext(0, msgspec.msgpack.encode(parts))


def _decode(_: int, packed: memoryview) -> Any:
    dtype, shape, data = msgspec.msgpack.decode(packed)
    return np.frombuffer(data, dtype).reshape(shape).copy()
