"""Which firing alerts are sent again, and with what values."""

import time
from dataclasses import replace

from monitor.records import Alert
from monitor.runtime.recorder import Recorder


def reminder(recorder: Recorder, id: str, for_people: bool) -> Alert | None:
    """The alert with its present values, if it still fires and a reminder is wanted."""
    view = recorder.view
    if (alert := view.alert(id)) is None:
        return None
    if for_people and (
        id in recorder.taken
        or view.is_silenced(alert, time.time())
        or view.has_fired_for_a_day(alert)
    ):
        return None
    return replace(alert, causes=present.causes) if (present := view.present(alert)) else alert
