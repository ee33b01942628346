"""A job is a record that lasts until it is closed, and its card tells of one trouble."""

from dataclasses import replace

import pytest

from monitor.store import actions, alerts
from monitor.worklist.weekly import Period
from tests.support.plant import DAY, HOUR, START, sample
from tests.worklist.fleet import Fleet, peers, substation

RETURN = "primary_return_temp"


def story(entry):
    return entry.summary, entry.since, entry.faults, entry.check


@pytest.fixture
def fleet():
    return Fleet().run(substation("s", 0, 2))


def test_a_taken_job_outlasts_its_alert_and_keeps_its_taker(fleet):
    alert = fleet.raised("s", 1, RETURN, 5)
    listed = fleet.entries()["s"]
    take = fleet.act("take", station="s", note="van 2")
    fleet.resolved(alert, 2.1)
    job = fleet.run(substation("s", 2, 3)).entries()["s"]
    assert (job.status, job.reasons, job.handling.action) == ("taken", ("unclosed",), take.id)
    assert story(job) == story(listed)

    other = fleet.raised("s", 2.5, "heat_power", -9)
    job = fleet.entries()["s"]
    assert (job.status, job.since, job.handling.note) == ("taken", other.onset, "van 2")
    assert job.evidence[-1] == f"When it was taken: {listed.summary}"

    fleet.resolved(other, 2.6)
    alerts.prune(fleet.db, START + 999 * DAY)
    actions.prune(fleet.db, START + 999 * DAY)
    assert story(fleet.entries()["s"]) == story(listed)
    fleet.act("close", station="s")
    job = fleet.run(substation("s", 3, 5)).entries()["s"]
    assert (job.status, job.repair.result, story(job)) == ("closed", "worked", story(listed))
    actions.prune(fleet.db, START + 999 * DAY)
    assert actions.find_actions(fleet.db) == []


def test_an_action_that_was_stored_without_a_record_is_told_by_its_alerts(fleet):
    alert = fleet.raised("s", 1, RETURN, 5)
    listed = fleet.entries()["s"]
    fleet.act("take", station="s")
    fleet.db.execute("UPDATE actions SET job = NULL")
    fleet.resolved(alert, 2.1)
    assert story(fleet.entries()["s"]) == story(listed)


def test_a_put_off_job_goes_back_to_its_taker_and_a_retired_one_ends(fleet):
    fleet.act("take", station="s")
    fleet.act("put_off", station="s", end=START + 3 * DAY)
    assert fleet.entries()["s"].status == "put_off"
    assert fleet.run(substation("s", 2, 4)).entries()["s"].status == "taken"
    fleet.act("retire", station="s")
    assert fleet.run(substation("s", 4, 5)).entries() == {}


def test_closing_what_the_peers_listed_keeps_its_fault_onset_and_cost():
    fleet = Fleet().run(peers(0, 5), substation("bad", 0, 5, warm=15))
    fleet.raised("bad", 3, "flow", 9, until=3.1)
    listed = fleet.entries()["bad"]
    fleet.act("take", station="bad")
    fleet.run(peers(5, 8), substation("bad", 5, 8))  # it is mended, and closed three days later
    fleet.act("close", station="bad")
    job = fleet.run(peers(8, 10), substation("bad", 8, 10)).entries()["bad"]
    assert listed.reasons == ("peers",) and story(job) == story(listed)
    assert job.repair.saved.value == pytest.approx(listed.impact.value, rel=0.05)


def test_a_repair_stays_failed_after_the_trouble_came_back_and_says_who_closed_it(fleet):
    first = fleet.raised("s", 1, RETURN, 5)
    take = fleet.act("take", station="s")
    close = fleet.act("close", station="s", note="flushed")
    fleet.resolved(first, 2.1)
    again = fleet.run(substation("s", 2, 5)).raised("s", 4, RETURN, 5)
    for _ in ("firing", "recovered"):
        job = fleet.entries()["s"]
        assert (job.status, job.repair.result, job.repair.note) == ("open", "failed", "flushed")
        assert job.handling.action == close.id
        fleet.resolved(again, 4.5)
    actions.mark_undone(fleet.db, close.id, fleet.view.now, "test")
    assert fleet.entries()["s"].handling.action == take.id


def test_an_alert_at_the_newest_reading_did_not_come_after_the_close():
    time = 2 * DAY + 0.1234567  # finer than an alert's time is stored
    fleet = Fleet().run([sample("s", time, level=12)])
    fleet.raised("s", time / DAY, "level", 1, rule="limit")
    fleet.act("close", station="s")
    assert fleet.entries()["s"].repair.result == "checking"


def test_the_headline_onset_and_advice_are_of_one_alert_and_a_critical_one_leads():
    fleet = Fleet().run(substation("s", 0, 3), substation("larger", 0, 3))
    fouled = fleet.raised("s", 1, RETURN, 5, size=9)
    limit = replace(fleet.raised("other", 2, "level", 1, rule="limit", size=1), id="limit")
    alerts.record(fleet.db, replace(limit, station="s", kind="limit", severity="critical"))
    fleet.raised("larger", 1, RETURN, 9, size=50)
    fleet.run(substation("idle", 2, 3)).raised("idle", 2, "flow", -9, rule="not_running", size=50)
    first, *_ = entries = fleet.entries().values()
    assert [(e.station, e.urgent) for e in entries] == [
        ("s", True),
        ("idle", True),
        ("larger", False),
    ]
    assert "level" in first.summary and (first.since, first.check) == (START + 2 * DAY - HOUR, None)
    assert first.evidence[1].startswith(f"Also, since 1 Jan 2026: {RETURN} is off")
    assert first.faults == fouled.faults


def test_the_report_counts_only_a_repair_that_worked():
    names = ("worked", "failed", "unchecked")
    fleet = Fleet().run(*(substation(name, 0, 2) for name in names))
    raised = {name: fleet.raised(name, 1, RETURN, 5) for name in names}
    fleet.act("close", station="worked")
    fleet.act("close", station="failed")
    fleet.resolved(raised["worked"], 2.1)
    fleet.run(*(substation(name, 2, 4) for name in names)).act("close", station="unchecked")
    period = Period(START, START + 7 * DAY, [*fleet.entries().values()], [], [], {}, 0)
    assert [[e.station for e in each] for each in period.closed.values()] == [[n] for n in names]
    assert "Repairs: 1 worked; 1 failed; 1 unchecked." in period.lines()
