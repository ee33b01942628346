"""The settings of a cluster: its database, and how its nodes find each other."""

import re
from typing import Annotated

from pydantic import Field, SecretStr, field_validator

from monitor.config.http import web_address
from monitor.config.values import PositiveDuration, Section


def check_database(url: SecretStr) -> SecretStr:
    """A password that is not escaped would be read in part as the host, which errors quote."""
    text = url.get_secret_value()
    if not text.startswith(("postgresql://", "postgres://")):
        raise ValueError("write postgresql://USER:PASSWORD@HOST/NAME, or remove the key for SQLite")
    login = text.partition("://")[2].rpartition("@")[0]
    if re.search(r"[@/?]", login) or re.search(r"%(?![0-9a-fA-F]{2})|\s", text):
        raise ValueError(
            "write @ / ? % and spaces in the password as %40 %2F %3F %25 and %20,"
            " or leave it out and set PGPASSWORD"
        )
    return url


class Cluster(Section):
    lease: Annotated[PositiveDuration, Field(ge=1, le=600)] = 10.0
    address: str | None = None  # at which the other nodes reach this one

    @field_validator("address")
    @classmethod
    def _web_address(cls, url: str) -> str:
        return web_address(url, "this node's own address, such as http://10.0.0.5:9464")
