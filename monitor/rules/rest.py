"""Follows since when a station has been at rest. It finds nothing itself.

The alerts package reads it to see which stations stopped together, and which take days off.
"""

from monitor.rules.rule import AssessedStep, Open, Reports, Rule

_DAY = 86400.0


class RestRule(Rule):
    since: float | None = None
    last_day_off: float | None = None  # when its last rest of a day or more ended

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        if step.running is False:
            self.since = self.since or step.start
        elif self.since is not None:
            if step.start - self.since >= _DAY:
                self.last_day_off = step.start
            self.since = None
        return ()
