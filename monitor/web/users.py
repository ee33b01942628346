"""Who is asking: the holder of a token, or a person whom the proxy has signed on."""

from typing import Literal, NamedTuple

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from monitor.config.http import Http, Proxy, Role
from monitor.config.values import normal_name

_LONGEST_NAME = 254  # as of an e-mail address


class User(NamedTuple):
    name: str | None  # None where it is not verified; each action then states one
    role: Role
    known_by: Literal["loopback", "token", "proxy"]


def users_by_token(http: Http) -> dict[bytes, User]:
    users = {named.token: User(name, named.role, "token") for name, named in http.tokens.items()}
    if http.token:
        users[http.token] = User(None, "operator", "token")
    return {token.get_secret_value().encode(): user for token, user in users.items()}


def signed_on(proxy: Proxy, headers: Headers) -> User | None:
    """The user that the proxy's headers name, if any. The caller has checked who sent them."""
    names = _values(headers, proxy.user_header)
    if not any(names):
        return None
    # A proxy that adds its header to the browser's own, instead of replacing it, sends two.
    if len(names) > 1 or len(names[0]) > _LONGEST_NAME:
        raise HTTPException(403, f"the proxy must send one name in {proxy.user_header}")
    listed = ",".join(_values(headers, proxy.groups_header)) if proxy.groups_header else ""
    role = proxy.role_of({group.strip() for group in listed.split(",")})
    if role is None:
        raise HTTPException(403, f"you are signed on as {names[0]}, but in no group with access")
    return User(names[0], role, "proxy")


def _values(headers: Headers, name: str) -> list[str]:
    """Proxies send UTF-8, which the server has read as Latin-1."""
    values = (value.encode("latin-1").decode(errors="replace") for value in headers.getlist(name))
    return [normal_name(value.strip()) for value in values]
