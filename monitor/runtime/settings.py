"""The config, with the files that it refers to."""

from pathlib import Path

from monitor.config.channels import formula_names
from monitor.config.load import load_config
from monitor.config.root import Config
from monitor.records import UserError


def load_settings(path: Path | None) -> Config:
    config = load_config(path)
    if config.station_table:
        from monitor.files.station_table import read_station_table

        formulas = filter(None, (s.worklist.impact for s in (config, *config.groups.values())))
        numeric = [name for text in formulas for name in formula_names(text)]
        config = config.with_table(read_station_table(config.station_table, numeric))
    return config


def check_serving(config: Config) -> None:
    """Checks the parts of the config that only a daemon needs."""
    if config.database:
        import monitor.store.postgres  # noqa: F401  # which says so if psycopg is missing
    if config.mqtt.tls:
        try:
            config.mqtt.tls_context()
        except ValueError as error:
            raise UserError(f"mqtt: {error}") from None
