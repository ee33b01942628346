import pytest

from monitor.config.load import parse_config
from monitor.diagnosis.faults import is_harmless, likely_faults
from monitor.records import Cause, Deviation, Finding, UserError

PLAIN = parse_config("")
TEMPERATURES = {
    "primary_supply_temp": 76,
    "primary_return_temp": 42,
    "secondary_supply_temp": 47,
    "secondary_return_temp": 39,
}
SUBSTATION = TEMPERATURES | {"flow": 10, "heat_power": 100, "pressure": 10}
METER = {"supply_temp": 76, "return_temp": 42, "flow": 10, "heat_power": 100}
PUMP = {"flow": 50, "pressure": 10, "current": 20, "vibration": 10, "bearing_temp": 50}


def finding(normal, rule="anomaly", running=None, swinging=(), **shifts):
    """A shift of 1 in a channel's own unit is two of its healthy scatter."""
    evidence = []
    for name, level in normal.items():
        shift, swing = shifts.get(name, 0), 4 * (name in swinging)
        evidence.append(Deviation(name, "value", level + shift, level, 2 * shift))
        evidence.append(Deviation(name, "fluctuation", 1 + swing, 1, 2 * swing))
    return Finding(rule, 0, running=running, evidence=tuple(evidence))


def names(found, settings=PLAIN):
    return [fault.name for fault in likely_faults(found, settings)]


WARM = {"primary_return_temp": 5, "secondary_supply_temp": 4, "secondary_return_temp": 3}
COLD = {name: -shift for name, shift in WARM.items()}


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("fouling", finding(SUBSTATION, primary_return_temp=5, flow=2)),
        ("fouling", finding(TEMPERATURES, primary_return_temp=5)),
        ("bypass", finding(SUBSTATION, running=False, primary_return_temp=9, flow=3)),
        ("bypass", finding(SUBSTATION, primary_return_temp=7, flow=2)._replace(size=4)),
        ("bypass", finding(TEMPERATURES, running=False, secondary_supply_temp=14)),
        ("no_heat", finding(SUBSTATION, secondary_supply_temp=-25, heat_power=-99, flow=-10)),
        ("valve_open", finding(SUBSTATION, **WARM, flow=3, heat_power=4)),
        ("valve_open", finding(TEMPERATURES, **WARM)),
        ("restriction", finding(SUBSTATION, **COLD, flow=-3, heat_power=-4, pressure=-3)),
        ("restriction", finding(TEMPERATURES, **COLD)),
        ("pump_failure", finding(SUBSTATION, secondary_return_temp=-8, heat_power=-9, flow=-4)),
        ("hunting", finding(TEMPERATURES, swinging=["secondary_supply_temp"])),
        ("leak", finding(SUBSTATION, flow=3, pressure=-2, heat_power=3)),
        ("high_return", finding(TEMPERATURES, primary_return_temp=5, secondary_return_temp=5)),
        ("sensor_offset", finding(SUBSTATION, secondary_return_temp=4)),
        ("sensor_offset", finding(SUBSTATION, primary_return_temp=5)),
        ("sensor_frozen", Finding("stuck", 0, (Cause("anything", 3, None),))),
        ("no_heat", finding(SUBSTATION, "no_heat", **COLD)),
        ("high_return", Finding("limit", 0, (Cause("primary_return_temp", 61, 60),))),
        ("high_return", finding({"cooling": 35, "flow": 10, "heat_power": 9}, cooling=-9, flow=3)),
        ("leak", Finding("changed", 0, (Cause("water_leak", 1, 0),))),
        ("wear", finding(PUMP, vibration=6, bearing_temp=2)),
        ("wear", finding(PUMP, "drift", flow=-6, pressure=-2)),
        ("dry_running", finding(PUMP, flow=-45, pressure=-9, current=-8, vibration=3)),
        ("restriction", finding(PUMP, flow=-20, pressure=3, current=-2)),
    ],
)
def test_the_fault_whose_physics_fits_is_named_first(fault, found):
    assert names(found)[0] == fault


