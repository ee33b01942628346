"""Randomness as a pure function of seed, name, station and time.

With no generator state, a reading depends neither on the faults nor on the fleet's size,
and any moment can be computed without those before it.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def _mix(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@dataclass(frozen=True)
class Noise:
    """Times come as a column; results have a row per time and a column per station."""

    seed: int
    stations: NDArray[np.int64]

    def uniform(self, name: str, times: Array) -> Array:
        """In [0, 1), and independent from one millisecond to the next."""
        stream = zlib.crc32(f"{name} {self.seed}".encode()) << 32
        keys = _mix(self.stations.astype(np.uint64) + np.uint64(stream))
        ticks = np.round(times * 1000).astype(np.int64).astype(np.uint64)
        return (_mix(keys + _mix(ticks)) >> np.uint64(11)) / 2.0**53

    def trait(self, name: str, low: float, high: float) -> Array:
        """A constant of each station."""
        return low + (high - low) * self.uniform(name, np.zeros((1, 1)))

    def normal(self, name: str, times: Array) -> Array:
        radius = np.sqrt(-2 * np.log1p(-self.uniform(name, times)))
        return np.asarray(radius * np.cos(2 * np.pi * self.uniform(name + " angle", times)))

    def wander(self, name: str, times: Array, seconds: float) -> Array:
        """A smooth curve within ±1 that takes a new direction every `seconds`."""
        knot, part = np.divmod(times / seconds + self.trait(name + " phase", 0, 1), 1)
        before, after = self.uniform(name, knot), self.uniform(name, knot + 1)
        return np.asarray(2 * (before + (after - before) * part**2 * (3 - 2 * part)) - 1)
