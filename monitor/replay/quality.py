"""How well the scores and alerts agree with a label column."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

import numpy as np

from monitor.records import Sample, Score, UserError, format_duration
from monitor.series import Array, Mask


class Labels:
    """Holds 40 bytes per labelled row. No label reaches the engine."""

    def __init__(self, column: str) -> None:
        self.column = column
        self._labels: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._scores: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))

    def strip(self, samples: Iterable[tuple[float, Sample]]) -> Iterator[tuple[float, Sample]]:
        wanted, seen = self.column.casefold(), set[str]()
        for arrival, sample in samples:
            readings = dict(zip(sample.channels, sample.values, strict=True))
            name = next((name for name in readings if name.casefold() == wanted), None)
            if name is not None:
                self._labels[sample.station].extend((sample.time, readings.pop(name)))
            elif len(seen) < 50:
                seen.update(readings)
            if readings:
                yield arrival, sample._replace(channels=(*readings,), values=(*readings.values(),))
        if not self._labels:
            raise UserError(
                f"--label: no column {self.column} holds 0/1 or true/false."
                f" The columns with readings are {', '.join(sorted(seen))}."
            )

    def add(self, scores: Iterable[Score]) -> None:
        for score in scores:
            self._scores[score.station].extend(
                (score.time, score.score / score.threshold, score.firing)
            )

    def figures(self) -> dict[str, str]:
        """Each labelled row takes the newest score that is not after it."""
        parts, delays, faults = [], [], 0
        for station in self._labels.keys() & self._scores.keys():
            times, labels = np.array(self._labels[station]).reshape(-1, 2).T
            scores = np.array(self._scores[station]).reshape(-1, 3)
            newest = np.asarray(np.searchsorted(scores[:, 0], times, side="right")) - 1
            times, truth, rows = times[newest >= 0], labels[newest >= 0] != 0, newest[newest >= 0]
            parts.append(np.column_stack([truth, scores[rows, 1:]]))
            edges = np.flatnonzero(np.diff(truth, prepend=False, append=False)).reshape(-1, 2)
            for first, end in edges:
                faults += 1
                hits = np.flatnonzero(scores[rows[first:end], 2])
                delays += [float(times[first + hit] - times[first]) for hit in hits[:1]]
        table = np.concatenate(parts) if parts else np.empty((0, 3))
        truth, ratio, firing = table[:, 0] > 0, table[:, 1], table[:, 2] > 0
        hits, count = (truth & firing).sum(), int(truth.sum())
        delay = f"median {format_duration(median(delays))}, " if delays else ""
        return {
            "precision": _share(hits, firing.sum()),
            "recall": _share(hits, count),
            "F1": _share(2 * hits, firing.sum() + count),
            "false-alarm rate": _share((firing & ~truth).sum(), (~truth).sum()),
            "ROC-AUC": _share(_pairs_in_order(ratio, truth), count * (len(truth) - count)),
            "precision at n": _share(truth[np.argsort(-ratio, kind="stable")[:count]].sum(), count),
            "detection delay": f"{delay}{len(delays)} of {faults} labelled stretches found",
        }


def _pairs_in_order(ratio: Array, truth: Mask) -> float:
    """Pairs of a faulty and a healthy row in which the faulty one scores higher; ties are half."""
    healthy = np.sort(ratio[~truth])
    below, up_to = (np.searchsorted(healthy, ratio[truth], side) for side in ("left", "right"))
    return float((below + up_to).sum() / 2)


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.3f}" if whole else "undefined"
