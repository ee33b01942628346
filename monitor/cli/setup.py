"""Commands on the config: `init` and `check`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from monitor.cli.common import ConfigOption, progress_bar
from monitor.cli.table_options import with_table_options
from monitor.records import UserError

if TYPE_CHECKING:
    from monitor.config.folder import TableSettings
    from monitor.config.root import Config


@with_table_options
def init(
    kind: Annotated[Literal["heating", "machinery", "ops"], typer.Argument()],
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="FILE")] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="FILE...", help="Fit it to these tables or captures."),
    ] = None,
    *,
    table: "TableSettings",
) -> None:
    """Print a starting config."""
    from monitor.config.groups import preset_text

    if more and not files:
        raise UserError(f"to fit the config to {more[0]}, put --from before it")
    text = preset_text(kind)
    if files:
        from monitor.starter.fit import fit_preset

        with progress_bar("Reading") as progress:  # a shell expands `--from *.csv` into `more`
            text, notes = fit_preset(kind, files + (more or []), table, progress)
        for line in notes:
            print(line, file=sys.stderr)
    sys.stdout.buffer.write(text.encode())


def check(
    config: ConfigOption = None,
    notify: Annotated[
        bool, typer.Option("--notify", help="Send each receiver a test alert.")
    ] = False,
    topics: Annotated[
        bool, typer.Option("--topics", help="Listen to the broker, and show what `inputs` match.")
    ] = False,
) -> None:
    """Validate a config."""
    from monitor.runtime.settings import check_serving, load_settings

    settings = load_settings(config)
    check_serving(settings)
    places = [f"tables in {source.folder.resolve()}" for source in settings.folders]
    if settings.filters:
        places.insert(0, f"{', '.join(settings.filters)} at {settings.mqtt.address}")
    print(f"{config or 'The default config'} is valid. It reads {', and '.join(places)}.")
    _check_impact(settings)
    if topics:
        _show_topics(settings)
    if not settings.notify:
        if notify:
            raise UserError("notify: there is no receiver to test; add one")
        print("It has no receiver under `notify`, so alerts will page no one.")
    elif notify:
        from monitor.notify.dispatcher import send_test

        results = send_test(settings.notify)
        for name, error in results:
            print(f"{name}: {error or 'delivered'}")
        if failed := [name for name, error in results if error]:
            raise UserError(f"the test alert did not reach {', '.join(failed)}")


def _check_impact(settings: "Config") -> None:
    """Channels are discovered, so a name that the config does not know may still be one."""
    from monitor.config.unmatched import unknown_in_impact

    every = [(None, settings), *settings.groups.items()]
    known = {group: [*own.channels, *settings.table_columns] for group, own in every}
    for text, name, hint in unknown_in_impact(settings, known):
        print(
            f"The impact `{text}` cannot be worked out unless a channel is called {name}:"
            f" that is no figure of the ranking, and no column of the station table.{hint}"
        )


def _show_topics(settings: "Config") -> None:
    from monitor.mqtt.survey import survey

    found = survey(settings.mqtt, settings.inputs)
    if found.problem:
        raise UserError(found.problem)
    for topic in found.topics:
        print(f"  {'read' if topic.matched else 'not read':<9}{topic.name}  {topic.payload}")
    print(found.advice)
    for suggestion in found.suggestions[1:]:
        print(f"Or also: {suggestion}")
