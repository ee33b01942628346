"""Takes the tables that are dropped in the `folder` inputs, and pages for those that it cannot."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from monitor.alerts.owner import Alerts
from monitor.config.folder import Folder
from monitor.config.root import Config
from monitor.daemon.delivery import MAX_ROWS, Delivery
from monitor.daemon.drop_folder import REJECTED, DropFolder, Version, version_of
from monitor.daemon.intake import Intake
from monitor.daemon.logs import Throttle
from monitor.daemon.threads import in_background
from monitor.notify.notice import one_line
from monitor.records import UserError
from monitor.store.sql import Unreachable

log = logging.getLogger(__name__)

_SCAN_SECONDS, _SLOWEST_SCAN_SECONDS = 1.0, 5.0
_RETRY_SECONDS = 5.0  # after a failure
_GRACE_SECONDS = 15.0  # for which a folder may fail before that pages
# A title or a line of totals is no row. Beyond both of these, someone must look at the file.
_TOLERATED_ROWS, _TOLERATED_SHARE = 2, 0.1
_FAILING, _SET_ASIDE = "folder:", "files:"


class _Trouble(NamedTuple):
    text: str
    news: int = 0  # rises with each delivery that adds to it


class Folders:
    """One thread reads the folders. The engine's thread calls `review`."""

    def __init__(
        self,
        intake: Intake,
        config: Callable[[], Config],
        has_room: Callable[[], bool],
        is_ours: Callable[[Path], bool] | None = None,
    ) -> None:
        """`is_ours` is for a cluster, where several nodes may see one folder."""
        self._is_ours = is_ours
        self._intake, self._config, self._has_room = intake, config, has_room
        self._folders: dict[Path, DropFolder] = {}
        self._failing: dict[Path, tuple[float, float]] = {}  # since when, and when it last did
        self._troubles: dict[str, _Trouble | None] = {}  # by alert key, once it has been looked at
        self._news: dict[Path, int] = {}
        self._told: dict[str, int] = {}
        self._throttle = Throttle()
        self._stopping = threading.Event()

    def running(self) -> AbstractContextManager[None]:
        return in_background("folders", self._run, self._stopping.set, wait_seconds=3)

    def review(self, monitor: Alerts, now: float) -> None:
        for key, trouble in self._troubles.copy().items():
            if trouble is None:
                monitor.resolve("monitor", now, key)
                continue
            if trouble.news > self._told.get(key, 0):
                self._told[key] = trouble.news
                monitor.resolve("monitor", now, key, "superseded")
            monitor.announce("monitor", key, now, trouble.text)
        for key in monitor.open_keys("monitor"):
            if key.startswith((_FAILING, _SET_ASIDE)):
                watched = {str(source.folder) for source in self._config().folders}
                if key.partition(":")[2] not in watched:
                    monitor.resolve("monitor", now, key, "reconfigured")

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            sources = {source.folder: source for source in self._config().folders}
            for path in self._folders.keys() - sources.keys():
                self._folders.pop(path).close()
                for kind in (_FAILING, _SET_ASIDE):
                    self._troubles.pop(f"{kind}{path}", None)
            began = time.thread_time()
            for path, source in sources.items():
                self._look(
                    self._folders.setdefault(path, DropFolder(path, self._is_ours is None)), source
                )
            pause = min([_SCAN_SECONDS, *(source.settle / 4 for source in sources.values())])
            # A look at thousands of files is repeated less often, to leave the engine its time.
            pause = max(pause, min(20 * (time.thread_time() - began), _SLOWEST_SCAN_SECONDS))
        for folder in self._folders.values():
            folder.close()

    def _look(self, folder: DropFolder, source: Folder) -> None:
        path, clock = folder.path, time.monotonic()
        since, last = self._failing.get(path, (clock, clock - _RETRY_SECONDS))
        if path in self._failing and clock - last < _RETRY_SECONDS:
            return
        try:
            ours = self._is_ours is None or self._is_ours(path)
            if ours and (files := folder.whole_files(source.settle)) and self._has_room():
                self._take(folder, source, files)
            self._troubles[f"{_SET_ASIDE}{path}"] = self._set_aside(folder) if ours else None
        except Unreachable:  # the files wait, and the cluster has an alert of its own for this
            self._failing[path] = clock, time.monotonic()
        except Exception as error:  # the thread must outlive even a bug
            if self._stopping.is_set():
                return
            self._failing[path] = since, time.monotonic()
            text = one_line(f"no files are taken from {path}: {error}", 500)
            if self._throttle.allows(str(path)):
                log.error("%s", text, exc_info=not isinstance(error, OSError))
            if clock - since >= _GRACE_SECONDS:
                self._troubles[f"{_FAILING}{path}"] = _Trouble(text)
        else:
            self._failing.pop(path, None)
            self._troubles[f"{_FAILING}{path}"] = None

    def _take(self, folder: DropFolder, source: Folder, files: dict[Path, Version]) -> None:
        """Stores their rows, and only then moves them. After a crash between, rows are repeats."""
        reasons: dict[Path, str | None] = {}
        left_out = 0
        with self._intake.delivery(self._config()) as delivery:
            for path in files:
                if delivery.rows < MAX_ROWS:
                    reasons[path], rows = _read(delivery, path, source)
                    left_out += rows
            if any(version_of(path) not in (files[path], None) for path in reasons):
                return  # its last row may be cut short, so all are read again later
            stored = self._intake.store(delivery, left_out)
        counts = {"files": len(reasons), "rows": stored, "repeated": delivery.rows - stored}
        log.info("took tables from %s", folder.path, extra=counts)
        for path, reason in reasons.items():
            folder.put_away(path, files[path], reason)
            if reason:
                log.error("%s was set aside: %s", one_line(path.name), one_line(reason, 1000))
                self._intake.refused_tables += 1
                self._news[folder.path] = self._intake.refused_tables

    def _set_aside(self, folder: DropFolder) -> _Trouble | None:
        if not (files := folder.rejected()):
            return None
        file, reason = files[0]
        reason = reason.strip().removeprefix(f"{file.name}: ")
        more = f" and {len(files) - 1} more" if len(files) > 1 else ""
        text = (
            f"{one_line(file.name)}{more} could not be read:"
            f" {one_line(reason, 400)}. Move mended files back from"
            f" {folder.path / REJECTED}, or delete them"
        )
        return _Trouble(text, self._news.get(folder.path, 0))


def _read(delivery: Delivery, path: Path, source: Folder) -> tuple[str | None, int]:
    """Why the file must be set aside, if it must, and how many of its rows were left out."""
    if path.is_symlink() or not path.is_file():  # a link could show a private file in the reason
        return "it is a link or a device; drop the file itself", 0
    try:
        table = delivery.add(path, source)
    except UserError as error:
        return str(error), 0
    except OSError:  # ours, such as a full disk, so the file stays
        raise
    except Exception as error:
        log.exception("reading a table met an internal error; please report it")
        return f"reading it met an internal error ({type(error).__name__})", 0
    left_out, lines = table.rejections.total(), "\n".join(table.left_out)
    if left_out > max(_TOLERATED_ROWS, _TOLERATED_SHARE * table.rows):
        return f"only {table.rows:,} rows were taken. Left out: {lines}", left_out
    if left_out:
        log.warning("left out of %s: %s", one_line(path.name), one_line(lines, 1000))
    return None, left_out
