"""Where the page and the API are served, and who may use them."""

import ipaddress
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    field_validator,
    model_validator,
)

from monitor.config.values import Name, Names, Section, one_or_many

Role = Literal["viewer", "operator"]
_EMPTY = (
    "is empty. Fill it in, or remove the key. Check that its variable is set, and put a token"
    " that starts with ! & or # in quotes"
)


def _stripped(token: SecretStr) -> SecretStr:
    if not (text := token.get_secret_value().strip()):
        raise ValueError(_EMPTY)
    return SecretStr(text)


def web_address(url: str, wanted: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise ValueError(f"write {wanted}")
    return url.rstrip("/")


def _header_name(name: str) -> str:
    if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum()):
        raise ValueError("write a header's name, such as X-Forwarded-User")
    return name


Token = Annotated[SecretStr, AfterValidator(_stripped)]
Header = Annotated[str, AfterValidator(_header_name)]


class NamedToken(Section):
    token: Token
    role: Role = "viewer"


class Proxy(Section):
    """A reverse proxy that signs users on, and names them in headers."""

    addresses: Annotated[tuple[IPvAnyNetwork, ...], BeforeValidator(one_or_many)]
    user_header: Header
    groups_header: Header | None = None
    operators: Names = ()  # groups; "*" is everyone who is signed on
    viewers: Names = ("*",)
    logout_url: str | None = Field(None, pattern=r"^(https?://|/)")

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if not self.addresses or any(network.prefixlen == 0 for network in self.addresses):
            raise ValueError("`addresses` must list the proxy alone: any of them can name any user")
        if not self.groups_header and {*self.operators, *self.viewers} - {"*"}:
            raise ValueError("roles go by group, so set `groups_header`")
        return self

    def is_at(self, address: str) -> bool:
        peer = ipaddress.ip_address(address)
        return any(peer in network for network in self.addresses)

    def role_of(self, groups: set[str]) -> Role | None:
        groups = groups | {"*"}
        if groups.intersection(self.operators):
            return "operator"
        return "viewer" if groups.intersection(self.viewers) else None


class Http(Section):
    listen: str = "127.0.0.1:9464"
    external_url: str | None = None
    token: Token | None = None
    tokens: dict[Name, NamedToken] = Field({}, max_length=1000)
    proxy: Proxy | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_empty_access(cls, data: Any) -> Any:
        """Elsewhere an empty key means its default, which here would let everyone in."""
        for key in ("token", "tokens", "proxy") if isinstance(data, dict) else ():
            if key in data and not data[key]:
                raise ValueError(f"`{key}` {_EMPTY}")
        return data

    @model_validator(mode="after")
    def _tokens_tell_users_apart(self) -> Self:
        owners = {self.token: "token"}
        for name, named in self.tokens.items():
            if not name.strip():
                raise ValueError("each of `tokens` needs a name")
            if named.token in owners:
                raise ValueError(f"`tokens.{name}` repeats `{owners[named.token]}`; make a new one")
            owners[named.token] = f"tokens.{name}"
        return self

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise ValueError('write an address and a port, such as "127.0.0.1:9464"')
        return listen

    @field_validator("external_url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        return web_address(url, "the page's address, such as https://watch.example.org")

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    @property
    def on_loopback(self) -> bool:
        host = self.address[0]
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"
