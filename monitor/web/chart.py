"""Charts as SVG, for the page and the report. They need no script, and the stylesheet colours them.

Lines are drawn in a square that is stretched to fit, while text is placed by percentages outside
it. So a chart takes any width, and its labels keep their size.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import orjson
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from monitor.series import Array
from monitor.web.text import number, rounded, when

_SIDE = 1000
_COLUMNS = 400  # a longer line keeps each column's lowest and highest point
_MOST_TICKS = 8  # a phone shows every other one
_DAY = 86400
_SHADES = {
    "alert": "alert",
    "onset": "before it fired",
    "maintenance": "silenced",
    "labelled": "labelled",
}
_PERIODS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


class Trace(NamedTuple):
    x: ArrayLike
    y: ArrayLike  # NaN or None is missing
    style: str  # its CSS classes
    label: str = ""
    form: Literal["line", "dots", "bars"] = "line"
    readable: bool = False  # its value is given in figures; all such traces share their times


class Readout(NamedTuple):
    """Asks for a chart's values in figures: those nearest to `at`, or else the newest."""

    zone: ZoneInfo
    at: float | None = None
    unit: str | None = None


class Band(NamedTuple):
    """A shaded stretch of the x axis. It is never too thin to see."""

    start: float
    end: float
    style: str
    title: str = ""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()
    log: bool = False

    def share(self, values: ArrayLike) -> Array:
        """From 0 to 1. What lies outside is held at the edge."""
        held, ends = np.clip(np.asarray(values, float), self.low, self.high), [self.low, self.high]
        held, (low, high) = (np.log(held), np.log(ends)) if self.log else (held, ends)
        return np.asarray((held - low) / (high - low))


def number_axis(*columns: ArrayLike, log: bool = False) -> Axis:
    values = np.concatenate([np.asarray(column, float).ravel() for column in columns])
    values = np.clip(values[np.isfinite(values) & ((values > 0) | (not log))], -1e300, 1e300)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if log and high > 10 * low > 0:
        first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
        factors, stride = (1, 3) if high < 100 * low else (1,), (last - first) // 7 + 1
        marks = [f * 10.0**power for power in range(first, last + 1, stride) for f in factors]
        low, high = low / 1.1, high * 1.1
        return Axis(low, high, [(at, f"{at:g}") for at in marks if low <= at <= high], log=True)
    margin = max(0.04 * (high - low) or 0.05 * abs(high) or 1, 1e-9 * abs(high), 1e-300)
    low, high = 0 if low == 0 else low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(f * power for f in (1, 2, 5, 10) if f * power >= (high - low) / 5)
    marks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, [(at, _short(at, step)) for at in marks])


def _short(value: float, step: float) -> str:
    for size, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value and size <= step < 1e12:
            return f"{value / size:.13g}{prefix}"
    return f"{value:.13g}"


def time_axis(start: float, end: float, zone: ZoneInfo) -> Axis:
    end = max(end, start + 1)
    wanted = (end - start) / _MOST_TICKS
    period = next((p for p in _PERIODS if p >= wanted), math.ceil(wanted / _DAY) * _DAY)
    # Counted on the wall clock, so that ticks stay on midnight through daylight saving.
    utc = ZoneInfo("UTC")
    wall = datetime.fromtimestamp(start, zone).replace(tzinfo=utc).timestamp()
    first, ticks = math.ceil(wall / min(period, _DAY)) * min(period, _DAY), []
    for count in range(_MOST_TICKS + 1):
        moment = datetime.fromtimestamp(first + count * period, utc).replace(tzinfo=zone)
        form = "%H:%M:%S" if period < 60 else "%H:%M"
        if (first + count * period) % _DAY == 0:
            form = "%b %Y" if period > 45 * _DAY else f"{moment.day} %b"
        if start <= moment.timestamp() <= end:
            ticks.append((moment.timestamp(), moment.strftime(form)))
    return Axis(start, end, ticks)


def chart(
    title: str,
    traces: Sequence[Trace],
    x: Axis,
    y: Axis | None = None,
    bands: Iterable[Band] = (),
    note: str = "",
    readout: Readout | None = None,
) -> Markup:
    y = y or number_axis([], *(trace.y for trace in traces))
    bands = _within(bands, x)
    marks = [_band(band, x) for band in bands]
    for at, label in y.ticks:
        top = f"{1 - y.share(at):.2%}"
        marks.append(f'<line class="grid" x2="100%" y1="{top}" y2="{top}"/>')
        marks.append(f'<text class="y" x="-7" y="{top}">{escape(label)}</text>')
    paths = "".join(f'<path class="{t.form} {t.style}" d="{_path(t, x, y)}"/>' for t in traces)
    read = [trace for trace in traces if trace.readable and readout]
    keys = [key(t.style, t.label, t.form) for t in traces if t.label and not (t.readable and read)]
    shades = {band.style if band.style in _SHADES else "alert" for band in bands}
    keys += [key(shade, _SHADES[shade], "shade") for shade in sorted(shades)]
    caption, cursor = Markup('<span class="keys">{}</span>').format(Markup().join(keys)), Markup()
    if readout and read:
        caption, cursor = _values(read, keys, x, y, readout)
    return Markup(
        "<figure><figcaption><b>{title}</b>{caption}</figcaption>"
        '<div class="plot"><span aria-hidden="true">{widest}</span>'
        '<svg class="chart" role="img" aria-label="{title}">{marks}'
        '<svg viewBox="0 0 {side} {side}" preserveAspectRatio="none">{paths}</svg>{cursor}</svg>'
        "</div>{note}</figure>"
    ).format(
        title=title,
        caption=caption,
        # Unseen, it makes the margin as wide as the labels need.
        widest=max((label for _, label in y.ticks), key=len, default=""),
        marks=Markup("".join(marks) + _x_labels(x)),
        side=_SIDE,
        paths=Markup(paths),
        cursor=cursor,
        note=Markup('<p class="note">{}</p>').format(note) if note else "",
    )


