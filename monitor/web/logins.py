"""Checks of the token, with a bound on guesses, and the browsers that are logged in."""

import hmac
import secrets
import time
from collections.abc import Callable
from pathlib import Path

from starlette.exceptions import HTTPException

from monitor.config.root import Config, Http

LOGIN_SECONDS = 30 * 86400
MAX_LOGINS = 1000  # beyond this, the oldest ends
GUESS_SECONDS = 60  # for which a wrong token counts
MAX_GUESSES = 10  # from one address
_MAX_ALL_GUESSES = 1000


def token_of(http: Http) -> bytes:
    return http.token.get_secret_value().strip().encode() if http.token else b""


class Logins:
    """Used from the server's event loop only.

    A login is a random cookie, and an empty file that is named after the cookie and the token. So
    it outlives a restart, ends when the token changes, and tells nothing about the token.
    """

    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._guesses: dict[tuple[str, bytes], float] = {}  # by address and digest

    @property
    def cookie_name(self) -> str:
        """Cookies ignore ports, and shards may share a host."""
        return f"stationwatch_{self._config().http.address[1]}"

    def is_token(self, given: bytes, address: str) -> bool:
        """Raises 429 after too many guesses, for the right token too, or guessing could go on.

        One wrong token counts once, so a program with an outdated one locks no one out.
        """
        token, now = token_of(self._config().http), time.monotonic()
        self._guesses = {key: at for key, at in self._guesses.items() if now - at < GUESS_SECONDS}
        own = sum(source == address for source, _ in self._guesses)
        if own >= MAX_GUESSES or len(self._guesses) >= _MAX_ALL_GUESSES:
            raise HTTPException(429, "too many wrong tokens; try again in a minute")
        if token and hmac.compare_digest(given.strip(), token):
            return True
        self._guesses.setdefault((address, hmac.digest(token, given, "sha256")), now)
        return False

    def begin(self) -> str:
        """Returns the new login's cookie."""
        cookie = secrets.token_urlsafe(32)
        path = self._path(cookie)
        try:
            path.parent.mkdir(exist_ok=True)
            others = sorted(path.parent.iterdir(), key=lambda other: other.stat().st_mtime)
            for other in others[: 1 - MAX_LOGINS]:
                other.unlink()
            path.touch()
        except OSError as error:
            raise HTTPException(503, f"the login cannot be stored: {error.strerror}") from None
        return cookie

    def is_open(self, cookie: str) -> bool:
        try:
            return time.time() - self._path(cookie).stat().st_mtime < LOGIN_SECONDS
        except OSError:
            return False

    def end(self, cookie: str) -> None:
        self._path(cookie).unlink(missing_ok=True)

    def _path(self, cookie: str) -> Path:
        config = self._config()
        name = hmac.digest(token_of(config.http), cookie.encode(), "sha256").hex()
        return config.state_dir / "logins" / name
