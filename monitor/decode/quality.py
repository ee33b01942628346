"""The marks by which devices and exports say that a value is not valid."""

import re

OPC_DA_GOOD = range(192, 220)
OPC_DA_BAD = range(64)
BAD_WORDS = re.compile(
    r"(?i)\W*(?:bad|invalid|not valid|unreliable|ungültig|schlecht|坏|stale|missing|no ?data"
    r"|comm\w*[ _]?(?:fail|err|los)|0x[89a-f][0-9a-f]{7}$)|\{.*(?:fault|down|stale|disabled|null)"
)


def is_bad_status(code: float) -> bool:
    """OPC UA sets the top bit of a bad status, which may be written with a sign."""
    return 2**31 <= code < 2**32 or -(2**31) <= code < -(2**30)