def key(style: str, label: str, form: str = "bars") -> Markup:
    return Markup('<span><i class="key {} {}"></i>{}</span>').format(form, style, label)


def _values(
    traces: Sequence[Trace], other_keys: list[Markup], x: Axis, y: Axis, readout: Readout
) -> tuple[Markup, Markup]:
    """The values at one time, with all the others for the script; and the line that marks it."""
    times = np.asarray(traces[0].x, float)
    # A large value that varies little needs more figures.
    figures = max(5, 3 + math.ceil(math.log10(max(abs(y.low), abs(y.high)) / (y.high - y.low))))
    columns = [[rounded(v, figures) for v in np.asarray(t.y, float).tolist()] for t in traces]
    if readout.at:
        place = int(np.argmin(np.abs(times - readout.at)))
    else:  # the open step has no score or expected value yet
        place = len(times) - 1 - int(np.isfinite([c[:-4:-1] for c in columns]).sum(axis=0).argmax())
    form = Markup("{} <b>{}</b> {}")
    keys = [
        key(
            trace.style,
            form.format(trace.label, number(column[place], figures), readout.unit or ""),
            "",
        )
        for trace, column in zip(traces, columns, strict=True)
    ]
    data = {"from": x.low, "to": x.high, "times": times.tolist(), "columns": columns}
    caption = Markup('<time>{}</time><span class="keys values" data-values="{}">{}</span>').format(
        when(times[place], readout.zone, seconds=True),
        orjson.dumps(data).decode(),
        Markup().join(keys + other_keys),
    )
    cursor = Markup('<line class="cursor{0}" x1="{1:.2%}" x2="{1:.2%}" y2="100%"/>')
    return caption, cursor.format(" on" if readout.at else "", float(x.share(times[place])))


def timeline(lanes: Iterable[tuple[str, list[Band]]], x: Axis) -> Markup:
    rows = Markup().join(
        Markup('<span title="{0}">{0}</span><svg class="lane">{1}</svg>').format(
            name, Markup("".join(_band(band, x) for band in _within(bands, x)))
        )
        for name, bands in lanes
    )
    scale = Markup('<span></span><svg class="scale">{}</svg>').format(Markup(_x_labels(x)))
    return Markup('<div class="timeline">{}{}</div>').format(rows, scale)


def _within(bands: Iterable[Band], x: Axis) -> list[Band]:
    return [band for band in bands if band.start <= x.high and band.end >= x.low]


def _band(band: Band, x: Axis) -> str:
    left, right = x.share([band.start, band.end])
    height = "5" if band.style == "labelled" else "100%"  # a strip, so that it hides no alert
    return (
        f'<rect class="band {band.style}" x="{min(left, 0.997):.2%}" height="{height}"'
        f' width="{max(right - left, 0.003):.2%}"><title>{escape(band.title)}</title></rect>'
    )


def _x_labels(x: Axis) -> str:
    marks = []
    date = next((place for place, (_, label) in enumerate(x.ticks) if ":" not in label), 0)
    for place, (at, label) in enumerate(x.ticks):
        share, minor = float(x.share(at)), " minor" * (len(x.ticks) > 4 and (place - date) % 2)
        edge = " last" * (share > 0.97)
        marks.append(
            f'<line class="grid" x1="{share:.2%}" x2="{share:.2%}" y2="100%"/><text'
            f' class="x{minor}{edge}" x="{share:.2%}" y="100%" dy="16">{escape(label)}</text>'
        )
    return "".join(marks)


def _path(trace: Trace, x: Axis, y: Axis) -> str:
    xs, ys = x.share(trace.x) * _SIDE, (1 - y.share(trace.y)) * _SIDE
    if trace.form == "bars":  # `x` holds their edges
        bars = zip(xs, xs[1:], ys, strict=False)
        return "".join(f"M{a:.1f} {_SIDE}V{top:.0f}H{b:.1f}V{_SIDE}z" for a, b, top in bars)
    xs, ys = xs[~np.isnan(ys)], ys[~np.isnan(ys)]
    if trace.form == "dots" or len(xs) < 2:
        return "".join(f"M{a:.0f} {b:.0f}h0" for a, b in zip(xs, ys, strict=True))
    # A gap in the readings is a gap in the line.
    gap = max(3.5 * float(np.median(np.diff(xs))), _SIDE / _COLUMNS)
    runs = np.cumsum(np.diff(xs, prepend=-np.inf) > gap)
    cells = runs * (_COLUMNS + 1) + (xs * _COLUMNS / _SIDE).astype(int)
    order = np.lexsort((ys, cells))
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    kept = np.union1d(order[firsts], order[np.append(firsts[1:], len(xs)) - 1])
    starts = np.diff(runs[kept], prepend=-1) > 0
    return "".join(
        f"M{a:.1f} {b:.0f}h0" if start else f"L{a:.1f} {b:.0f}"
        for a, b, start in zip(xs[kept], ys[kept], starts, strict=True)
    )
