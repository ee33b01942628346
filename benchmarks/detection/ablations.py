"""What switches each part of the detection method off."""

from contextlib import AbstractContextManager
from dataclasses import replace
from math import inf
from typing import Any
from unittest.mock import patch

from monitor.model import method


def _without(*features: str) -> dict[str, Any]:
    return {"margins": dict(method.METHOD.margins) | dict.fromkeys(features, inf)}


ABLATIONS: dict[str, dict[str, Any]] = {
    "detector": _without("value", "mean", "long_mean", "roughness"),
    "neighbours": {"neighbours": False, "density": False},
    "density": {"density": False},
    "sudden-change": _without("jump", "change"),
    "fluctuation": _without("roughness"),
    "rest": {"resting": 1.0},
    "clock": {"clock_weight": 1e-3, "seasonal_weight": 1e-3},
    "last-year": {"season": 0.0},
    "peers": {"allowance": 0.0, "least_bar": 1.0},
    "page-hinkley": {"page_hinkley": False},
}


def switched_off(part: str | None) -> AbstractContextManager[object]:
    """Puts other constants in force in this process."""
    return patch.object(method, "METHOD", replace(method.METHOD, **ABLATIONS.get(part or "", {})))
