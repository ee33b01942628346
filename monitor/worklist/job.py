"""What operators have made of an entry: taken, put off, or closed with a repair to judge.

Each of these actions is stored with a `Record` of the entry, so a job outlasts its symptoms.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from monitor.records import Action, Alert
from monitor.worklist.alerts import came_after, headline, is_urgent, likeness, reading_time
from monitor.worklist.case import Case, rounded
from monitor.worklist.entry import Entry, Handling, Record, Repair
from monitor.worklist.impact import Impact
from monitor.worklist.usage import DAY

RECENT = 30 * DAY  # how long a repair is shown, and a recurring alert stays listed
_NO_SYMPTOM = "Nothing else puts it on the list now. It stays until it is closed"


def last_close(case: Case) -> Action | None:
    return next((action for action in case.work if action.type == "close"), None)


def with_handling(
    case: Case, symptoms: Entry | None, alerts: Sequence[Alert], now: float
) -> Entry | None:
    """`symptoms` is the entry that the station's present state would give it."""
    entry, close = symptoms, last_close(case)
    if close and now - close.time < RECENT:
        entry = _after_repair(case, symptoms, alerts, close, now)
    open_actions = _until_close(case.work)
    take = next((action for action in open_actions if action.type == "take"), None)
    put_off = bool(open_actions) and _is_put_off(case, alerts, open_actions[0], now)
    if action := open_actions[0] if put_off else take:
        record = _record(case, alerts, action)
        repair = entry.repair if entry else None
        entry = replace(symptoms or _without_symptoms(case, record), repair=repair)
        if record.since < entry.since and not set(record.alerts) & set(entry.alerts):
            earlier = f"When it was {'put off' if put_off else 'taken'}: {record.summary}"
            entry = replace(entry, evidence=(*entry.evidence, earlier))
        entry = replace(entry, status="put_off" if put_off else "taken", handling=_handling(action))
    return entry and replace(entry, seen=case.work[0].id if case.work else 0)


def _until_close(work: Sequence[Action]) -> list[Action]:
    return [*takewhile(lambda action: action.type != "close", work)]


def _is_put_off(case: Case, alerts: Sequence[Alert], action: Action, now: float) -> bool:
    """Whether it is still put off. Its time, or an urgent or new kind of alert, ends that."""
    if action.type != "put_off" or now >= (action.end or now):
        return False
    known = {likeness(alert) for alert in alerts if not came_after(alert, action)}
    new = (alert for alert in alerts if alert.status == "firing" and came_after(alert, action))
    return not any(likeness(alert) not in known or is_urgent(case, alert) for alert in new)


def _record(case: Case, alerts: Sequence[Alert], action: Action) -> Record:
    """The record stored with the action, or else one made from the station's last alerts."""
    if record := case.records.get(action.id):
        return record
    done = reading_time(action)
    earlier = [alert for alert in alerts if not came_after(alert, action)]
    earlier = [alert for alert in earlier if alert.status == "firing" or alert.time > done - RECENT]
    if not earlier:
        return Record("No alert is on record", done)
    lead, ids = earlier[0], tuple(alert.id for alert in earlier)
    check = lead.faults[0].check if lead.faults else None
    return Record(headline(lead), lead.onset, check, lead.faults, ids)


def _without_symptoms(case: Case, record: Record) -> Entry:
    return Entry(
        station=case.station,
        summary=record.summary,
        since=record.since,
        check=record.check,
        faults=record.faults,
        alerts=record.alerts,
        reasons=("unclosed",),
        evidence=(_NO_SYMPTOM,),
    )


def _after_repair(
    case: Case, symptoms: Entry | None, alerts: Sequence[Alert], close: Action, now: float
) -> Entry:
    """A closed entry stays closed while its result is awaited, unless a new alert fires."""
    record, done = _record(case, alerts, close), reading_time(close)
    before, after = _cost_before(case, close, record), None
    if before:
        after = case.impact(max(done, case.end - DAY), case.end)
    saved = None
    if before and after and before.unit == after.unit:
        saved = Impact(rounded(before.value - after.value), before.unit)

    repaired = {likeness(alert) for alert in alerts if alert.id in record.alerts}
    alike = [alert for alert in alerts if likeness(alert) in repaired]
    came_back = any(came_after(alert, close) for alert in alike)
    persists = symptoms and (
        "peers" in symptoms.reasons or any(a.status == "firing" for a in alike)
    )
    waited = max(case.newest - done, now - close.time) >= case.settings.worklist.check_after

    repair = Repair(close.time, "checking", None, "", close.by, close.note, record.summary)
    if came_back or (waited and persists):
        repair = repair._replace(result="failed", saved=saved, text="The repair did not work")
    elif not waited:
        repair = repair._replace(text="It is too early to say if the repair worked")
    elif case.newest <= done or (before and before.value > 0 and not after):
        repair = repair._replace(text="It has not run since the repair")
    else:
        repair = repair._replace(result="worked", saved=saved, text="The repair worked")
    if repair.saved and repair.saved.value > 0:
        joint = "and" if repair.result == "worked" else "though it"
        saving = f"{repair.saved.value:g} {repair.saved.unit}".rstrip()
        repair = repair._replace(text=f"{repair.text}, {joint} saves {saving}")

    entry, handling = _without_symptoms(case, record), _handling(close)
    if repair.result == "failed":
        return replace(symptoms or entry, repair=repair, handling=handling)
    if symptoms and (
        waited or any(came_after(a, close) for a in alerts if a.id in symptoms.alerts)
    ):
        return replace(symptoms, repair=repair)
    entry = replace(entry, reasons=(), evidence=(), impact=before)
    return replace(entry, status="closed", repair=repair, handling=handling)


def _cost_before(case: Case, close: Action, record: Record) -> Impact | None:
    """The cost before the repair: the last that the list showed, or else that of the last day.

    A job is often closed some time after the repair, when its cost is already gone.
    """
    earlier = _until_close([action for action in case.work if action.id < close.id])
    records = (case.records.get(action.id) for action in (close, *earlier))
    if shown := next((each.impact for each in records if each and each.impact), None):
        return shown
    done = reading_time(close)
    return case.impact(max(done - DAY, record.since if record.since < done else 0), done)


def _handling(action: Action) -> Handling:
    return Handling(action.id, action.type, action.by, action.time, action.note, action.end)
