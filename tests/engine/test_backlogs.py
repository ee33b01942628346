"""Gateways store and forward, often the live reading first."""

import io

import pytest

from monitor.export.table import Selection, export
from monitor.records import Sample
from monitor.runtime.backfill import backfill
from tests.support import recording
from tests.support.plant import DAY, HOUR, MINUTE, QUICK, START, Plant, pump, sample

PATIENT = QUICK | {"alerts": {"silent_after": "20d"}}
METER = {"energy": {"counter": True, "max": 100}}


def at_once(minute, *streams):
    return [(minute * MINUTE, each) for stream in streams for each in stream]


@pytest.mark.parametrize("hold", ["0", "1h"])
@pytest.mark.parametrize("order", [list, reversed])
def test_a_breach_inside_a_backlog_is_reported_once_as_past(hold, order):
    plant = Plant(**PATIENT, channels={"temp": {"max": 70, "hold": hold}}).feed(pump(0, 20))
    backlog = [*pump(20, 60), *pump(60, 180, temp=20), *pump(180, 280)]
    plant.deliver(at_once(280, pump(280, 281), order(backlog))).feed(pump(281, 290))
    fired, resolved = plant.alerts
    assert fired.finding.rule == "past_limit" and "in the past" in fired.summary
    assert START + 60 * MINUTE <= fired.onset < START + 180 * MINUTE
    assert resolved.status == "resolved" and not plant.view.station("p").clock_error
    assert list(plant.finish().history("p", "temp")) == [m * MINUTE for m in range(290)]


def test_a_backlog_does_not_resolve_a_live_breach_and_a_past_one_hides_none():
    plant = Plant(**PATIENT, channels={"temp": {"max": 70}}).feed(pump(0, 20))
    plant.deliver(at_once(60, pump(60, 61, temp=20), pump(20, 60)))
    assert [alert.status for alert in plant.alerts] == ["firing"]
    plant.feed(pump(61, 70)).deliver(at_once(90, pump(90, 91), pump(70, 90, temp=20)))
    plant.feed(pump(91, 92, temp=20))
    assert [alert.finding.rule for alert in plant.fired()] == ["limit", "past_limit", "limit"]


def test_late_steps_are_scored_and_an_anomaly_among_them_is_past():
    plant = Plant(**PATIENT).feed(pump(0, 400))
    backlog = pump(400, 450), pump(450, 500, temp=20), pump(500, 600)
    plant.deliver(at_once(600, pump(600, 601), *backlog)).feed(pump(601, 610))
    fired, _ = plant.alerts
    assert fired.causes[0].channel == "temp" and "in the past" in fired.summary
    assert sorted(score.time for score in plant.scores) == [s.time for s in pump(300, 609)]
    assert (plant.player.archive.between("p").score[300:] >= 0).all()


def test_late_steps_get_the_same_model_and_scores_at_any_pace():
    arrivals = [
        *((s.time - START, s) for s in pump(0, 400)),
        *at_once(600, pump(600, 601), pump(400, 450), pump(450, 500, temp=20), pump(500, 600)),
        *((s.time - START, s) for s in pump(601, 900)),
    ]
    in_one_batch = Plant(**PATIENT).deliver(arrivals)
    one_by_one = Plant(**PATIENT).deliver(*([pair] for pair in arrivals))
    assert "in the past" in in_one_batch.fired()[0].summary and len(in_one_batch.scores) == 599
    assert (in_one_batch.scores, in_one_batch.alerts) == (one_by_one.scores, one_by_one.alerts)


@pytest.mark.parametrize("then", ["fit", "rename", "retire", "export"])
def test_late_steps_that_wait_for_a_model_outlive_a_checkpoint_and_a_crash(tmp_path, then):
    config = recording.configured(tmp_path, **PATIENT)
    with recording.recording(config) as recorder:
        for arrival, each in [
            *((s.time - START, s) for s in pump(0, 310)),
            *at_once(330, pump(330, 331), pump(310, 330)),
            *((s.time - START, s) for s in pump(331, 340)),
        ]:
            recorder.turn([each], START + arrival, MINUTE if each.time == START + arrival else 0)
        recording.commit(recorder, checkpoint=True)
        assert recorder.view.waiting_steps == 39 and not recorder.view.counts["scored"]
    if then == "export":
        export(config, out := io.StringIO(), Selection())
        assert len(out.getvalue().splitlines()) == 1 + 340
        return
    with recording.recording(config) as recorder:
        assert len(recorder.archive.between("p", unclosed=True)) == 340
        name = "q" if then == "rename" else "p"
        if then != "fit":
            recording.act(recorder, then, station="p", new_name=name)
        recording.fit_all(recorder, recorder.view.now)
        recording.commit(recorder, checkpoint=True)
        steps = recorder.archive.between(name, end=START + 339 * MINUTE)
        assert len(steps) == 339 and (steps.count == 1).all() and not recorder.view.waiting_steps
        assert (steps.score >= 0).sum() == {"fit": 39, "rename": 38, "retire": 0}[then]


