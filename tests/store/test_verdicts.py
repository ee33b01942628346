"""An action does what its button says, once."""

import pytest

from monitor.records import ConflictError, UserError
from monitor.store.actions import find_actions
from monitor.store.alerts import find_alerts
from tests.engine.test_alerts import frozen
from tests.support.plant import QUICK, Plant, pump
from tests.support.recording import act, commit, configured, feed, recording, samples

pytestmark = pytest.mark.usefixtures("either_database")


@pytest.fixture
def recorder(tmp_path):
    with recording(configured(tmp_path)) as recorder:
        feed(recorder, samples(1, 0, 76))
        yield recorder


def undo(recorder, action):
    recorder.undo(action.id, "ann", recorder.view.now)
    return commit(recorder)


@pytest.mark.parametrize("verdict", ["false_alarm", "accept"])
def test_undo_fires_the_same_alert_again_at_once_with_its_owner(tmp_path, verdict):
    with recording(configured(tmp_path)) as recorder:
        (alert,) = feed(recorder, samples(1, 0, 76))
        act(recorder, "acknowledge", alert=alert.id, note="mine")
        action = act(recorder, verdict, alert=alert.id)
        assert not recorder.view.firing() and not feed(recorder, samples(1, 76, 78))
        assert [(again.id, again.status) for again in undo(recorder, action)] == [
            (alert.id, "firing")
        ]
    with recording(configured(tmp_path)) as recorder:  # and a crash changes nothing
        assert [each.id for each in find_alerts(recorder.db, firing=True)] == [alert.id]
        assert recorder.taken == {alert.id}
        assert recorder.db.execute("SELECT count(*) FROM outbox").fetchone() == (3,)
        assert [each.resolution for each in feed(recorder, samples(1, 78, 105))] == ["recovered"]


def test_confirm_after_a_false_alarm_ends_the_mute(recorder):
    (alert,) = recorder.view.firing()
    act(recorder, "false_alarm", alert=alert.id)
    confirmed = act(recorder, "confirm", alert=alert.id, by="bob")
    assert [each.id for each in recorder.view.firing()] == [alert.id]
    assert [each.resolution for each in undo(recorder, confirmed)] == ["false alarm"]


def test_a_false_alarm_overrules_a_confirmation_until_it_is_undone(tmp_path):
    with recording(configured(tmp_path, model={})) as recorder:
        (alert,) = feed(recorder, samples(1, 0, 111))
        act(recorder, "confirm", alert=alert.id)
        overruling = act(recorder, "false_alarm", alert=alert.id)
        assert not recorder.taken
        undo(recorder, overruling)
        assert recorder.taken == {alert.id}


def test_an_action_from_an_outdated_page_is_refused(recorder):
    (alert,) = recorder.view.firing()
    first = act(recorder, "confirm", alert=alert.id, by="bob", seen=0)
    with pytest.raises(ConflictError, match="bob has acted on this") as refusal:
        act(recorder, "false_alarm", alert=alert.id, seen=0)
    assert recorder.view.firing() and refusal.value.action == first.id
    act(recorder, "false_alarm", alert=alert.id, seen=first.id)
    assert not recorder.view.firing()


@pytest.mark.parametrize(
    ("first", "second"), [("acknowledge", "confirm"), ("take", "close"), ("silence", "silence")]
)
def test_an_undo_from_an_outdated_page_is_refused(recorder, first, second):
    (alert,), now = recorder.view.firing(), recorder.view.now
    subject = {"alert": alert.id} if first == "acknowledge" else {"station": "p0"}
    mine = act(recorder, first, by="ann", **subject)
    theirs = act(recorder, second, by="bob", **subject)
    with pytest.raises(ConflictError) as refusal:
        recorder.undo(mine.id, "ann", now, seen=mine.id)
    assert refusal.value.action == theirs.id
    recorder.undo(mine.id, "ann", now, seen=theirs.id)
    commit(recorder)
    with pytest.raises(ConflictError, match="ann has undone this already"):
        recorder.undo(mine.id, "bob", now, seen=theirs.id)


def test_a_double_tap_is_one_silence_which_one_undo_ends(recorder):
    now = recorder.view.now
    taps = [act(recorder, "silence", station="p0", end=now + 3600 + n) for n in range(2)]
    assert taps[0] == taps[1] and len(find_actions(recorder.db)) == 1
    undo(recorder, taps[0])
    undo(recorder, taps[0])
    assert not recorder.view.station("p0").silenced(now)


def test_a_silence_in_the_past_and_a_blank_name_are_refused(recorder):
    now = recorder.view.now
    with pytest.raises(UserError, match="already over"):
        act(recorder, "silence", station="p0", start=now - 7200, end=now - 3600)
    with pytest.raises(UserError, match="your name"):
        act(recorder, "silence", station="p0", by=" ")


def test_a_false_alarm_on_a_limit_does_not_stop_its_reminders(tmp_path):
    with recording(configured(tmp_path, model={})) as recorder:
        (alert,) = feed(recorder, samples(1, 0, 111))
        act(recorder, "false_alarm", alert=alert.id)
        assert recorder.view.firing() == [alert] and not recorder.taken


def test_a_false_alarm_on_several_stuck_channels_covers_them_all():
    hung = list(frozen(pump(400, 600), "flow", "pressure", "temp"))
    plant = Plant(**QUICK).feed(pump(0, 400), hung[:100])
    plant.act("false_alarm", plant.fired("stuck")[0])
    assert len(plant.feed(hung[100:]).fired()) == 1
