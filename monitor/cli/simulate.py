"""`stationwatch simulate`: a simulated fleet to a file or a broker, or a table to a broker."""

import sys
import time
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.table_options import with_table_options
from monitor.records import Sample, UserError, format_time

if TYPE_CHECKING:
    from monitor.config.folder import TableSettings
    from monitor.config.root import Config
    from simulators.scenario import Scenario

_LIVE_DAYS = 3650


def _fleet(text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="The simulated fleet", **options)


def _broker(text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Publishing", **options)


@with_table_options
def simulate(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[TABLE...]", help="Publish these in place of the simulated fleet."),
    ] = None,
    out: Annotated[Path | None, _fleet("Write the CSV here, not to standard output.")] = None,
    truth: Annotated[Path | None, _fleet("Write the faults and shared events as CSV.")] = None,
    plant: Annotated[str, _fleet("Which kind: heating or pumps.")] = "heating",
    stations: Annotated[int, _fleet("How many.", min=1, max=100_000)] = 10,
    days: Annotated[float, _fleet("How long. Faults begin after 16 days.", max=36_500)] = 30,
    interval: Annotated[
        str | None,
        _fleet("Between a station's readings. Default: 15m, or 1m for pumps.", metavar="DURATION"),
    ] = None,
    start: Annotated[
        datetime | None,
        _fleet("In UTC. Else a file starts on 2025-11-03, and a broker gets the days up to now."),
    ] = None,
    seed: Annotated[int, _fleet("The same seed gives the same fleet.")] = 0,
    faults: Annotated[bool, _fleet("Inject faults and shared events.")] = True,
    broker: Annotated[str | None, _broker("Such as mqtt://127.0.0.1:1883.", metavar="URL")] = None,
    # Unlike elsewhere, never from the environment: no one publishes made-up readings by accident.
    config: Annotated[
        Path | None, _broker("Use this config's broker, login and inputs.", "--config", "-c")
    ] = None,
    topic: Annotated[str | None, _broker("Default: an input's, such as plant/{station}.")] = None,
    speed: Annotated[
        float | None, _broker("Times real time. Default: as fast as the broker takes.", min=1e-3)
    ] = None,
    live: Annotated[
        bool, _broker("On reaching the present, go on in real time.", "--live")
    ] = False,
    end_now: Annotated[
        bool, _broker("Move a table's times so that it ends just before now.", "--end-now")
    ] = False,
    *,
    table: "TableSettings",
) -> None:
    """Simulate substations or pumps, to a file or a broker. Or publish a recorded table."""
    from monitor.config.values import parse_duration
    from simulators import fleet
    from simulators.scenario import Scenario, plan_events, plan_faults

    publishing = bool(broker or config)
    if not publishing and (files or topic or speed or live):
        raise UserError("say where to publish, with --broker URL or --config FILE")
    if publishing and out:
        raise UserError("choose one: --out writes a file, and --broker or --config publishes")
    if files and (truth or live or start):
        raise UserError("--truth, --live and --start are for the simulated fleet, not for a table")
    if end_now and not files:
        raise UserError("--end-now moves a table's times; name the table")
    if files:
        settings = _settings(config, broker)
        return _publish(_recorded(files, settings, table, end_now), settings, topic, speed)

    try:
        seconds = parse_duration(interval or ("15m" if plant == "heating" else "1m"))
    except ValueError as error:
        raise UserError(f"--interval: {error}") from None
    scenario = Scenario(stations, days=days, interval=seconds, seed=seed, plant=plant)
    if start:
        scenario = replace(scenario, start=start.replace(tzinfo=UTC).timestamp())
    elif publishing:
        scenario = replace(scenario, start=(time.time() - days * 86400) // seconds * seconds)
    if live:
        scenario = replace(scenario, days=days + _LIVE_DAYS)
    if faults:
        events = plan_events(scenario, each=max(1, int(scenario.days // 45)))
        scenario = replace(scenario, faults=plan_faults(scenario), events=events)
    if truth:
        _write_truth(scenario, truth)
    if publishing:
        _publish(fleet.simulate(scenario), _settings(config, broker), topic, speed)
    else:
        _write_table(scenario, out)


def _write_table(scenario: "Scenario", path: Path | None) -> None:
    from monitor.files.csv_out import CsvWriter
    from simulators import fleet

    with path.open("w", encoding="utf-8") if path else nullcontext(sys.stdout) as stream:
        writer = CsvWriter(stream, ["time", "station"], scenario.channels)
        for sample in fleet.simulate(scenario):
            writer.write([format_time(sample.time), sample.station, *sample.values])


def _write_truth(scenario: "Scenario", path: Path) -> None:
    from monitor.files.csv_out import CsvWriter

    rows = [
        (f.start, f.end, f.station, f.kind, " ".join(f.channels), f.diagnosis or "")
        for f in scenario.faults
    ]
    rows += [(event.start, event.end, "", event.kind, "", "") for event in scenario.events]
    with path.open("w", encoding="utf-8") as stream:
        writer = CsvWriter(stream, ["start", "end", "station", "kind", "channels", "diagnosis"])
        for first, end, *names in sorted(rows):
            writer.write([format_time(first), format_time(end), *(n or None for n in names)])


def _settings(path: Path | None, url: str | None) -> "Config":
    from pydantic import ValidationError

    from monitor.config.broker import Broker
    from monitor.runtime.settings import load_settings

    settings = load_settings(path)
    if url is None:
        return settings
    try:
        # The config's login is not for another broker, and every broker speaks 3.1.1.
        return settings.model_copy(update={"mqtt": Broker(url=url, version="3.1.1")})
    except ValidationError as error:
        why = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise UserError(f"--broker: {why}") from None


def _recorded(
    files: list[Path], settings: "Config", table: "TableSettings", end_now: bool
) -> Iterable[Sample]:
    from monitor.files.recordings import Recordings

    def read() -> Iterable[Sample]:
        return (sample for _, sample in Recordings(files, settings, table) if sample.values)

    last, now = max((sample.time for sample in read()), default=0), time.time()
    if last > now and not end_now:
        raise UserError(f"the table ends in the future, at {format_time(last)}; add --end-now")
    shift = (now - last) // 1 if end_now else 0
    return (sample.replace(time=sample.time + shift) for sample in read())


def _publish(
    samples: Iterable[Sample], settings: "Config", topic: str | None, speed: float | None
) -> None:
    from simulators.publisher import messages, paced, publisher

    plain = [i.topic for i in settings.inputs if i.format == "json" and not i.select]
    usable = [
        pattern
        for pattern in ([topic] if topic else plain)
        if not any(mark in pattern for mark in ("+", "#", "{channel...}"))
    ]
    if not usable:
        raise UserError("name a --topic without wildcards, such as 'plant/{station}'")
    pattern = min(usable, key=lambda pattern: "{channel}" in pattern)  # the fewest messages
    count = 0
    with publisher(settings.mqtt) as publish:
        print(f"publishing on {pattern} at {settings.mqtt.address}", file=sys.stderr)
        for sample in paced(samples, speed or inf):
            for message in messages(sample, pattern):
                publish(*message)
                count += 1
    print(f"the broker acknowledged {count:,} messages", file=sys.stderr)
