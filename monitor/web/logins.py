"""Checks of the tokens, with a bound on guesses, and the browsers that are logged in."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from starlette.exceptions import HTTPException

from monitor.config.root import Config
from monitor.web.users import User, users_by_token

LOGIN_SECONDS = 30 * 86400
MAX_LOGINS = 1000  # beyond this, the oldest ends
GUESS_SECONDS = 60  # for which a wrong token counts
MAX_GUESSES = 10  # from one address
_MAX_ALL_GUESSES = 1000


class Logins:
    """Used from the server's event loop only.

    A login is a random cookie, and an empty file that is named after the cookie and its token. So
    it outlives a restart, ends when the token changes, and tells nothing about the token.
    """

    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._guesses: dict[tuple[str, bytes], float] = {}  # by address and digest

    @property
    def cookie_name(self) -> str:
        """Cookies ignore ports, and shards may share a host."""
        return f"stationwatch_{self._config().http.address[1]}"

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
        path = self._path(token.strip(), cookie)
        try:
            path.parent.mkdir(exist_ok=True)
            others = sorted(path.parent.iterdir(), key=lambda other: other.stat().st_mtime)
            for other in others[: 1 - MAX_LOGINS]:
                other.unlink()
            path.touch()
        except OSError as error:
            raise HTTPException(503, f"the login cannot be stored: {error.strerror}") from None
        return cookie

    def user_of(self, cookie: str) -> User | None:
        for token, user in users_by_token(self._config().http).items() if cookie else ():
            with suppress(OSError):
                if time.time() - self._path(token, cookie).stat().st_mtime < LOGIN_SECONDS:
                    return user
        return None

    def end(self, cookie: str) -> None:
        for token in users_by_token(self._config().http):
            self._path(token, cookie).unlink(missing_ok=True)

    def _path(self, token: bytes, cookie: str) -> Path:
        name = hmac.digest(token, cookie.encode(), "sha256").hex()
        return self._config().state_dir / "logins" / name
