"""How the page and the report write times and numbers."""

import math
import time
from datetime import datetime
from zoneinfo import ZoneInfo

from monitor.records import format_duration

_DAY = 86400


def when(moment: datetime | float, zone: ZoneInfo, seconds: bool = False) -> str:
    """With `seconds`, they are given unless they are zero."""
    epoch = moment.timestamp() if isinstance(moment, datetime) else moment
    local = datetime.fromtimestamp(epoch, zone)
    clock = f"{local:%H:%M:%S}" if seconds and local.second else f"{local:%H:%M}"
    return f"{local.day} {local:%b %Y}, {clock} {local:%Z}"


def ago(moment: datetime) -> str:
    seconds = time.time() - moment.timestamp()
    if abs(seconds) < 5:
        return "just now"
    return f"{format_duration(round(abs(seconds)))} {'ago' if seconds > 0 else 'ahead'}"


def is_old(moment: datetime) -> bool:
    """Such a reading is better told by its date, which the charts and alerts go by."""
    return time.time() - moment.timestamp() > _DAY


def rounded(value: float, figures: int) -> float:
    """To so many figures, but no digit before the point is rounded away."""
    return round(value, 0) if abs(value) >= 10**figures else float(f"{value:.{figures}g}")


def number(value: float | None, figures: int = 5) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{rounded(value, figures) + 0.0:,.15g}"


def quantity(value: float | None, unit: str | None, figures: int = 5) -> str:
    return number(value, figures) + (
        f"\N{NO-BREAK SPACE}{unit}" if unit and value is not None else ""
    )
