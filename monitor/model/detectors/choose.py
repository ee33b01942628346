"""Fitting the detector that the settings name, loading it again, and scoring many at once."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from monitor.config.detector import Detector
from monitor.model.detectors.clusters import silhouettes
from monitor.model.detectors.combined import METHODS, Ensemble, Review
from monitor.model.detectors.scorer import FORMAT, Array, Scorer, as_rows, training_rows

_KINDS: dict[str, type[Scorer]] = {**METHODS, "ensemble": Ensemble, "review": Review}
_CLUSTERED = 0.2  # the least silhouette at which rows count as clustered
_CLEAR = 0.05  # the difference in silhouette that overturns an earlier choice


def fit_detector(
    rows: ArrayLike, settings: Detector, floor: float, previous: Scorer | None = None
) -> Scorer:
    """Fits on scaled `rows`, in time order.

    `floor` is the smallest distance that means anything; 0 gives the textbook's result wherever
    that is defined. `auto` keeps the choice behind `previous` unless the evidence is clear.
    """
    table = training_rows(rows)
    own = {key: getattr(settings, key) for key in Detector.model_fields}  # a subclass has more
    choice, why = _choose(table, settings, previous) if settings.detector == "auto" else ({}, "")
    resolved = Detector.model_validate(own | choice)
    scorer = _KINDS[resolved.detector].fit(table, resolved, float(floor))
    return scorer.because(why or "as configured")


def load_scorer(meta: Mapping[str, Any], arrays: Mapping[str, ArrayLike]) -> Scorer:
    """The scorer whose `meta()` and `arrays()` these are."""
    if meta["format"] != FORMAT:
        raise ValueError(f"the model has format {meta['format']}, and this version reads {FORMAT}")
    settings = Detector.model_validate(meta["settings"])
    state = {name: np.asarray(array) for name, array in arrays.items()}
    kind = _KINDS[settings.detector]
    return kind.restore(settings, meta["floor"], meta["width"], meta["reason"], state)


def score_many(scorers: Sequence[Scorer], rows: Array | Sequence[Array]) -> Array:
    """Row i scored by scorer i. The scorers may differ in method and in width."""
    if len(scorers) != len(rows):
        raise ValueError(f"{len(scorers)} scorers cannot score {len(rows)} rows")
    batches: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place, scorer in enumerate(scorers):
        batches[scorer.batch].append(place)
    if len(batches) == 1:
        return scorers[0].score_each(scorers, as_rows(rows, scorers[0].width))
    scores = np.empty(len(scorers))
    for places in batches.values():
        scores[places] = score_many([scorers[i] for i in places], [rows[i] for i in places])
    return scores


def _choose(rows: Array, settings: Detector, previous: Scorer | None) -> tuple[dict[str, Any], str]:
    """CBLOF with the best cluster count, or LOF where the rows form no clusters."""
    curve = silhouettes(rows, settings)
    if not curve:
        return {"detector": "lof"}, "chosen as the rows cannot be split into clusters"
    count = max(curve, key=curve.__getitem__)
    best = curve[count]
    before = previous.name if previous else ""
    needed = _CLUSTERED + {"cblof": -_CLEAR, "lof": _CLEAR}.get(before, 0)
    if best < needed:
        why = f"the best silhouette, {best:.2f}, is under the {needed:.2f} that CBLOF needs"
        return {"detector": "lof"}, f"{'kept' if before == 'lof' else 'chosen'} as {why}"
    why = f"chosen as {count} clusters have the best silhouette, {best:.2f}"
    if previous and before == "cblof":
        kept = previous.settings.clusters
        if curve.get(kept, -1) > best - _CLEAR:
            count, why = kept, f"kept as no count clearly beats its silhouette, {curve[kept]:.2f}"
    return {"detector": "cblof", "clustering": "kmeans", "clusters": count}, why
