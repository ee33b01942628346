"""Column names that have a meaning, and names that a spreadsheet would take for formulas."""

import re

from monitor.config.values import normal_name

_COMPOUND = re.compile(
    r"(tag|item|sensor|device|var|host|point|meter|zähler|måler|mätar|测点)(?=id|name|path|n[ru]|名称|值)"
)


def fold(name: str) -> str:
    """A header without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def words(name: str) -> frozenset[str]:
    """A header's words, folded: `VarName`, `var_name` and `varname` have `var` and `name`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    spaced = _COMPOUND.sub(r"\1 ", spaced.casefold())
    return frozenset(re.findall(r"[^\W_]+", spaced))


def word_set(text: str) -> frozenset[str]:
    return frozenset(map(fold, text.split()))


TIME = word_set(
    "time ts timestamp datetime date epoch unixtime zeit zeitstempel datum tid tidspunkt tijd aika "
    "czas vreme heure horodatage horodate fecha hora время дата 时间 日期 時間 日時"
)
STATION = word_set(
    "station station_id station_name substation stasjon stacja stanica estación stazione "
    "станция 站点 站名 换热站"
)
# What a utility bills: a place of delivery, or else a customer. Both outlast their meters.
_ID = "s?(?:id|no|nr|number|nummer)"
INSTALLATION = re.compile(
    f"(?:installation|premise|meteringpoint|anlagen|anlæg|anläggning){_ID}|cups"
)
CUSTOMER = re.compile(
    f"(?:customer|kunden?|kund)(?:{_ID})?|(?:consumer|client|account|klant){_ID}|户号"
)
METER = word_set("meter serial zähler måler mätar")
CHANNEL = word_set("channel tag tag_name sensor metric variable kanal canal канал 通道 测点")
VALUE = word_set(
    "value val reading messwert wert verdi värde værdi waarde valeur valor valore значение 值 数值"
)
# Words in the header of a column that names what is measured, what measures it, or where.
QUANTITY = (CHANNEL - {"sensor"}) | word_set(
    "var entity series field measurement measure metric parameter register point "
    "datapoint item topic statistic obis quantity signal datenpunkt messgröße"
)
DEVICE = METER | word_set(
    "host dev device eui site location node asset sensor gerät building standort"
)
PLACE = word_set("room plant pump machine equipment inverter turbine raum anlage")
NAME = word_set("name id path key label type reading source 名称")
RESERVED = TIME | STATION | CHANNEL


def meaning(cell: str) -> str:
    """The word that a header stands for: `Time (UTC)` is `time`. An escaped one has none."""
    cell = cell.strip()
    return "" if cell.startswith("'") else fold(re.sub(r"[(\[（].*|(?i:[ _]utc)$", "", cell))


def names_customers(cell: str) -> bool:
    return any(kind.fullmatch(meaning(cell)) for kind in (INSTALLATION, CUSTOMER))


def whole_id(cell: str) -> str:
    """A spreadsheet or a data frame may have saved the id 772 as 772.0."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", cell)


def escape(name: str, channel: bool = False) -> str:
    """Puts an apostrophe before a name that would not survive a spreadsheet or our reader."""
    bare = name.lstrip("'")
    reserved = meaning(bare) in RESERVED and (channel or bare != name)
    if reserved or bare.startswith(("=", "+", "-", "@")) or bare != bare.strip():
        return "'" + name
    return name


def unescape(cell: str) -> str:
    """The name in a cell. The apostrophe of 's-Hertogenbosch is no escape, and stays."""
    cell = normal_name(cell)
    if formula := re.fullmatch(r'="(.*)"', cell):  # keeps a spreadsheet from rounding an id
        return formula[1]
    if cell.startswith("'") and escape(cell[1:], channel=True) == cell:
        return cell[1:]
    return cell.rstrip("\0").strip()  # fixed-width exports pad with NULs
