"""Three districts of peers, which share a weather station and land on three hash shards."""

import io
from dataclasses import replace

from monitor.export.table import Selection, export
from monitor.records import Sample
from simulators.heating import Fault, Scenario, simulate

GROUPS = {"north": "S0[1-3]", "south": "S0[4-6]", "west": "S0[7-9]"}
SETTINGS = {
    "step": "15m",
    "model": {"warmup": "2d", "history": "4d", "refit": "1d"},
    "alerts": {"hold": "1h", "clear": "1h"},
    "groups": {
        name: {
            "stations": [pattern],
            "peers": True,
            "channels": {"outdoor_temp": {"role": "context", "from": "airport"}},
        }
        for name, pattern in GROUPS.items()
    },
}
_PLAIN = Scenario(stations=9, days=4.5)


def day(number):
    return _PLAIN.start + number * 86400


def district(station):
    return "weather" if station == "airport" else list(GROUPS)[(int(station[1:]) - 1) // 3]


def samples(first, end):
    """Of those days. Each district has a fault from day 2.5 to 3.5, and another from day 3.75."""
    spells = dict.fromkeys(["S01", "S04", "S07"], (2.5, 3.5))
    spells |= dict.fromkeys(["S02", "S05", "S08"], (3.75, 9))
    faults = [  # so gross that no tuning of the detectors can miss them
        Fault(name, "drifting_sensor", *map(day, days), ("pressure",), strength=20, ramp=0)
        for name, days in spells.items()
    ]
    for sample in simulate(replace(_PLAIN, faults=tuple(faults))):
        if day(first) <= sample.time < day(end):
            if sample.station == "S03":
                yield Sample("airport", sample.time, sample.channels[:1], sample.values[:1])
            yield sample.replace(channels=sample.channels[1:], values=sample.values[1:])


def inputs(*districts):
    return [{"topic": f"{name}/{{station}}"} for name in districts]


def exported(configs):
    """Every reading that these shards have stored."""
    cells = []
    for config in configs:
        export(config, text := io.StringIO(), Selection())
        header, *rows = (line.split(",") for line in text.getvalue().splitlines())
        cells += [(*r[:2], n, v) for r in rows for n, v in zip(header[2:], r[2:], strict=True) if v]
    return sorted(cells)
