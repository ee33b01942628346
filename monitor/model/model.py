"""A fitted model, and its stored form."""

import msgspec
import numpy as np

from monitor.model.features import reach
from monitor.model.habits import Habits
from monitor.model.normal import Layout, Records, record_type
from monitor.model.wear import Wear
from monitor.records import shared

VERSION = 6  # of a model's fields and meaning. A stored model of another version is fitted again.


class Model(msgspec.Struct, eq=False, gc=False):
    layout: Layout
    packed: bytes  # its arrays: see `record_type`
    threshold: float
    typical: float  # the median score of its history
    habits: Habits
    wear: Wear | None
    rows: int
    first: float  # the span of the recent steps that it learnt from
    last: float
    description: str  # for users: what was fitted, and why
    warning: str | None  # for users: why its history was unfit to learn from, if it was

    def __post_init__(self) -> None:
        self.layout = shared(self.layout)

    @property
    def record(self) -> Records:
        return np.frombuffer(self.packed, record_type(self.layout))

    @property
    def reach(self) -> int:
        """How many steps an assessment of one step reads."""
        return reach(self.layout.window)

    def index(self, score: float, threshold: float) -> float:
        """0 for a typical healthy step, 50 at the threshold, and towards 100 far beyond it."""
        if (excess := score - self.typical) <= 0:
            return 0.0
        return 100 * excess / (excess + max(threshold - self.typical, 1e-9))

    def pack(self) -> bytes:
        return msgspec.msgpack.encode((VERSION, self))

    @classmethod
    def unpack(cls, packed: bytes) -> "Model":
        """Raises `ValueError` for a model that is damaged, or of another version."""
        try:
            version, model = msgspec.msgpack.decode(packed, type=tuple[int, Model])
        except msgspec.DecodeError as error:
            raise ValueError(f"the model is damaged, or of another version ({error})") from None
        if version != VERSION or len(model.packed) != record_type(model.layout).itemsize:
            raise ValueError(f"the model is damaged, or has version {version} and not {VERSION}")
        return model
