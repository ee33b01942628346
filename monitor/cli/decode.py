"""`stationwatch decode`: shows the readings that messages give, and why others give none."""

import sys
from collections.abc import Iterable
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from monitor.cli.table_options import with_table_options
from monitor.records import Sample, format_time

if TYPE_CHECKING:
    from monitor.config.folder import TableSettings

MAX_UNITS_SHOWN = 200


@with_table_options
def decode(
    capture: Annotated[
        Path, typer.Argument(help="Output of `mosquitto_sub -F %j`, - for a pipe, or a table.")
    ],
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The config file.")] = None,
    *,
    table: "TableSettings",
) -> None:
    """Print one JSON line per reading, and the reasons for rejections."""
    from monitor.config.load import load_config
    from monitor.decode.decoder import Decoder
    from monitor.files.capture import is_capture, read_capture
    from monitor.files.recordings import Recordings
    from monitor.files.text import open_bytes

    settings = load_config(config)
    piped = str(capture) == "-"
    if not piped and capture.is_file() and not is_capture(capture):
        recordings = Recordings([capture], settings, table)
        decoder = recordings.decoder
        decoder.on_reject = _print_rejection
        count = _print_readings((sample for _, sample in recordings), flush=False)
        for (station, channel), cells in recordings.missing_cells.items():
            _note(f"{station} {channel}: cells without a number: {cells}")
    else:
        decoder = Decoder(settings)
        decoder.on_reject = _print_rejection
        with cast(BufferedIOBase, sys.stdin.buffer) if piped else open_bytes(capture) as stream:
            messages = read_capture(stream, capture.name, settings, decoder.reject)
            samples = (sample for message in messages for sample in decoder.decode(message))
            count = _print_readings(samples, flush=piped or not capture.is_file())
    if decoder.wrong_clocks:
        _note(f"times unreadable or implausible, so taken from arrival: {decoder.wrong_clocks}")
    _note(f"readings: {count}, rejections: {decoder.rejections.total()}")


def _print_readings(samples: Iterable[Sample], flush: bool) -> int:
    import orjson

    count, output = 0, sys.stdout.buffer
    units: set[tuple[str, str | None]] = set()
    for sample in samples:
        if sample.dead:
            _note(f"{sample.station}: disconnected")
        for pair in zip(sample.channels, sample.units, strict=False):
            if pair[1] and pair not in units and len(units) < MAX_UNITS_SHOWN:
                units.add(pair)
                _note(f"{pair[0]}: unit: {pair[1]}")
        time = format_time(sample.time)
        for channel, value in zip(sample.channels, sample.values, strict=True):
            reading = {"station": sample.station, "channel": channel, "time": time, "value": value}
            output.write(orjson.dumps(reading) + b"\n")
            count += 1
        if flush:
            output.flush()
    output.flush()
    return count


def _print_rejection(reason: str, topic: str, detail: str) -> None:
    _note(f"{topic}: {reason}: {detail}")


def _note(text: str) -> None:
    print(text, file=sys.stderr)
