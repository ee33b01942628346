"""The files of one watched folder: which are whole, and where they go once they are read."""

import fcntl
import os
import time
from collections import deque
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

DONE, REJECTED, REASON = "done", "rejected", ".reason.txt"
MAX_FILES = 10_000  # that are followed at once; the others wait their turn
_LOCK = ".stationwatch.lock"
_UNFINISHED = (".part", ".partial", ".tmp", ".filepart", ".crdownload")
_TEXT = (".csv", ".tsv", ".txt", ".jsonl")
_CUT_LINE_PATIENCE = 3  # times `settle`, for text that ends in the middle of a line
_FOLLOW_SECONDS = 3600.0  # for which a file that was moved away may still grow


class Version(NamedTuple):
    """Changes whenever the file does."""

    inode: int
    size: int
    modified: int


def version_of(path: Path) -> Version | None:
    with suppress(FileNotFoundError):
        status = path.lstat()
        return Version(status.st_ino, status.st_size, status.st_mtime_ns)
    return None


class DropFolder:
    """Its methods raise OSError where the folder cannot be used."""

    def __init__(self, path: Path, exclusive: bool = True) -> None:
        self.path, self._exclusive = path, exclusive
        self._lock: int | None = None
        self._seen: dict[Path, tuple[Version, float]] = {}  # and since when it has been so
        self._moved: deque[tuple[Path, Path, Version, float]] = deque(maxlen=MAX_FILES)

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def whole_files(self, settle: float) -> dict[Path, Version]:
        """Those that have stopped changing. They wait a little for others that came with them."""
        if self._exclusive:
            self._claim()
        self._bring_back_grown()
        now, before, self._seen = time.monotonic(), self._seen, {}
        with os.scandir(self.path) as entries:
            names = sorted(e.name for e in entries if not e.is_dir() and _is_offered(e.name))
        for path in (self.path / name for name in names[:MAX_FILES]):
            if version := version_of(path):
                known = before.get(path)
                self._seen[path] = known if known and known[0] == version else (version, now)
        ages = {path: now - since for path, (_, since) in self._seen.items()}
        whole = [path for path, age in ages.items() if _is_whole(path, age / settle)]
        if len(whole) < len(ages) and all(ages[path] < 2 * settle for path in whole):
            return {}
        return {path: self._seen[path][0] for path in whole}

    def put_away(self, path: Path, version: Version, reason: str | None) -> None:
        """To `rejected` if there is a reason, else to `done`. A file that has changed stays."""
        if version_of(path) != version:
            return
        (folder := self.path / (REJECTED if reason else DONE)).mkdir(exist_ok=True)
        # The name may be a station's, so a second file of that name goes in a folder of its own.
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        places = (folder / (f"{stamp}-{n}" if n else "") / path.name for n in count())
        target = next(place for place in places if not os.path.lexists(place))
        target.parent.mkdir(exist_ok=True)
        if reason:  # first, so that no crash leaves a file without its reason
            _reason_file(target).unlink(missing_ok=True)
            with _reason_file(target).open("x", encoding="utf-8", errors="replace") as file:
                file.write(reason + "\n")
        path.rename(target)
        self._moved.append((target, path, version, time.monotonic()))

    def rejected(self) -> list[tuple[Path, str]]:
        """The files that are set aside, each with the start of its reason, the newest first."""
        found = []
        for note in (self.path / REJECTED).rglob(f"*{REASON}"):
            file = note.with_name(note.name.removesuffix(REASON))
            if os.path.lexists(file) and not note.is_symlink():
                with suppress(FileNotFoundError), note.open("rb") as text:
                    reason = text.read(1000).decode(errors="replace")
                    found.append((note.stat().st_mtime_ns, file, reason))
        return [(file, reason) for _, file, reason in sorted(found, reverse=True)]

    def _claim(self) -> None:
        """Two daemons on one folder would each get some of its files."""
        path = self.path / _LOCK
        held = self._lock is not None and os.fstat(self._lock).st_ino
        if held and (version := version_of(path)) and version.inode == held:
            return
        self.close()
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise OSError("another Stationwatch watches it; give each its own folder") from None

    def _bring_back_grown(self) -> None:
        """A writer that paused for longer than `settle` goes on in the file that was moved."""
        for _ in range(len(self._moved)):
            target, origin, version, moved = entry = self._moved.popleft()
            present = version_of(target)
            grown = present and present.inode == version.inode and present != version
            if grown and not os.path.lexists(origin):
                target.rename(origin)
                _reason_file(target).unlink(missing_ok=True)
            elif present and time.monotonic() - moved < _FOLLOW_SECONDS:
                self._moved.append(entry)


def _is_offered(name: str) -> bool:
    """False for the names under which programs write files that they will rename."""
    return not (name.startswith((".", "~")) or name.lower().endswith((*_UNFINISHED, REASON)))


def _is_whole(path: Path, settled: float) -> bool:
    """`settled` is the time for which it has not changed, as a multiple of `settle`."""
    if 1 <= settled < _CUT_LINE_PATIENCE and path.suffix.lower() in _TEXT and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            file.seek(max(path.stat().st_size - 2, 0))
            return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))  # UTF-16 adds a NUL
    return settled >= 1


def _reason_file(path: Path) -> Path:
    return path.with_name(path.name + REASON)
