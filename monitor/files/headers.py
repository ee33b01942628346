"""Column names that have a meaning, and names that a spreadsheet would take for formulas."""

import re


def fold(name: str) -> str:
    """A header without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _words(text: str) -> frozenset[str]:
    return frozenset(map(fold, text.split()))


TIME = _words(
    "time ts timestamp datetime date epoch unixtime zeit zeitstempel datum tid tidspunkt tijd aika "
    "czas vreme heure horodatage fecha hora время дата 时间 日期 時間 日時"
)
STATION = _words(
    "station station_id station_name substation stasjon stacja stanica estación stazione "
    "станция 站点 站名 换热站"
)
CHANNEL = _words("channel tag tag_name sensor metric variable kanal canal канал 通道 测点")
VALUE = _words("value wert verdi värde værdi waarde valeur valor valore значение 值 数值")
RESERVED = TIME | STATION | CHANNEL


def meaning(cell: str) -> str:
    """The word that a header stands for: `Time (UTC)` is `time`. An escaped one has none."""
    cell = cell.strip()
    return "" if cell.startswith("'") else fold(re.sub(r"[(\[（].*|(?i:[ _]utc)$", "", cell))


def escape(name: str, channel: bool = False) -> str:
    """Puts an apostrophe before a name that would not survive a spreadsheet or our reader."""
    bare = name.lstrip("'")
    reserved = meaning(bare) in RESERVED and (channel or bare != name)
    if reserved or bare.startswith(("=", "+", "-", "@")) or bare != bare.strip():
        return "'" + name
    return name


def unescape(cell: str) -> str:
    """The name in a cell. The apostrophe of 's-Hertogenbosch is no escape, and stays."""
    if cell.startswith("'") and escape(cell[1:], channel=True) == cell:
        return cell[1:]
    return cell.rstrip("\0").strip()  # fixed-width exports pad with NULs
