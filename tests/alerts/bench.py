"""Runs one rule on hand-made assessments, with no model and no engine."""

from math import nan

import numpy as np

from monitor.alerts.log import AlertLog
from monitor.alerts.owner import Alerts, AlertsState
from monitor.alerts.rule import AssessedStep
from monitor.model.assessment import Assessment
from tests.support.plant import MINUTE, START, configured


class Bench:
    def __init__(self, rule, **settings):
        self.rule, self.settings, self.steps = rule, configured(**settings), 0
        self.alerts = Alerts(AlertLog(), AlertsState(), self.settings, "s")

    def step(self, score=0.5, times=1, running=nan, stillness=None, **channels):
        """Steps of a minute against a threshold of 1. A channel is (observed, expected, residual).

        Returns the alerts that fired or resolved.
        """
        observed, expected, residual = np.array([*channels.values()], float).T[:, None]
        assessment = Assessment(
            signals=tuple((name, "mean") for name in channels),
            score=np.array([score]),
            threshold=np.ones(1),
            state=np.zeros(1, np.intp),
            running=np.array([running]),
            observed=observed,
            expected=expected,
            residual=residual,
            channels=tuple(channels),
            level=expected,
            stillness=stillness or {},
        )
        for _ in range(times):
            self.alerts.log.now = time = START + MINUTE * self.steps
            values = [time, nan, nan, *(x for value in observed[0] for x in (value, 0, 1, nan))]
            facts = MINUTE, time, time, MINUTE, values, assessment, 0, score, 1.0, {}
            self.rule.on_assessment(AssessedStep("s", self.settings, *facts), self.alerts)
            self.steps += 1
        return self.alerts.log.take()
