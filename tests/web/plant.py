"""A small fleet with known faults, and names that try to be markup."""

import numpy as np

from monitor.records import Sample

START, STEP, STEPS, FAULT = 1_700_000_400, 60, 330, 280
MARKUP = '<script>document.title="owned"</script><img src=//localhost:1/x>'
HOSTILE = [MARKUP, "..", "edge/node 1/dev?a=b&c#d%2F", "泵站 \"7\" 'א'", "W" * 190]
CHANNEL = '</text><b id="owned">return'
FULL_TANK = [Sample("tank", START, ("level",), (12.0,))]
SETTINGS = {
    "step": "1m",
    "channels": {"level": {"max": 10, "unit": "m"}, "*return": {"unit": "°C"}},
    "model": {"warmup": "200 steps", "percentile": 99.9},
    "alerts": {"hold": "10 steps", "silent_after": "1d"},
}


def readings(seed, faulty, steps=STEPS):
    """Three channels that follow one load. From step FAULT on, one of them reads 8 too high."""
    rng = np.random.default_rng(seed)
    for step in range(steps):
        load, noise = rng.uniform(-1, 1), rng.normal(0, 0.1, 3).tolist()
        offset = 8 * (faulty and step >= FAULT)
        yield {
            "time": START + STEP * step,
            "supply": round(70 + 5 * load + noise[0], 2),
            "power": round(100 + 20 * load + noise[1], 2),
            CHANNEL: round(40 + 2 * load + noise[2] + offset, 2),
        }