def test_late_steps_count_towards_the_warm_up_and_very_late_ones_are_not_scored():
    plant = Plant(**PATIENT).feed(pump(0, 10))
    plant.deliver(at_once(400, pump(400, 401), pump(10, 400))).feed(pump(401, 410))
    assert plant.view.station("p").model.rows > 300
    later = 10 * DAY // MINUTE
    plant.deliver(at_once(later, pump(later, later + 1), pump(410, 420))).finish()
    assert plant.view.rejections["late"] == 30 and 419 * MINUTE in plant.history("p", "temp")


def totals(first, end):
    return [sample("m", m * MINUTE, energy=5000 + m) for m in range(first, end)]


@pytest.mark.parametrize("order", [list, reversed])
def test_a_counter_keeps_every_reading_of_a_backlog(order):
    plant = Plant(**PATIENT, channels=METER).feed(totals(0, 20))
    plant.deliver(at_once(396, totals(396, 397), order(totals(20, 396)))).finish()
    assert plant.history("m", "energy") == pytest.approx({m * MINUTE: 60 for m in range(1, 397)})


def test_a_backfill_after_the_daemon_keeps_a_counter_and_counts_once(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.steps.duplicates.REMEMBERED", 10)  # as with a much longer file

    def past(first, end):
        return [each.replace(time=each.time - 400 * DAY) for each in totals(first, end)]

    config = recording.configured(tmp_path, channels=METER, model={"warmup": "5000 steps"})
    with recording.recording(config) as recorder:
        recording.feed(recorder, past(2000, 2010))
    warmups = [backfill(config, past(0, 2000))[0].station("m").warmup for _ in range(2)]
    assert warmups == [pytest.approx(2009 / 5000, abs=0.001)] * 2
    with recording.recording(config) as recorder:
        assert recorder.archive.between("m").mean[:, 0].tolist() == pytest.approx([60] * 2009)


def untimed(arrival, **readings):
    values = tuple(map(float, readings.values()))
    return arrival, Sample("m", START + arrival, tuple(readings), values, own_time=False)


def test_messages_without_a_time_are_spread_over_the_outage_before_them():
    def readings(minute):
        return {"energy": 5000 + minute, "bar": 12 if 40 <= minute < 60 else 5}

    plant = Plant(**PATIENT, channels=METER | {"bar": {"max": 10, "hold": "10m"}})
    plant.deliver([untimed(m * MINUTE, **readings(m)) for m in range(20)])
    plant.deliver([untimed(2 * HOUR + m / 1000, **readings(m)) for m in range(20, 121)])
    plant.deliver([untimed(m * MINUTE, **readings(m)) for m in range(121, 125)]).finish()
    assert [(alert.channel, alert.status) for alert in plant.alerts] == [
        *(("bar", "firing"), ("bar", "resolved"))
    ]
    expected = {m * MINUTE: 60 for m in range(1, 125)}
    assert plant.history("m", "energy") == pytest.approx(expected, rel=0.01)


def test_one_message_without_a_time_after_an_outage_stays_at_its_arrival():
    plant = Plant(**PATIENT, channels={"bar": {"max": 10}})
    plant.deliver([*(untimed(m * MINUTE, bar=5) for m in range(20)), untimed(HOUR, bar=12)])
    assert [alert.time for alert in plant.wait_until(HOUR + 2).fired()] == [START + HOUR]


def test_a_new_meters_queued_totals_give_no_absurd_rate():
    plant = Plant(channels=METER).deliver([untimed(m / 1000, energy=5000 + m) for m in range(50)])
    assert not plant.alerts and plant.view.rejections["counter_burst"] == 49


def test_a_hold_ends_on_time_although_no_message_comes():
    limit = {"bar": {"max": 10, "hold": "5m", "on_change": True}}
    changes = [sample("s", t * HOUR, bar=bar) for t, bar in enumerate([5, 6, 5, 12, 5])]
    [alert] = Plant(channels=limit).feed(changes).fired()
    assert alert.time == START + 3 * HOUR + 5 * MINUTE
