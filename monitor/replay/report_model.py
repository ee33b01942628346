"""The report's look inside a station's last model: its clusters, and how firm its verdicts are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from monitor.engine.view import StationView
from monitor.model import training
from monitor.model.assess import detector_rows
from monitor.model.detectors.choose import fit_detector
from monitor.model.detectors.clusters import cluster, k_distances, min_samples, silhouettes
from monitor.model.model import Model
from monitor.runtime.archive import Archive
from monitor.series import Array, Mask, Series
from monitor.web.chart import Axis, Trace, chart, number_axis

SEEDS = 3
_REFERENCE_ROWS = 800
_FEWEST_ROWS = 20
_RECENT_STEPS = 30_000  # that are read back
_STUDIED_STEPS = 1500  # of those
_COLOURS = 8


@dataclass(frozen=True)
class Study:
    station: str
    reason: str
    charts: list[Markup]
    steps: int
    flagged: int
    stability: dict[str, list[float]]  # per variant, the overlap under each seed


def study(archive: Archive, station: StationView) -> Study | None:
    """None if too few of the steps that its model learnt from are left to look at."""
    model = station.model
    assert model is not None
    request = station.fit_request(model.last)
    series = training.healthy(archive.for_fit(request)[0], request.sources[0])
    if len(series) < model.reach + _FEWEST_ROWS:
        return None
    healthy = _sample(model, series, _REFERENCE_ROWS)
    first = max(model.first, (station.newest or 0) - _RECENT_STEPS * (station.step or 1))
    since = archive.between(station.name, first)
    steps = _sample(model, since, _STUDIED_STEPS)
    flagged = model.scorer.score(steps) > model.threshold
    curve = silhouettes(healthy, model.scorer.settings.model_copy(update={"clusters": 10}))
    charts = [_map(model, healthy, steps, flagged, curve), _k_distances(healthy)]
    if curve:
        counts, values = [*curve], [*curve.values()]
        x = Axis(1.5, max(counts) + 0.5, [(count, str(count)) for count in counts])
        traces = [
            Trace([x.low, x.high], [0.2, 0.2], "bar", "least for CBLOF"),
            Trace(counts, values, "observed"),
            Trace(counts, values, "observed", form="dots"),
        ]
        note = "Of k-means on the training steps. Near 1, clusters are distinct; near 0, they blur."
        y = number_axis([0, 0.25], values)
        charts.insert(1, chart("Silhouette by cluster count", traces, x, y, note=note))
    stability = _stability(model, healthy, steps, flagged) if flagged.any() else {}
    return Study(station.name, model.description, charts, len(steps), int(flagged.sum()), stability)


def _sample(model: Model, series: Series, most: int) -> Array:
    """What the detector sees of an even choice of the steps that have a whole window."""
    rows = detector_rows(model, series)[model.reach - 1 :]
    return rows[training.evenly(len(rows), most)]


def _map(
    model: Model, healthy: Array, steps: Array, flagged: Mask, curve: dict[int, float]
) -> Markup:
    settings = model.scorer.settings
    if model.scorer.name != "cblof":
        best = max(curve, key=curve.__getitem__, default=1)
        settings = settings.model_copy(update={"clustering": "kmeans", "clusters": best})
    labels, centres = cluster(healthy, settings, model.scorer.floor)
    middle = healthy.mean(axis=0)
    # The axes heed the outliers too, but one far outlier must not shrink the clusters to a dot.
    reach = 4 * np.percentile(np.abs(healthy - middle), 99.5)
    rows = np.clip(np.vstack([healthy, steps[flagged]]) - middle, -reach, reach)
    axes = np.linalg.svd(rows, full_matrices=False)[2][:2]
    axes = np.vstack([axes, np.zeros_like(axes)])[:2]  # one feature has no second axis
    normal, strange = np.split(rows @ axes.T, [len(healthy)])
    colours = [normal[labels % _COLOURS == n] for n in range(_COLOURS)]
    traces = [Trace(rows[:, 0], rows[:, 1], f"c{n}", form="dots") for n, rows in enumerate(colours)]
    traces.append(Trace(strange[:, 0], strange[:, 1], "flagged", "over the threshold", "dots"))
    x, y = map(number_axis, axes @ rows.T)
    note = (
        f"Training steps in {len(centres)} clusters, on the first 2 principal axes of"
        f" {healthy.shape[1]}. Far outliers are drawn nearer; one that seems to lie inside"
        " differs along another axis."
    )
    return chart("Clusters and outliers", traces, x, y, note=note)


def _k_distances(healthy: Array) -> Markup:
    curve, knee = k_distances(healthy)
    traces = [
        Trace([0, len(curve)], [curve[knee]] * 2, "bar", f"knee, {curve[knee]:.3g}"),
        Trace(np.arange(len(curve)), curve, "observed"),
    ]
    note = "Each training step's distance to its kth neighbour, sorted. The knee is DBSCAN's eps."
    title = f"k-distance, k = {min_samples(healthy)}"
    return chart(title, traces, number_axis([0, len(curve)]), note=note)


def _stability(model: Model, healthy: Array, steps: Array, flagged: Mask) -> dict[str, list[float]]:
    """Each variant flags as many steps as the model did. The overlap is their Jaccard index."""
    variants: dict[str, dict[str, Any]] = {"As it is": {}}
    variants |= {f"LOF, k = {k}": {"detector": "lof", "neighbours": k} for k in (5, 15, 40)}
    variants |= {
        f"CBLOF, k = {k}": {"detector": "cblof", "clustering": "kmeans", "clusters": k}
        for k in (2, 4, 8)
    }
    count = int(flagged.sum())

    def overlap(changes: dict[str, Any], seed: int) -> float:
        # LOF has no seed of its own, so the seed also leaves out a fifth of the rows.
        kept = np.sort(np.random.default_rng(seed).permutation(len(healthy))[len(healthy) // 5 :])
        settings = model.scorer.settings.model_copy(update=changes | {"seed": seed})
        scores = fit_detector(healthy[kept], settings, model.scorer.floor).score(steps)
        both = int(flagged[np.argsort(-scores, kind="stable")[:count]].sum())
        return both / (2 * count - both)

    seeds = range(1, SEEDS + 1)
    return {name: [overlap(changes, seed) for seed in seeds] for name, changes in variants.items()}
