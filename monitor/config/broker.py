"""How to reach the MQTT broker."""

import ssl
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, ConfigDict, Field, SecretStr, field_validator, model_validator

from monitor.config.tls import client_context
from monitor.config.values import PositiveDuration, Section

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


def _parse_version(value: object) -> str:
    if str(value) not in ("5", "5.0", "3.1.1"):
        raise ValueError("write 5 or 3.1.1")
    return str(value).removesuffix(".0")


Version = Annotated[Literal["5", "3.1.1"], BeforeValidator(_parse_version)]


class Broker(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    url: str = "mqtt://127.0.0.1:1883"
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None  # else the system's authorities
    cert_file: Path | None = None
    key_file: Path | None = None
    verify: bool = True
    version: Version = "5"
    client_id: str | None = Field(None, min_length=1)
    session_expiry: Annotated[PositiveDuration, Field(ge=1, lt=2**32)] = 7 * 86400
    keepalive: Annotated[PositiveDuration, Field(ge=1, lt=2**16)] = 30

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in _PORTS and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if "@" in url:
            raise ValueError("take the login out of the URL, and set username and password")
        if not usable:
            raise ValueError("write mqtt://HOST:PORT, or the same with mqtts, ws or wss")
        if parts.scheme.startswith("mqtt") and (parts.path.strip("/") or parts.query):
            raise ValueError("end the URL after the port; topics go under inputs")
        return url

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("certificates need TLS: start the url with mqtts:// or wss://")
        return self

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme in ("mqtts", "wss")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        parts = urlsplit(self.url)
        return parts.port or _PORTS[parts.scheme]

    @property
    def address(self) -> str:
        """For messages: a WebSocket URL's query may hold a token."""
        return f"{self.host}:{self.port}"

    @property
    def websocket_path(self) -> str | None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("ws", "wss"):
            return None
        return (parts.path or "/mqtt") + (f"?{parts.query}" if parts.query else "")

    def tls_context(self) -> ssl.SSLContext:
        """Reads the certificate files. Raises ValueError, naming the fix, if it cannot."""
        try:
            context = client_context(self.ca_file)
        except OSError as error:
            raise ValueError(f"set ca_file to a readable PEM file: {error.strerror}") from None
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.cert_file:
            try:
                # Without a password, OpenSSL would prompt for one on the terminal.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
            except OSError as error:
                raise ValueError(
                    "set cert_file and key_file to a readable PEM certificate and its "
                    f"unencrypted key: {error.strerror}"
                ) from None
        return context

    def __repr_args__(self) -> list[tuple[str, str]]:
        return [("address", self.address), ("version", self.version)]
