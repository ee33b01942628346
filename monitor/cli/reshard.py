"""The `reshard` command."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.records import UserError


def reshard(
    configs: Annotated[list[Path], typer.Argument(metavar="CONFIG...", help="Of every new shard.")],
    subscribe: Annotated[
        bool,
        typer.Option(
            "--subscribe", help="Step 1, while the old shards run: open the new ones' sessions."
        ),
    ] = False,
    folders: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="DIR", help="Step 2: each stopped shard's state_dir."),
    ] = None,
    capture: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Messages that show which topics are whose."),
    ] = None,
    assign: Annotated[
        list[str] | None,
        typer.Option(metavar="STATIONS=CONFIG", help="Such as 'N*=north.yaml'. The first wins."),
    ] = None,
    accept_gap: Annotated[
        bool, typer.Option("--accept-gap", help="Go on without step 1, and lose readings.")
    ] = False,
) -> None:
    """Move stations to a new layout of shards, with their history, models and alerts."""
    from monitor.files.recordings import Recordings
    from monitor.moves import reshard as steps
    from monitor.moves.placement import Placement
    from monitor.runtime.settings import load_settings

    if subscribe == bool(folders):
        raise UserError("do --subscribe first; then stop the old shards, and give each with --from")
    shards = {str(path): load_settings(path) for path in configs}
    places = [
        path.resolve() for path in (*(folders or ()), *(c.state_dir for c in shards.values()))
    ]
    if repeated := [path for path in places if places.count(path) > 1]:
        raise UserError(f"{repeated[0]} is named twice; each new shard needs a new `state_dir`")
    ids = [config.mqtt.client_id for config in shards.values() if config.mqtt.client_id]
    if len(set(ids)) < len(ids):
        raise UserError("mqtt.client_id: each shard needs its own, which no old shard has used")
    beats = [(b.url, *b.headers.values()) for c in shards.values() if (b := c.heartbeat)]
    if len(set(beats)) < len(beats):
        raise UserError("heartbeat.url: each shard needs its own, or the others hide a dead one")
    if not folders:
        for name, config in shards.items():
            steps.subscribe(config)
            print(f"{name}: the broker now keeps its messages")
        return

    assigned = []
    for text in assign or ():
        pattern, _, shard = text.rpartition("=")
        if not pattern or str(Path(shard)) not in shards:
            raise UserError(f"--assign {text}: write STATIONS=CONFIG, with one of the new configs")
        assigned.append((pattern, str(Path(shard))))
    heard = {
        name: {sample.station for _, sample in Recordings([capture], config)}
        for name, config in shards.items()
        if capture
    }
    counts = steps.move(folders, Placement(shards, assigned, heard), accept_gap)
    for name, config in shards.items():
        print(f"{name}: {counts[name]} stations in {config.state_dir}")
    for folder in folders:
        print(
            f"{folder} used the client id {steps.generated_client_id(folder)}, unless one was set"
        )
    print("Start the new shards. The old folders are unchanged; do not run both layouts.")
