"""Units of measurement, as they follow a number or stand in a header."""

import re
import unicodedata
from functools import lru_cache
from typing import Self

MAX_LENGTH = 24

_PREFIXES = {"n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "d": 0.1, "": 1.0}
_PREFIXES |= {"h": 1e2, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_SCALABLE = (
    "Wh|W|VArh|varh|VAh|VAr|VAR|var|VA|V|Ah|A|Hz|Pa|bar|J|cal|Nm|N|Ω|Ohm|ohm|S|g|l|L|m|s|"
    "bps|bit|B|b|mol|Sv|lx|lm|t"
)
_PLAIN = (
    r"[Δ∆]?[°*] ?[CFK]?|deg(?:rees?)?[ _]?[CFK]?|Cel|celsius|fahrenheit|kelvin|%(?: ?(?:RH|rF|H))?|"
    r"‰|RH|pp[mbt]|dB[Am]?|rpm|U|psi[ag]?|bar[ag]?|mbar|[hk]Pa|atm|torr|"
    r"(?:mm|cm|in|m) ?(?:Hg|H[2₂]O|WC)|"
    r"[km]?Wh?|k?VA(?:rh?|h)?|[km]?V(?:ac|dc)?|k?Hz|volts?|amps?|watts?|percent|pct|lux|pH|[NF]TU|"
    r"FNU|[km]*BTUh?|therms?|[cm]cf|s?cf[msh]|[gl]p[mhs]|mgd|gal|lit(?:er|re)s?|kg|lbs?|ft|in|mi|"
    r"mph|kph|kn|kts?|hp|rad|m?secs?|seconds?|mins?|minutes?|hrs?|hours?|days?|ops|req|iops"
)
_TERM = rf"(?:(?:{'|'.join(_PREFIXES)})(?:{_SCALABLE})|(?i:{_PLAIN})|[CFKhd])(?:\^?[-⁻]?[123¹²³])?"
_UNIT = re.compile(rf"(?:1?/)?{_TERM}(?:[/·* ]{_TERM}){{0,2}}")
# Short words of Cyrillic or Chinese script that stand for the same units.
_OTHER_SCRIPT = re.compile(
    r"(?:[кМГм]?(?:Вт|кал|Па|Дж|Гц|[ВАмлт])|бар|об|°С)[23²³]?(?:[/·*]?(?:ч|с|мин))?"
    r"|摄氏度|度|千?瓦时?|[千兆]?帕|立方米|吨|伏|安"
)
_SCALED = re.compile(rf"({'|'.join(_PREFIXES)})({_SCALABLE})")
_BASES = {"Wh": ("J", 3600), "cal": ("J", 4.1868), "btu": ("J", 1055.056), "W": ("J/s", 1)}
_BASES |= {"l": ("m3", 1e-3), "L": ("m3", 1e-3), "gal": ("m3", 3.785412e-3), "t": ("g", 1e6)}
_BASES |= {"bar": ("Pa", 1e5), "psi": ("Pa", 6894.757)}
_BASES |= {"min": ("s", 60), "h": ("s", 3600), "d": ("s", 86400)}
_SPELLINGS = {unit.lower(): unit for unit in ("W", "kW", "Wh", "kWh", "MWh", "GJ", "Gcal")}
_SPELLINGS |= {"gpm": "gal/min", "lpm": "l/min", "lph": "l/h", "cel": "C", "celsius": "C"}
_SPELLINGS |= {"квтч": "kWh", "гкал": "Gcal", "гдж": "GJ", "м3": "m3", "fahrenheit": "F"}
_DEGREES = {("f", "c"): (5 / 9, -160 / 9), ("c", "f"): (1.8, 32.0)}
# 007A is an id.
_TRAILING = re.compile(r"(?!0\d+[A-F]$)([-+−(]?[\d.,'’\s]*?\d(?:[eE][-+]?\d+)?\)?)\s*([^\d\s.,].*)")
_BRACKETED = re.compile(r"[(\[（]([^()\[\]（）]+)[)\]）]")
_SYMBOLS = str.maketrans({"℃": "°C", "℉": "°F", "º": "°", "˚": "°"})


class Quantity(float):
    """A number whose input stated its unit."""

    __slots__ = ("unit",)
    unit: str

    def __new__(cls, number: float, unit: str) -> Self:
        quantity = super().__new__(cls, number)
        quantity.unit = unit
        return quantity


@lru_cache(maxsize=4096)
def _known_unit(text: str) -> str | None:
    unit = unicodedata.normalize("NFC", text).translate(_SYMBOLS)
    return (
        re.sub(r"^\*", "°", unit)
        if _UNIT.fullmatch(unit) or _OTHER_SCRIPT.fullmatch(unit)
        else None
    )


def known_unit(text: str) -> str | None:
    """The unit that a text is, or None if it is any other word."""
    return _known_unit(text.strip()) if len(text) <= MAX_LENGTH else None


def stated_unit(value: object) -> str | None:
    """The content of a place that is meant for a unit, whether we know that unit or not."""
    if not isinstance(value, str):
        return None
    text = value.strip()
    text = bracketed[1].strip() if (bracketed := _BRACKETED.fullmatch(text)) else text
    usable = text.strip("-[]") and len(text) <= MAX_LENGTH and text.isprintable()
    return (known_unit(text) or text) if usable else None


def split_unit(text: str) -> tuple[str, str | None]:
    """`21.5 °C` as its number's text and its unit. Text without a known unit comes back whole."""
    match = _TRAILING.fullmatch(text) if len(text) <= 64 else None
    unit = match and known_unit(match[2])
    return (match[1], unit) if match and unit else (text, None)


def split_header(name: str) -> tuple[str, str | None]:
    """`Flow (m³/h)`, `Flow [m³/h]`, `Flow, m³/h` or `Flow in m³/h`, as a name and a unit."""
    for match in _BRACKETED.finditer(name):
        if unit := known_unit(match[1]):
            return name[: match.start()].rstrip(" ,_"), unit
    bare = _BRACKETED.sub("", name).strip()
    for match in re.finditer(r"(?:, ?| in | / | |(?=[°℃%]))", bare):
        unit = known_unit(bare[match.end() :])
        # After a mere space, `Phase A` and `Pump in` end in no unit.
        if unit and match.start() and (match[0] != " " or re.search(r"[°%/³]|W|Pa|bar|Hz", unit)):
            return bare[: match.start()], unit
    return name, None


def factor(unit: str, target: str) -> float | None:
    """What turns a value in `unit` into one in `target`, if they measure the same from zero."""
    (kind, size), (wanted, target_size) = _measure(unit), _measure(target)
    return size / target_size if kind == wanted else None


def conversion(unit: str, target: str) -> tuple[float, float] | None:
    """The factor and then the offset that turn a value in `unit` into one in `target`."""
    if (scale := factor(unit, target)) is not None:
        return scale, 0.0
    return _DEGREES.get((_measure(unit)[0], _measure(target)[0]))


@lru_cache(maxsize=4096)
def _measure(unit: str) -> tuple[str, float]:
    """What a unit measures, and its size: `l/min` is 1/60,000 of an `m3/s`."""
    text = re.sub(r"[ °^]|(?i:deg)", "", unicodedata.normalize("NFKC", unit))
    text = text if text == "mWh" else _SPELLINGS.get(text.lower(), text)
    above, _, below = text.partition("/")
    kind, size = above.casefold(), 1.0
    if scaled := _SCALED.fullmatch(above):
        kind, size = scaled[2], _PREFIXES[scaled[1]]
    kind, base = _BASES.get(kind, (kind, 1.0))
    if below:
        per, length = _measure(below)
        kind, base = f"{kind}/{per}", base / length
    return kind, size * base