@pytest.mark.parametrize(
    "found",
    [
        finding({"cpu": 30, "memory": 50}, cpu=40),
        finding(SUBSTATION),
        finding(SUBSTATION, swinging=["pressure"]),
        finding(SUBSTATION, swinging=["heat_power"]),
        finding(TEMPERATURES | {"door": 0}, door=50, primary_return_temp=1),
        finding(SUBSTATION, primary_return_temp=float("nan")),
        Finding("silence", 0),
        # Each of these has an everyday cause that its channels cannot rule out.
        finding(METER, flow=3, heat_power=30),
        finding(SUBSTATION, flow=3, heat_power=30),
        finding(METER, supply_temp=-4),
        finding(METER, flow=-3, heat_power=-30),
        finding({"flow": 50, "current": 20}, flow=-50, current=-20),
        finding({"flow": 50, "current": 20}, flow=-45, current=-8),
        finding(PUMP, flow=-50, pressure=-10, current=-20),
        finding({"supply_temp": 70, "return_temp": 50}, supply_temp=-25),
        finding({"secondary_supply_temp": 50}, secondary_supply_temp=9),
    ],
)
def test_where_none_fits_none_is_named(found):
    assert names(found) == []
    assert not is_harmless(found, PLAIN)


def test_an_improvement_is_no_fault():
    for found in (finding(TEMPERATURES, primary_return_temp=-6), finding(PUMP, vibration=-4)):
        assert names(found) == []
        assert is_harmless(found, PLAIN)


def test_a_fault_gives_its_evidence_and_what_to_check():
    settings = parse_config("channels: {t_ret: {means: primary_return_temp}}")
    found = finding({"primary_supply_temp": 76, "t_ret": 42, "flow": 10}, t_ret=5.1, flow=1.8)
    first, second, *_ = likely_faults(found, settings)
    assert first.text == (
        "Likely a fouled exchanger: primary return 5.1 K high, flow 18% high,"
        " cooling down from 34 to 29 K"
    )
    assert "exchanger" in first.check
    assert second.text.startswith("Possibly an open bypass")


def test_users_add_change_and_remove_signatures():
    settings = parse_config("""
        worklist:
          faults:
            door_ajar: {check: Shut it., patterns: {shows: {air: high, duty: high}}}
            fouling: {check: Call the cleaners.}
            bypass: {patterns: []}
    """)
    door = likely_faults(finding({"air": -20, "duty": 40}, air=6, duty=20), settings)
    assert door == (("door_ajar", "Likely door ajar: air 30% high, duty 50% high", "Shut it."),)
    fouled = likely_faults(finding(SUBSTATION, primary_return_temp=5, flow=2), settings)
    assert (fouled[0].name, fouled[0].check) == ("fouling", "Call the cleaners.")
    assert "bypass" not in [fault.name for fault in fouled]


def test_a_pattern_that_would_fit_everything_is_refused():
    with pytest.raises(UserError, match="shows"):
        parse_config("worklist: {faults: {all: {patterns: {running: true}}}}")


def test_a_fault_is_about_a_channel_that_the_alert_names():
    found = finding(SUBSTATION, primary_supply_temp=9, secondary_return_temp=0.5)
    assert names(found) == ["sensor_offset"]
    assert names(found._replace(causes=(Cause("secondary_return_temp", 39.5, 39),))) == []


def test_a_cooling_that_has_hardly_changed_is_not_given_as_evidence():
    slight = (
        Deviation("return_temp", "value", 40.4, 40, 9),
        Deviation("supply_temp", "value", 75.3, 75.3, 0),
    )
    first, *_ = likely_faults(Finding("anomaly", 0, evidence=slight), PLAIN)
    assert first.text.endswith("primary return 0.4 K high")
