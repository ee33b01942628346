import pytest

from tests.support.plant import HOUR, Plant, sample


def test_a_ratio_whose_divisor_is_near_zero_is_missing():
    volumes = [2, 3, 0.001, 0, 2, 65535, 2, 0.5]
    plant = Plant(step="1h", derived={"cooling": "energy / volume"})
    plant.feed(sample("m", n * HOUR, energy=60, volume=v) for n, v in enumerate(volumes)).finish()
    cooling = plant.player.archive.between("m").with_channels(("cooling",)).mean[:, 0]
    nan = float("nan")
    expected = [30, 20, nan, nan, 30, 60 / 65535, 30, 120]
    assert cooling.tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("channel", "stated", "shown"),
    [
        ({}, "m³", "m³"),
        ({"unit": "l"}, "m³", "l"),
        ({"counter": True}, "kWh", "kW"),
        ({"counter": True, "per": "1m"}, "m³", "m³/min"),
    ],
)
def test_a_value_is_shown_with_its_unit(channel, stated, shown):
    plant = Plant(channels={"x": channel | {"max": 0.001}})
    plant.feed(sample("m", n * HOUR, x=100 + n).replace(units=(stated,)) for n in range(2))
    assert plant.fired()[0].summary.endswith(f"above its maximum of 0.001 {shown}")
