"""The arrays that assessing needs, of one model or of many.

A model keeps them in one vector, so that a fleet's are stacked at once.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from monitor.model.baseline import Baseline
from monitor.model.expectation import Expectation
from monitor.model.relations import Relations
from monitor.model.tails import Tails
from monitor.records import Value, shared
from monitor.series import Array


class Parameters(NamedTuple):
    """Each array is by station."""

    expectation: Expectation
    tails: Tails
    bars: Array  # the threshold, and the residual in tails that about reaches it
    # By signal: the level that the baseline stands for, which follows all that refits have learnt.
    # NaN for a channel that cannot wear.
    level: Array


class Packed(Value, frozen=True):
    """One station's parameters. Models of one layout have the same shapes."""

    shapes: tuple[tuple[int, ...], ...]
    vector: Array

    @staticmethod
    def of(parameters: Parameters) -> "Packed":
        (*frame, baseline, scatter, relations), tails, *rest = parameters
        arrays = [array[0] for array in (*frame, *baseline, scatter, *relations, *tails, *rest)]
        vector = np.concatenate([np.ravel(array, "F") for array in arrays])
        return Packed(shared(tuple(array.shape for array in arrays)), vector)

    @staticmethod
    def stack(parts: Sequence["Packed"]) -> Parameters:
        """A copy, by station."""
        table, arrays, first = np.array([part.vector for part in parts], order="F"), [], 0
        for shape in parts[0].shapes:
            columns = table[:, first : first + prod(shape)]
            arrays.append(columns.reshape(len(parts), *shape, order="F"))
            first += prod(shape)
        centre, scale, spacing, cuts = arrays[:4]
        baseline, scatter, relations = Baseline(*arrays[4:7]), arrays[7], Relations(*arrays[8:11])
        expectation = Expectation(centre, scale, spacing, cuts, baseline, scatter, relations)
        return Parameters(expectation, Tails(*arrays[11:14]), *arrays[14:])
