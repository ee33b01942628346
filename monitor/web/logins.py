"""Checks of the tokens, with a bound on guesses, and the browsers that are logged in."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from starlette.exceptions import HTTPException

from monitor.config.root import Config
from monitor.web.users import User, users_by_token

LOGIN_SECONDS = 30 * 86400
MAX_LOGINS = 1000  # beyond this, the oldest ends
GUESS_SECONDS = 60  # for which a wrong token counts
MAX_GUESSES = 10  # from one address
_MAX_ALL_GUESSES = 1000


class LoginStore(Protocol):
    @property
    def scope(self) -> str:
        """Tells our cookie from that of another Stationwatch on the same host name."""

    def add(self, name: str) -> None:
        """Ends the oldest beyond `MAX_LOGINS`. Raises OSError."""

    def began(self, name: str) -> float:
        """0 for one that is unknown."""

    def remove(self, names: list[str]) -> None: ...


class LoginFiles:
    """An empty file in `state_dir` for each."""

    def __init__(self, config: Config) -> None:
        self._folder, self.scope = config.state_dir / "logins", str(config.http.address[1])

    def add(self, name: str) -> None:
        self._folder.mkdir(exist_ok=True)
        others = sorted(self._folder.iterdir(), key=lambda other: other.stat().st_mtime)
        self.remove([other.name for other in others[: 1 - MAX_LOGINS]])
        (self._folder / name).touch()

    def began(self, name: str) -> float:
        with suppress(OSError):
            return (self._folder / name).stat().st_mtime
        return 0.0

    def remove(self, names: list[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)


class Logins:
    """Used from the server's event loop only.

    A login is a random cookie, and a stored name that is made from the cookie and its token. So it
    outlives a restart, ends when the token changes, and tells nothing about the token.
    """

    def __init__(self, config: Callable[[], Config], store: LoginStore) -> None:
        self._config, self._store = config, store
        self._guesses: dict[tuple[str, bytes], float] = {}  # by address and digest

    @property
    def cookie_name(self) -> str:
        return f"stationwatch_{self._store.scope}"

    def holder_of(self, given: bytes, address: str) -> User | None:
        """Raises 429 after too many guesses, for the right token too, or guessing could go on.

        One wrong token counts once, so a program with an outdated one locks no one out.
        """
        now = time.monotonic()
        self._guesses = {key: at for key, at in self._guesses.items() if now - at < GUESS_SECONDS}
        own = sum(source == address for source, _ in self._guesses)
        if own >= MAX_GUESSES or len(self._guesses) >= _MAX_ALL_GUESSES:
            raise HTTPException(429, "too many wrong tokens; try again in a minute")
        for token, user in users_by_token(self._config().http).items():
            if hmac.compare_digest(given.strip(), token):
                return user
        self._guesses.setdefault((address, hashlib.sha256(given).digest()), now)
        return None

    def begin(self, token: bytes) -> str:
        """Returns the new login's cookie."""
        cookie = secrets.token_urlsafe(32)
        try:
            self._store.add(_name(token.strip(), cookie))
        except OSError as error:
            why = error.strerror or error
            raise HTTPException(503, f"the login cannot be stored: {why}") from None
        return cookie

    def user_of(self, cookie: str) -> User | None:
        for token, user in users_by_token(self._config().http).items() if cookie else ():
            if time.time() - self._store.began(_name(token, cookie)) < LOGIN_SECONDS:
                return user
        return None

    def end(self, cookie: str) -> None:
        self._store.remove([_name(token, cookie) for token in users_by_token(self._config().http)])


def _name(token: bytes, cookie: str) -> str:
    return hmac.digest(token, cookie.encode(), "sha256").hex()
