"""The `backup` and `restore` commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption
from monitor.records import UserError, format_time

File = Annotated[Path, typer.Argument(metavar="FILE")]


def backup(file: File, config: ConfigOption = None) -> None:
    """Write a private, verified copy of all that is stored. The daemon may keep running."""
    from monitor.store.backup import back_up

    if url := _database(config):
        from monitor.moves.backups import back_up_cluster

        back_up_cluster(url, file)
    else:
        back_up(_state_dir(config), file)
    if sys.stderr.isatty():  # cron would mail any output
        typer.echo(f"{file} is written and verified.", err=True)


def restore(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Several are merged.")],
    config: ConfigOption = None,
    take_over: Annotated[
        bool,
        typer.Option(
            "--take-over", help="The daemon of the backup is gone: use its session at the broker."
        ),
    ] = False,
) -> None:
    """Put a backup into `state_dir` or the `database`. Stop the daemon first."""
    from monitor.config.load import load_key
    from monitor.store.backup import is_archive
    from monitor.store.backup import restore as put_back

    folder, url = _state_dir(config), _database(config)
    if url or len(files) > 1 or is_archive(files[0]):
        from monitor.moves import backups
        from monitor.runtime.settings import load_settings

        done = backups.restore(files, load_settings(config), take_over)
    else:
        done = put_back(files[0], folder, load_key(config, "mqtt", "client_id"), take_over)
    when = f" of {format_time(round(done.taken))}" if done.taken else ""
    if url:
        print(f"The database now holds the backup{when}.")
    else:
        print(f"{folder} now holds the backup{when}, and belongs to user {folder.stat().st_uid}.")
    if done.replaced:
        print(f"The database from before is in {done.replaced}; delete it when all is well.")
    if done.has_session:
        print("It keeps its session at the broker, and will read what is queued there.")
    else:
        print(
            "It will open a new session at the broker, so it can run beside the original. If the"
            " original is gone, restore again with --take-over to get the readings queued for it."
        )


def _database(config: Path | None) -> str | None:
    from pydantic import SecretStr

    from monitor.config.cluster import check_database
    from monitor.config.load import load_key

    url = load_key(config, "database")
    try:
        return url and check_database(SecretStr(url)).get_secret_value()
    except ValueError as error:
        raise UserError(f"{config}: database: {error}") from None


def _state_dir(config: Path | None) -> Path:
    """Without the rest of the config, whose secrets are not in cron's environment."""
    from monitor.config.load import load_key
    from monitor.config.root import Config

    return Path(load_key(config, "state_dir") or Config.model_fields["state_dir"].default)
