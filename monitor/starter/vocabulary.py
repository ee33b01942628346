"""What a channel's name and unit say about it, in the words of several languages."""

import re

from monitor.decode.units import split_header

# In the order in which they are tried, so that `flow_temp` is a temperature.
_QUANTITIES = {
    "other": (r"(?!)", r"status|signal|command|\bcmd\b|damper|position|alarm|enabl|factor|switch"),
    "volume×temp": (r"m[3³] ?[x×*·]? ?°?[CK]", r"^e [89]\b"),
    "temperature": (r"°.|[CFK]|(?i:deg.*|cel.*)", r"temp|teplot|l[äa]mp[öo]tila|темп|温度|\bt\b"),
    "energy": (
        r"(?i:[kmg]?wh|[kmg]j|[kmg]?cal|k?btu)",
        r"energ|[kmg]wh|arbeit|w[äa]rmemenge|热量|电量",
    ),
    "power": (r"(?i:[kmg]?w|hp)", r"power|leistung|effe[kc]t|vermogen|puissance|\bmoc\b|мощн|功率"),
    "flow": (
        r"(?i:(?:m[3³]|l|t)/\w+|[gl]p[mhs]|cfm)",
        r"flow|durchflu|volumenstrom|d[ée]bi[e]?t|fl[öø]de|przep[łl]yw|расход|流量",
    ),
    "volume": (r"m[3³]|[lL]|gal", r"vol[uy]m|объ[её]м"),
    "pressure": (
        r"(?i:m?bar.?|[hkm]?pa|psi.?)",
        r"press|dru[c]?k|tryc?k|ci[śs]nien|давл|压力|\bdp\b",
    ),
    "vibration": (r"mm/s|in/s", r"vib|accel|schwing|振动"),
    "current": (r"m?A|(?i:amps?)", r"current|\bamp(?:s|ere)?\b|strom\b|电流"),
    "speed": (r"(?i:rpm)|1?/min", r"speed|rpm|drehzahl|转速"),
    "humidity": (r"(?i:% ?rh)", r"humid|feucht|\brh\b|湿度"),
    "level": (r"(?!)", r"level|f[üu]llstand|niveau|液位"),
}
_TRAITS = {
    "outdoor": r"\bout(?:door|side)|\bamb|au(?:ss|ß)en|\b[uo]te|\bude"
    r"|\bext(?:erior|ernal|[ée]rieure?)?\b|buiten|\boat\b|weather|zewn|venk|ulko|наруж|室外",
    "supply": r"\bsup|vorlauf|\bvl\b|\bflow\b|forward|\bfeed|\bf?frem|\bfram"
    r"|\btur\b|aanvoer|zasil|подач|供",
    "return": r"\bret|r(?:ü|ue?)cklauf|\brl\b|powr|обрат|回",
    "primary": r"\bpri|\bdh\b|一次|一网",
    "secondary": r"\bse[ck]|\brad|二次|二网",
    "hot water": r"\b[dt]hw\b|\btap\b|\btww\b|warmwasser|\bcwu\b|гвс",
    "bearing": r"bearing|\bbrg\b|lager|轴承",
    "motor": r"motor|winding|stator|wicklung|电机",
    "electric": r"pump|\bel\b|ele[ck]tr|strom",
    "cold": r"cool|chill|k[äa]lte|k[øy]l[ae]",
    "not water": r"\bair\b|luft|exhaust|flue|stack|gas\b|\boil\b|room|raum|zone|indoor|duct|\bfan",
    "suction": r"suct|inlet|saug|intake",
    "difference": r"\bdiff|delta|\bdt\b|spread|spreiz|cooling",
    "weather": r"\bwind\b|irradia|radiation|\brain|precip|weather",
    "set-point": r"\bset\b|set ?p(?:oin)?t|\bsp\b|\bref(?:erence)?\b|soll|target"
    r"|b[öo]rv|zadan|устав|设定",
    "total": r"total|\bsum\b|\bcum|\bacc(?:um\w*)?\b|count|z[äa]hler"
    r"|\bhours\b|runtime|\bstarts\b|累计",
    "battery": r"(?:^|\. )(?:v ?)?bat(?:t|tery|terie)?"
    r"(?: (?:level|v|mv|volt\w*|percent\w*|pct|low|ok))?$",
    "diagnostic": r"rssi|\bsnr\b|\blqi\b|link ?quality|signal (?:strength|level|quality)|\bwi ?fi\b"
    r"|uptime|free ?heap|firmware|\bfw\b|version|\bseq(?:uence)?\b|\bf ?(?:cnt|port)\b|\bvcc\b"
    r"|\blat(?:itude)?$|\blon(?:gitude)?$|\bid$|serial|metadata|time ?stamp|last seen",
    "label": r"^(?:is )?(?:label|anomaly|changepoint)$",
}
_SUFFIXES = {"degc": "°C", "degf": "°F", "kw": "kW", "mw": "MW", "w": "W", "kwh": "kWh"}
_SUFFIXES |= {"mwh": "MWh", "wh": "Wh", "gj": "GJ", "bar": "bar", "kpa": "kPa", "psi": "psi"}
_SUFFIXES |= {"m 3 h": "m³/h", "m 3": "m³", "lph": "l/h", "lpm": "l/min", "l h": "l/h"}
_SUFFIXES |= {"l s": "l/s", "rpm": "rpm", "hz": "Hz", "mm s": "mm/s", "pct": "%"}


def _spaced(name: str) -> str:
    """`HX1.TSupply_prim` as `hx 1. t supply prim`."""
    apart = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])"
    text = re.sub(r"[^\w.]+|_", " ", re.sub(apart, " ", name)).replace(".", ". ").lower()
    return re.sub(r"\bt(?=sup|ret|amb|out|ext|vl|rl|ref|set)", "t ", " ".join(text.split()))


def unit_in_name(name: str) -> str | None:
    """From an ending such as `_kwh` or `(bar)`."""
    text = _spaced(name)
    if (short := re.search(r"temp.* ([cf])$", text)) is not None:
        return f"°{short[1].upper()}"
    if re.search(r" m 3 ?x? ?c$", text):
        return "m³·°C"
    endings = (unit for suffix, unit in _SUFFIXES.items() if text.endswith(f" {suffix}"))
    return split_header(name)[1] or next(endings, None)


def quantity_of(name: str, unit: str | None) -> str | None:
    """By the unit, else by the name; `other` where the unit contradicts the name."""
    text = _spaced(name)
    by_unit = (q for q, (units, _) in _QUANTITIES.items() if unit and re.fullmatch(units, unit))
    by_name = next((q for q, (_, words) in _QUANTITIES.items() if re.search(words, text)), None)
    in_percent = unit == "%" and by_name not in ("speed", "humidity", "level")
    contradicted = in_percent or (unit and by_name in ("temperature", None))
    return next(by_unit, "other" if contradicted else by_name)


def traits_of(name: str) -> frozenset[str]:
    """`unexplained` marks a name with a word that is not understood, and may change its sense."""
    text = _spaced(split_header(name)[0])
    known = "|".join([*_TRAITS.values(), *(words for _, words in _QUANTITIES.values())])
    unexplained = any(not re.search(known, word) for word in re.findall(r"[^\W\d]{4,}", text))
    traits = (trait for trait, words in _TRAITS.items() if re.search(words, text))
    return frozenset([*traits, "unexplained"] if unexplained else traits)
