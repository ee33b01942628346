"""How well the scores and alerts agree with a label column, by row and by labelled fault."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress
from math import inf, nan
from statistics import median

import numpy as np

from monitor.records import Alert, Sample, Score, UserError, format_duration, format_time
from monitor.series import Array, Mask

_UNCOUNTED = -1
_NEAR = 3  # a row was scored if a score is within this many of the usual intervals between scores


class Labels:
    """Holds 32 bytes per row. No label reaches the engine."""

    def __init__(self, column: str) -> None:
        self.column = column
        self._labels: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._scores: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._alerts: defaultdict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
        self._kinds: dict[str, str] = {}

    def strip(self, samples: Iterable[tuple[float, Sample]]) -> Iterator[tuple[float, Sample]]:
        wanted, seen, labelled = self.column.casefold(), set[str](), False
        for arrival, sample in samples:
            kept = [name.casefold() != wanted for name in sample.channels]
            label = nan if all(kept) else sample.values[kept.index(False)]
            if label not in (0, 1, _UNCOUNTED) and not all(kept):
                raise UserError(
                    f"--label: {self.column} is {label:g} for {sample.station} at"
                    f" {format_time(sample.time)}. Write 1 for a fault, 0 for health, and -1 for"
                    " a row that is not to be counted."
                )
            self._labels[sample.station].extend((sample.time, label))
            labelled |= not all(kept)
            if len(seen) < 50:
                seen.update(sample.channels)
            sample = sample.replace(
                channels=(*compress(sample.channels, kept),),
                values=(*compress(sample.values, kept),),
                units=(*compress(sample.units, kept),),
            )
            if sample.channels or sample.invalid or sample.dead:
                yield arrival, sample
        if not labelled:
            raise UserError(
                f"--label: no column {self.column} holds 0/1 or true/false."
                f" The columns with readings are {', '.join(sorted(seen))}."
            )

    def add(self, scores: Iterable[Score], alerts: Iterable[Alert]) -> None:
        for score in scores:
            self._scores[score.station].extend((score.time, score.score / score.threshold))
        for alert in alerts:
            end = inf if alert.status == "firing" else alert.time
            for station in [alert.station] if alert.station else alert.members:
                self._alerts[station][alert.id] = alert.started, end
                self._kinds[alert.id] = alert.kind

    def faults(self, station: str) -> list[tuple[float, float]]:
        """The times of the first and the last row of each labelled stretch."""
        times, labels = self._rows(station)
        return [(times[first], times[end - 1]) for first, end in _runs(labels > 0)]

    def figures(self) -> dict[str, str]:
        counts, delays, parts, true_alerts = Counter[str](), [], [], set[str]()
        in_counted, in_uncounted = set[str](), set[str]()  # alerts, by the rows that they cover
        for station in self._labels:
            (times, labels), alerts = self._rows(station), self._alerts[station]
            truth, ratio = labels > 0, self._ratios(station, times)
            firing, counted = np.zeros(len(times), bool), labels != _UNCOUNTED
            for id, period in alerts.items():
                during = slice(*np.searchsorted(times, period))
                firing[during] = True
                if truth[during].any():
                    true_alerts.add(id)
                if counted[during].any():
                    in_counted.add(id)
                elif counted[during].size:
                    in_uncounted.add(id)
            judged = firing | ~np.isnan(ratio)
            parts.append(np.column_stack([truth, firing, ratio])[judged & counted])
            for first, end in _runs(truth):
                hits = times[first:end][firing[first:end]]
                delays += [float(hit - times[first]) for hit in hits[:1]]
                counts.update(faults=1, unscored_faults=int(not judged[first:end].any()))
            counts["rows"] += len(times)
            counts["blank"] += int(np.isnan(labels).sum())
            counts["unscored"] += int((counted & ~judged).sum())
            counts["uncounted"] += int((~counted).sum())
            counts["unscored_faulty"] += int((truth & ~judged).sum())
        excused = true_alerts | (in_uncounted - in_counted)
        false = Counter(kind for id, kind in self._kinds.items() if id not in excused)
        by_fault = _by_fault(counts, delays, len(true_alerts), false)
        return _by_row(np.concatenate(parts)) | by_fault | _left_out(counts)

    def _rows(self, station: str) -> tuple[Array, Array]:
        """Each time once, in order, with its label: 1, 0, -1, or NaN where it is blank."""
        times, labels = np.array(self._labels[station]).reshape(-1, 2).T
        times, rows = np.unique(times, return_inverse=True)
        merged = np.full(len(times), nan)
        np.fmax.at(merged, rows, labels)
        return times, merged

    def _ratios(self, station: str, times: Array) -> Array:
        """For each row, the newest score that is not after it, over its threshold; or NaN."""
        scores = np.array(self._scores[station]).reshape(-1, 2)
        at, ratios = scores[np.argsort(scores[:, 0], kind="stable")].T
        if len(at) < 2:
            return np.full(len(times), nan)
        newest = np.searchsorted(at, times, side="right") - 1
        distance = np.minimum(times - at[newest], np.append(at, inf)[newest + 1] - times)
        near = distance <= _NEAR * np.median(np.diff(at))
        return np.where((newest >= 0) & near, ratios[newest], nan)


def _runs(mask: Mask) -> list[list[int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges.reshape(-1, 2).tolist()


def _by_row(table: Array) -> dict[str, str]:
    from sklearn.metrics import roc_auc_score  # takes a second, and few replays have labels

    truth, firing, scored = table[:, 0] > 0, table[:, 1] > 0, ~np.isnan(table[:, 2])
    hits, faulty, ratio = (truth & firing).sum(), truth[scored], table[scored, 2]
    highest = faulty[np.argsort(-ratio, kind="stable")[: faulty.sum()]]
    mixed = faulty.any() and not faulty.all()
    return {
        "precision": _share(hits, firing.sum()),
        "recall": _share(hits, truth.sum()),
        "F1": _share(2 * hits, firing.sum() + truth.sum()),
        "false-alarm rate": _share((firing & ~truth).sum(), (~truth).sum()),
        "ROC-AUC": f"{roc_auc_score(faulty, ratio):.3f}" if mixed else "undefined",
        "precision at n": _share(highest.sum(), len(highest)),
    }


def _by_fault(
    counts: Counter[str], delays: list[float], true: int, false: Counter[str]
) -> dict[str, str]:
    found = f"{len(delays)} of {counts['faults']} labelled stretches found"
    if counts["unscored_faults"]:
        found += f"; of those missed, {counts['unscored_faults']} had no score"
    kinds = ", ".join(f"{count} {kind}" for kind, count in false.most_common())
    return {
        "detection delay": f"median {format_duration(median(delays))}, {found}"
        if delays
        else found,
        "event recall": _share(len(delays), counts["faults"]),
        "event precision": _share(true, true + false.total()),
        "false alerts": f"{false.total()} of {true + false.total()}" + f" ({kinds})" * bool(kinds),
    }


def _left_out(counts: Counter[str]) -> dict[str, str]:
    notes = {}
    if counts["unscored"]:
        notes["left out"] = (
            f"{counts['unscored']:,} of {counts['rows']:,} rows have no score and no alert, as in"
            f" the warm-up, and are not in the figures by row; {counts['unscored_faulty']:,} of"
            " them are labelled"
        )
    if counts["uncounted"]:
        notes["labelled -1"] = f"{counts['uncounted']:,} rows, replayed but in no figure"
    if counts["blank"]:
        notes["blank labels"] = f"{counts['blank']:,} rows, counted as healthy"
    return notes


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.3f}" if whole else "undefined"
