"""Commands on the config: `init` and `check`."""

from typing import Annotated, Literal

import typer

from monitor.cli.common import ConfigOption
from monitor.records import UserError


def init(kind: Annotated[Literal["heating", "machinery", "ops"], typer.Argument()]) -> None:
    """Print a starting config."""
    from monitor.config.groups import preset_text

    print(preset_text(kind), end="")


def check(
    config: ConfigOption = None,
    notify: Annotated[
        bool, typer.Option("--notify", help="Send each receiver a test alert.")
    ] = False,
) -> None:
    """Validate a config."""
    from monitor.runtime.settings import check_serving, load_settings

    settings = load_settings(config)
    check_serving(settings)
    topics = ", ".join(source.filter for source in settings.inputs)
    print(
        f"{config or 'The default config'} is valid. It reads {topics} at {settings.mqtt.address}."
    )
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
