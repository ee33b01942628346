"""Isolation Forest (Liu, Ting and Zhou, 2008) and Half-Space Trees (Tan, Ting and Liu, 2011).

scikit-learn and River grow the trees, seeded, from the stored rows when the first score is asked
for; they are then walked as plain arrays. Trees cannot tell just outside the training range from
far outside it, so the score is multiplied by one plus that overshoot, in standard deviations.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from monitor.config.detector import Detector
from monitor.model.detectors.scorer import Array, Indices, Scorer, Stored

_HEIGHT = 8  # of both kinds of tree: Isolation Forest's follows from its samples of 256 rows


class _Forest(NamedTuple):
    """Every tree's nodes in one list. A leaf is its own child."""

    roots: Indices
    feature: Indices
    threshold: Array  # a value above it goes to the second child
    children: Indices
    value: Array

    def mean_leaf(self, rows: Array) -> Array:
        nodes = np.tile(self.roots, (len(rows), 1))
        for _ in range(_HEIGHT):
            above = np.take_along_axis(rows, self.feature[nodes], 1) > self.threshold[nodes]
            nodes = self.children.take(2 * nodes + above)
        return np.asarray(self.value[nodes].mean(axis=1))


_Node = tuple[int, float, tuple[int, int], float]


@dataclass(frozen=True, eq=False, repr=False)
class _Trees(Scorer):
    rows: Stored
    title: ClassVar[str]

    @classmethod
    def fit(cls, rows: Array, settings: Detector, floor: float) -> Self:
        return cls(settings, floor, rows.shape[1], cls.title, rows.astype(np.float32))

    @abstractmethod
    def _grow(self, nodes: list[_Node]) -> list[int]:
        """Appends every tree's nodes, and returns the roots."""

    @abstractmethod
    def _strangeness(self, mean_leaf: Array) -> Array:
        """A positive, unbounded and rising function of the library's own score."""

    @cached_property
    def _forest(self) -> _Forest:
        nodes: list[_Node] = []
        roots = self._grow(nodes)
        return _Forest(np.array(roots), *map(np.array, zip(*nodes, strict=True)))

    @cached_property
    def _range(self) -> tuple[Array, Array, float]:
        rows = self.rows.astype(np.float64)
        spread = max(float(np.sqrt(rows.var(axis=0).mean())), self.floor) or 1.0
        return rows.min(axis=0), rows.max(axis=0), spread

    def _score(self, rows: Array) -> Array:
        low, high, spread = self._range
        overshoot = np.linalg.norm(rows - np.clip(rows, low, high), axis=1) / spread
        return np.asarray(self._strangeness(self._forest.mean_leaf(rows)) * (1 + overshoot))


class IsolationForest(_Trees):
    title = "Isolation Forest"

    def _grow(self, nodes: list[_Node]) -> list[int]:
        from sklearn import ensemble

        model = ensemble.IsolationForest(random_state=self.settings.seed).fit(self.rows)
        usual = _path_length(model.max_samples_)
        roots = []
        for estimator in model.estimators_:
            tree, root = estimator.tree_, len(nodes)
            roots.append(root)
            for index, (feature, threshold, left, right, size, depth) in enumerate(
                zip(
                    tree.feature,
                    tree.threshold,
                    tree.children_left,
                    tree.children_right,
                    tree.n_node_samples,
                    tree.compute_node_depths(),
                    strict=True,
                )
            ):
                if left >= 0:
                    nodes.append((feature, threshold, (root + left, root + right), 0.0))
                else:
                    length = (depth - 1 + _path_length(size)) / usual if usual else 1.0
                    nodes.append((0, 0.0, (root + index, root + index), length))
        return roots

    def _strangeness(self, mean_leaf: Array) -> Array:
        return np.asarray(1 / (np.exp2(mean_leaf) - 1))  # the odds s / (1 - s) of the paper's s


class HalfSpaceTrees(_Trees):
    title = "Half-Space Trees"

    def _grow(self, nodes: list[_Node]) -> list[int]:
        from river import anomaly

        low, high, spread = self._range
        limits = dict(
            enumerate(zip((low - spread).tolist(), (high + spread).tolist(), strict=True))
        )
        model = anomaly.HalfSpaceTrees(25, _HEIGHT, len(self.rows), limits, self.settings.seed)
        for row in self.rows.tolist():
            model.learn_one(dict(enumerate(row)))
        most = len(self.rows) * (2 ** (_HEIGHT + 1) - 1)

        def add(node: Any, depth: int, mass: float) -> int:
            mass += node.r_mass * 2**depth / most
            if depth == _HEIGHT or node.r_mass < model.size_limit:
                nodes.append((0, 0.0, (len(nodes), len(nodes)), mass))
            else:
                children = add(node.left, depth + 1, mass), add(node.right, depth + 1, mass)
                nodes.append((node.feature, node.threshold, children, 0.0))
            return len(nodes) - 1

        return [add(tree, 0, 0.0) for tree in model.trees]

    def _strangeness(self, mean_leaf: Array) -> Array:
        return np.asarray(1 - np.log(mean_leaf))  # River's score is 1 - mean_leaf


def _path_length(rows: int) -> float:
    """The mean depth at which a random tree would isolate one of so many rows."""
    if rows <= 2:
        return rows - 1.0
    return float(2 * (np.log(rows - 1) + np.euler_gamma) - 2 * (rows - 1) / rows)
