"""When in the week a station usually runs, learnt as time passes."""

from monitor.records import State

HOUR, DAY = 3600.0, 86400.0
_HOURS_IN_A_WEEK = 168
_NEWEST_WEEK = 0.3  # its weight, so that one holiday does not rewrite the timetable


def hour_of_week(time: float) -> int:
    return int(time // HOUR % _HOURS_IN_A_WEEK)


class Timetable(State):
    shares: dict[int, float] = {}  # of each hour of the week, in which it ran
    seen: float = 0.0  # seconds, like the next
    ran: float = 0.0
    # The present hour is added when it is over, so that a stop cannot excuse itself.
    hour: int = 0
    hour_seen: float = 0.0
    hour_ran: float = 0.0

    def add(self, time: float, seconds: float, running: bool) -> None:
        if (hour := hour_of_week(time)) != self.hour:
            if self.hour_seen:
                share = self.hour_ran / self.hour_seen
                usual = self.shares.get(self.hour, share)
                self.shares[self.hour] = usual + _NEWEST_WEEK * (share - usual)
            self.seen, self.ran = self.seen + self.hour_seen, self.ran + self.hour_ran
            self.hour, self.hour_seen, self.hour_ran = hour, 0.0, 0.0
        self.hour_seen += seconds
        self.hour_ran += seconds * running
