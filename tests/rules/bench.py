"""Runs one rule on hand-made assessments, with no model and no engine."""

from math import isnan, nan

import numpy as np

from monitor.alerts.log import AlertLog
from monitor.alerts.owner import Alerts
from monitor.alerts.state import AlertsState
from monitor.model.assessment import Assessment, Detail
from monitor.model.habits import Habits
from monitor.rules.rule import AssessedStep
from tests.support.plant import MINUTE, START, configured


class Bench:
    def __init__(self, rule, size=MINUTE, **settings):
        self.size = size
        self.rule, self.settings, self.steps = rule, configured(**settings), 0
        self.alerts = Alerts(AlertLog(), AlertsState(), self.settings, "s")

    def step(
        self, score=0.5, times=1, running=nan, stillness=None, habits=None, held=(), **channels
    ):
        """Steps against a threshold of 1. A channel is (observed, expected, residual).

        Returns the alerts that fired or resolved.
        """
        observed, expected, residual = np.array([*channels.values()], float).T[:, None]
        by_feature = (values[:, None] for values in (observed, expected, residual))
        assessment = Assessment(
            channels=tuple(channels),
            signals=tuple(channels),
            results=[(score, 1.0, expected[0].tolist())],
            size=[float(np.abs(residual).max())],
            running=[runs := None if isnan(running) else bool(running)],
            state=[int(running == 0)],
            adjusted=observed.tolist(),
            detail=Detail(
                ("value",),
                *by_feature,
                observed,
                expected,
                np.ones_like(observed),
                0 * observed,
                np.nan_to_num(np.abs(observed - expected)),
            ),
            habits=habits or Habits(stillness or {}),
            held=frozenset(held),
        )
        for _ in range(times):
            self.alerts.log.now = time = START + self.size * self.steps
            values = [time, nan, nan, *(x for value in observed[0] for x in (value, 0, 1, nan))]
            facts = self.size, time, time, self.size, values, assessment, 0, score, 1.0, runs, {}
            step = AssessedStep("s", self.settings, *facts)
            self.alerts.take("rule", self.rule.on_assessment(step, self.alerts.open("rule")))
            self.steps += 1
        return self.alerts.log.take()
