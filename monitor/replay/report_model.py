"""The report's look inside a station's last model: its clusters, and how firm its verdicts are."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from markupsafe import Markup

from monitor.config.detector import Detector
from monitor.engine.view import StationView
from monitor.model.assess import Query, assess
from monitor.model.clusters import cluster, k_distances, min_samples, silhouettes
from monitor.model.fitting import try_fit
from monitor.model.model import Model
from monitor.model.normal import BARRED, GRID, completed, standardised
from monitor.model.training import evenly
from monitor.runtime.archive import Archive
from monitor.series import Array, Mask, Series
from monitor.web.chart import Axis, Trace, chart, number_axis

SEEDS = 3
_FEWEST_ROWS = 20
_RECENT_STEPS = 6000  # that are read back
_DRAWN_OUTLIERS = 300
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
    """None if too few of its steps or points are left to look at."""
    model = station.model
    assert model is not None
    steps = archive.between(
        station.name, (station.newest or 0) - _RECENT_STEPS * (station.step or 1)
    )
    record = model.record[0]
    whitening = np.linalg.cholesky(record["metric"].astype(np.float64))
    points = record["points"][record["norms"] < BARRED, :-1] / GRID @ whitening
    if min(len(steps), len(points)) < _FEWEST_ROWS:
        return None
    flagged = _sizes(model, steps) > 1
    odd = steps[flagged][evenly(int(flagged.sum()), _DRAWN_OUTLIERS)]
    readings = odd.with_channels(model.layout.channels).mean
    rows = standardised(model.layout, model.record, odd.start[None], readings[None])
    strange = completed(rows, np.isnan(rows), model.record["joint"])[0] @ whitening
    curve = silhouettes(points, Detector(clusters=10))
    charts = [_map(points, strange, curve), _k_distances(points)]
    if curve:
        counts, values = [*curve], [*curve.values()]
        x = Axis(1.5, max(counts) + 0.5, [(count, str(count)) for count in counts])
        traces = [
            Trace([x.low, x.high], [0.2, 0.2], "bar", "least for CBLOF"),
            Trace(counts, values, "observed"),
            Trace(counts, values, "observed", form="dots"),
        ]
        note = "Of k-means on the model's points. Near 1, clusters are distinct; near 0, they blur."
        y = number_axis([0, 0.25], values)
        charts.insert(1, chart("Silhouette by cluster count", traces, x, y, note=note))
    stability = _stability(archive, station, steps, flagged) if flagged.any() else {}
    return Study(station.name, model.description, charts, len(steps), int(flagged.sum()), stability)


def _sizes(model: Model, steps: Series) -> Array:
    (assessment,) = assess([Query.of(model, steps, len(steps))])
    return np.asarray(np.max(assessment.by_signal, axis=1))


def _map(healthy: Array, odd: Array, curve: dict[int, float]) -> Markup:
    best = max(curve, key=curve.__getitem__, default=1)
    labels, centres = cluster(healthy, Detector(clusters=best))
    middle = healthy.mean(axis=0)
    # The axes heed the outliers too, but one far outlier must not shrink the clusters to a dot.
    reach = 4 * np.percentile(np.abs(healthy - middle), 99.5)
    rows = np.clip(np.vstack([healthy, odd]) - middle, -reach, reach)
    axes = np.linalg.svd(rows, full_matrices=False)[2][:2]
    axes = np.vstack([axes, np.zeros_like(axes)])[:2]  # one channel has no second axis
    normal, strange = np.split(rows @ axes.T, [len(healthy)])
    colours = [normal[labels % _COLOURS == n] for n in range(_COLOURS)]
    traces = [Trace(rows[:, 0], rows[:, 1], f"c{n}", form="dots") for n, rows in enumerate(colours)]
    traces.append(Trace(strange[:, 0], strange[:, 1], "flagged", "over the threshold", "dots"))
    x, y = map(number_axis, axes @ rows.T)
    note = (
        f"The model's points in {len(centres)} clusters, on the first 2 principal axes of"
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
    note = "Each point's distance to its kth neighbour, sorted. The knee is DBSCAN's eps."
    title = f"k-distance, k = {min_samples(healthy)}"
    return chart(title, traces, number_axis([0, len(curve)]), note=note)


def _stability(
    archive: Archive, station: StationView, steps: Series, flagged: Mask
) -> dict[str, list[float]]:
    """Each variant flags as many steps as the model did. The overlap is their Jaccard index."""
    assert station.model is not None
    variants: dict[str, dict[str, Any]] = {"As it is": {}}
    variants |= {f"LOF, k = {k}": {"detector": "lof", "neighbours": k} for k in (5, 30)}
    variants |= {
        f"CBLOF, k = {k}": {"detector": "cblof", "clustering": "kmeans", "clusters": k}
        for k in (16, 48)
    }
    engine, count = archive.engine, int(flagged.sum())
    request = engine.schedule.request_for(engine.fleet.stations[station.name], station.model.last)
    histories = archive.for_fit(request)

    def overlap(changes: dict[str, Any], seed: int) -> float:
        model = request.settings.model.model_copy(update=changes | {"seed": seed})
        settings = request.settings.model_copy(update={"model": model})
        if isinstance(other := try_fit(replace(request, settings=settings), histories), str):
            return 0.0
        both = int(flagged[np.argsort(-_sizes(other, steps), kind="stable")[:count]].sum())
        return both / (2 * count - both)

    seeds = range(1, SEEDS + 1)
    return {name: [overlap(changes, seed) for seed in seeds] for name, changes in variants.items()}
