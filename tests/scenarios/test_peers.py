"""What moves all the substations is no station's fault, and what moves one is."""

from simulators.scenario import Event, Fault
from tests.support.physics import named, substations, summaries, with_preset
from tests.support.plant import DAY, HOUR, START


def test_no_station_is_blamed_for_the_weather_or_the_plants_supply():
    events = (
        Event("cold_front", START + 16 * DAY, START + 18 * DAY, strength=1.3),
        Event("supply_dip", START + 19.3 * DAY, START + 19.3 * DAY + 8 * HOUR),
    )
    plant = with_preset("heating").feed(substations(21, events=events))
    assert plant.scores
    assert summaries(alert for alert in plant.fired() if alert.station) == []
    assert len(plant.fired("fleet")) <= 1


def test_a_lasting_rise_of_two_and_a_half_degrees_in_one_return_is_one_standing_alert():
    onset = START + 17 * DAY
    rise = Fault("S02", "drifting_sensor", onset, channels=("primary_return_temp",), strength=0.6)
    plant = with_preset("heating").feed(substations(36, rise, without=("flow", "pressure")))
    assert [alert.station for alert in plant.fired()] == ["S02"], summaries(plant.fired())
    assert named(plant.fired()) == ["primary_return_temp"]
    assert onset < plant.fired()[0].time < onset + 3 * DAY
    assert plant.resolutions() == ["standing"] and plant.view.station("S02").standing
