"""A fitted model, and its stored form."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from monitor.model.detectors.choose import load_scorer
from monitor.model.detectors.scorer import Scorer
from monitor.model.expectation import Layout
from monitor.model.features import reach
from monitor.model.habits import Habits
from monitor.model.parameters import Packed, Parameters
from monitor.model.relations import Mixture
from monitor.records import shared
from monitor.series import Array, Mask

VERSION = 5  # of a model's fields and meaning. A stored model of another version is fitted again.


@dataclass(frozen=True, eq=False)
class Model:
    layout: Layout
    packed: Packed
    mixture: Mixture
    predictors: Mask
    scorer: Scorer
    threshold: float
    typical: float  # the median healthy score
    habits: Habits
    held: frozenset[str]  # channels at fault, whose old normal it keeps and which predict nothing
    rows: int
    first: float  # the span of the steps that it learnt from
    last: float
    warning: str | None  # for users: why its history was unfit to learn from, if it was
    reach: int = field(init=False)  # how many steps an assessment of one step reads

    def __post_init__(self) -> None:
        object.__setattr__(self, "layout", shared(self.layout))
        object.__setattr__(self, "reach", reach(self.layout.window))

    @property
    def parameters(self) -> Parameters:
        return Packed.stack([self.packed])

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
        del body["reach"]
        scorer = self.scorer.meta(), self.scorer.arrays()
        return msgspec.msgpack.encode((VERSION, body, scorer), enc_hook=_encode)

    @classmethod
    def unpack(cls, packed: bytes) -> "Model":
        """Raises `ValueError` for a model that is damaged, or of another version."""
        try:
            version, body, (meta, arrays) = msgspec.msgpack.decode(packed, ext_hook=_decode)
            if version != VERSION:
                raise ValueError(f"the model has version {version}, not {VERSION}")
            shapes, vector = body["packed"]
            parts = {
                "layout": msgspec.convert(body["layout"], Layout),
                "packed": Packed(shared(tuple(map(tuple, shapes))), vector),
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
