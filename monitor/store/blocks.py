"""The two encodings of a block of history. Both keep every bit of a step's start and means.

A block that is still growing is written again and again, so it takes the quick one, zlib. A full
block is written once, with pcodec, in about half the room. Format 2 used zlib for both.
"""

import zlib
from functools import lru_cache

import numpy as np
from msgspec import msgpack
from pcodec import ChunkConfig, standalone

from monitor.series import FIXED, MEAN, PER_CHANNEL, START, Array, Indices, Series

_FULL = b"P"  # the first byte of a full block; that of zlib's header is "x"
_PCODEC = ChunkConfig()
_COLUMNS = msgpack.Decoder(list[bytes])


@lru_cache(maxsize=256)
def _columns(channels: int) -> tuple[Indices, Indices]:
    """Those kept in float64, which are the start and the means, and those kept in float32."""
    every = np.arange(FIXED + PER_CHANNEL * channels)
    exact = np.r_[START, every[FIXED + MEAN :: PER_CHANNEL]]
    return exact, np.setdiff1d(every, exact)


def encode_growing(series: Series) -> bytes:
    """Column by column. The float32 columns go byte by byte, since only their high bytes repeat."""
    columns, (exact, rough) = series.table.T, _columns(len(series.channels))
    rough_bytes = np.ascontiguousarray(columns[rough], "<f4").view(np.uint8)
    planes = rough_bytes.reshape(len(rough), -1, 4).transpose(0, 2, 1)
    return zlib.compress(columns[exact].astype("<f8").tobytes() + planes.tobytes(), 4)


def encode_full(series: Series) -> bytes:
    """A list of the columns, each compressed alone, under zlib for its checksum.

    Expected values are rounded first.
    """
    series = Series(series.channels, series.table.copy())
    for expected, mean in zip(series.expected.T, series.mean.T, strict=True):
        expected[:] = _rounded(expected, mean)
    exact = set(_columns(len(series.channels))[0].tolist())
    columns = (c.astype("f8" if n in exact else "f4") for n, c in enumerate(series.table.T))
    packed = [standalone.simple_compress(column, _PCODEC) for column in columns]
    return _FULL + zlib.compress(msgpack.encode(packed), 1)


def _rounded(expected: Array, mean: Array) -> Array:
    """Drops the digits that are far below the model's own error, and so mean nothing.

    A value moves by at most a quarter of the 25th percentile of |expected - observed|.
    """
    misses = np.abs(expected - mean)
    misses = np.sort(misses[np.isfinite(misses) & (misses > 0)])
    if not len(misses):
        return expected
    grid = 2.0 ** np.floor(np.log2(max(misses[len(misses) // 4] / 2, 1e-30)))
    rounded: Array = np.round(expected / grid) * grid
    return rounded


def decode(steps: int, channels: tuple[str, ...], data: bytes) -> Series:
    exact, rough = _columns(len(channels))
    table = np.empty((steps, len(exact) + len(rough)))
    if data.startswith(_FULL):
        for column, packed in zip(table.T, _COLUMNS.decode(zlib.decompress(data[1:])), strict=True):
            column[:] = standalone.simple_decompress(packed)
        return Series(channels, table)
    raw = zlib.decompress(data)
    table[:, exact] = np.frombuffer(raw, "<f8", steps * len(exact)).reshape(-1, steps).T
    planes = np.frombuffer(raw, np.uint8, offset=8 * steps * len(exact))
    planes = planes.reshape(len(rough), 4, steps).transpose(2, 0, 1)
    table[:, rough] = np.ascontiguousarray(planes).view("<f4")[..., 0]
    return Series(channels, table)
