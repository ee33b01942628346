"""Notices that healthy scores have crept up, so that a refit can come early."""

from monitor.engine.state import Learner

KEPT = 64  # scores; the detector is rebuilt from them, as library objects are never stored
_EVERY = 16
_RISE = 0.6  # of the way from a typical score to the threshold


def remember(learner: Learner, score: float, typical: float, threshold: float) -> None:
    level = (score - typical) / max(threshold - typical, 1e-9)
    learner.levels.append(round(min(max(level, -1.0), 1.5), 2))
    del learner.levels[:-KEPT]


def has_drifted(learner: Learner) -> bool:
    levels = learner.levels
    if learner.steps % _EVERY or len(levels) < KEPT or sum(levels) <= _RISE * KEPT:
        return False
    from river.drift import PageHinkley  # takes seconds, and most replays never get here

    detector = PageHinkley(min_instances=KEPT, delta=_RISE / 2, threshold=8, mode="up")
    for level in [0.0] * 4 * KEPT + levels:  # a typical score is 0, which is the baseline
        detector.update(level)
        if detector.drift_detected:
            return True
    return False
