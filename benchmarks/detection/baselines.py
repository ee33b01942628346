"""What a user would write from a textbook, with each of three library detectors.

The features are every channel's rolling mean and standard deviation, and the threshold is the 95th
percentile of training scores. Every day the training rows move on to the last 14 days. An alert
waits for a hold and a clear, and blames the feature with the
largest z-score.
"""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.detection.data import DAY, Array, Firing, Flags, Job, Outcome, read_table
from monitor.config.values import Span

_TRAINING = 14 * DAY
_LEAST_ROWS = 50  # after a long gap, training reaches further back
_MOST_ROWS = 5000  # spread over those days, or the longest sets would take hours

_Model = tuple[Array, Callable[[Array], Array]]  # training scores, and how to score more rows
_Period = tuple[slice, slice]  # the rows to train on, and the rows that follow
_Verdict = tuple[Flags, int]  # the rows over the threshold, and the number of fits refused
_Detect = Callable[[Array, list[_Period]], _Verdict]


def _textbook(job: Job) -> _Detect:
    from sklearn.neighbors import LocalOutlierFactor

    def fit(rows: Array) -> _Model:
        model = LocalOutlierFactor(15, novelty=True).fit(rows)
        return -model.negative_outlier_factor_, lambda fresh: -model.score_samples(fresh)

    return partial(_refitted, fit)


def _pyod_cblof(job: Job) -> _Detect:
    from pyod.models.cblof import CBLOF  # type: ignore[import-untyped]

    def fit(rows: Array) -> _Model:
        model = CBLOF(random_state=0).fit(rows)
        return model.decision_scores_, model.decision_function

    return partial(_refitted, fit)


def _river_hst(job: Job) -> _Detect:
    return partial(_streamed, job.warmup if job.fit_once else np.inf)


BASELINES = {"textbook LOF": _textbook, "PyOD CBLOF": _pyod_cblof, "River HST": _river_hst}


def run_baseline(baseline: str, hold: Span, clear: Span, job: Job) -> Outcome:
    alerts, states, refused = [], {}, 0
    for station, (times, channels, values) in read_table(job.path).items():
        padded = np.pad(values, [(job.window - 1, 0), (0, 0)], mode="edge")
        windows = sliding_window_view(padded, job.window, axis=0)
        features = np.hstack([windows.mean(axis=2), windows.std(axis=2)])
        periods = list(_periods(times, job))
        over, failures = _detected(baseline, job, features, periods)
        refused += failures
        step = float(np.median(np.diff(times)))
        firing = held(over, hold.in_steps(step), clear.in_steps(step))
        states[station] = times[job.warmup :], firing[job.warmup :]
        crossing = firing & ~np.r_[False, firing[:-1]]
        for train, fresh in periods:
            z = _scaler(features[train])(features[fresh][crossing[fresh]])
            for time, feature in zip(
                times[fresh][crossing[fresh]], np.abs(z).argmax(axis=1), strict=True
            ):
                alerts.append(Firing(float(time), station, cause=channels[feature % len(channels)]))
    return Outcome(alerts, states, refused)


def _detected(baseline: str, job: Job, features: Array, periods: list[_Period]) -> _Verdict:
    """Kept beside the table, since it is slow to compute and the same for every hold."""
    key = hashlib.sha256(f"{baseline} {periods}".encode() + features.tobytes()).hexdigest()
    path = job.path.with_suffix(f".{key[:16]}.npz")
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):  # about duplicate rows, on every fit
            over, refused = BASELINES[baseline](job)(features, periods)
        np.savez(path, over=over, refused=refused)
    with np.load(path) as kept:
        return kept["over"], int(kept["refused"])


def held(over: Flags, hold: int, clear: int) -> Flags:
    """Where an alert is firing. While it is pending, a row under the threshold takes back three."""
    states, firing, count = [], False, 0
    for bad in over.tolist():
        if bad != firing:
            count += 1
        else:
            count = 0 if firing else max(count - 3, 0)
        if count >= max(clear if firing else hold, 1):
            firing, count = not firing, 0
        states.append(firing)
    return np.array(states, dtype=bool)


def _periods(times: Array, job: Job) -> Iterator[_Period]:
    if job.fit_once:
        yield slice(job.warmup), slice(job.warmup, None)
        return
    clock = np.maximum.accumulate(times)
    days = (clock[job.warmup :] - clock[job.warmup]) // DAY
    starts = job.warmup + np.unique(days, return_index=True)[1]
    for start, end in pairwise([*starts, len(times)]):
        first = min(clock.searchsorted(clock[start] - _TRAINING), max(start - _LEAST_ROWS, 0))
        yield slice(first, start, (start - first) // _MOST_ROWS + 1), slice(start, end)


def _scaler(rows: Array) -> Callable[[Array], Array]:
    mean, spread = rows.mean(axis=0), rows.std(axis=0)
    return lambda fresh: (fresh - mean) / np.where(spread > 1e-9, spread, 1)


def _refitted(fit: Callable[[Array], _Model], features: Array, periods: list[_Period]) -> _Verdict:
    over, refused, current = np.zeros(len(features), dtype=bool), 0, None
    for train, fresh in periods:
        scale = _scaler(features[train])
        try:
            training_scores, score = fit(scale(features[train]))
            current = scale, score, np.percentile(training_scores, 95)
        except ValueError:  # PyOD found no large and small clusters: the last model stays
            refused += 1
        if current:
            scale, score, threshold = current
            over[fresh] = score(scale(features[fresh])) > threshold
    return over, refused


def _streamed(learn_until: float, features: Array, periods: list[_Period]) -> _Verdict:
    """Half-Space Trees learn row by row, so only their threshold follows the periods."""
    from river import anomaly, preprocessing

    scaler, model = preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=0)
    scores = np.zeros(len(features))
    for index, values in enumerate(features.tolist()):
        row = dict(enumerate(values))
        if index < learn_until:
            scaler.learn_one(row)
        scaled = scaler.transform_one(row)
        scores[index] = model.score_one(scaled)
        if index < learn_until:
            model.learn_one(scaled)
    over = np.zeros(len(features), dtype=bool)
    for train, fresh in periods:
        known = scores[train][scores[train] > 0]  # the score is 0 until the first window is full
        if known.size:
            over[fresh] = scores[fresh] > np.percentile(known, 95)
    return over, 0
