"""Matches a finding against fault signatures.

Each channel shows one sign (high, low, fluctuating or steady), with a strength from 0 for
healthy scatter to 1 for the finding's strongest. A pattern's fit is the share of all that
deviation which it explains, times the share of its own signs that are there.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import yaml

from monitor.config.detection import Detection
from monitor.config.worklist import Pattern, Sign, Signature, Signs
from monitor.diagnosis.meanings import MEANINGS, canonical, meaning_of, unit_of
from monitor.records import Deviation, Fault, Finding

FLUCTUATIONS = ("fluctuation", "roughness", "std")  # features that measure a spread, not a level
_SCATTER = 1.5  # a residual up to this is no sign of anything
_CLEAR = 0.5  # the strength from which a sign counts as wholly there
_LEAST_FIT = 0.5
_MOST_FAULTS = 3


class Symptom(NamedTuple):
    sign: Sign
    strength: float
    deviation: Deviation

    @property
    def lost(self) -> bool:
        """Whether it is low by more than half."""
        return self.sign == "low" and self.deviation.observed < self.deviation.expected / 2


def likely_faults(finding: Finding, settings: Detection) -> tuple[Fault, ...]:
    """Up to three, likeliest first. None where nothing fits, or a harmless change fits best."""
    symptoms, known = _symptoms(finding, settings), signatures(settings)
    matches = _matches(finding, symptoms, known)
    if matches and known[matches[0][0]].harmless:
        return ()
    faults: list[Fault] = []
    for name, pattern in matches:
        if not (signature := known[name]).harmless:
            word = "Possibly" if faults else "Likely"
            text = f"{word} {signature.text or name.replace('_', ' ')}"
            evidence = ", ".join(_evidence(pattern, symptoms, finding, settings))
            faults.append(Fault(name, f"{text}: {evidence}" if evidence else text, signature.check))
    return tuple(faults[:_MOST_FAULTS])


def is_harmless(finding: Finding, settings: Detection) -> bool:
    """Whether the finding is best explained by a change for the better."""
    known = signatures(settings)
    matches = _matches(finding, _symptoms(finding, settings), known)
    return bool(matches) and known[matches[0][0]].harmless


def signatures(settings: Detection) -> dict[str, Signature]:
    """The user's first. One with a shipped name replaces only the keys that it gives."""
    shipped = _shipped()
    own = {
        name: shipped.get(name, given).model_copy(
            update={key: getattr(given, key) for key in given.model_fields_set}
        )
        for name, given in settings.worklist.faults.items()
    }
    return {name: own[name] for name in own if name not in shipped} | shipped | own


@cache
def _shipped() -> dict[str, Signature]:
    text = (files("monitor.diagnosis") / "signatures.yaml").read_text(encoding="utf-8")
    return {name: Signature(**keys) for name, keys in yaml.safe_load(text).items()}


def _symptoms(finding: Finding, settings: Detection) -> dict[str, Symptom]:
    """By meaning. A finding without evidence, such as a broken limit, has its causes."""
    deviations = finding.evidence or [
        Deviation(name, feature, seen, wanted, math.copysign(2 * _SCATTER, seen - wanted))
        for name, seen, wanted, feature, _ in finding.causes
        if seen is not None and wanted is not None
    ]
    usable = [d for d in deviations if math.isfinite(d.residual + d.observed + d.expected)]
    usable.sort(key=lambda deviation: -abs(deviation.residual))
    excess = [math.log(max(abs(d.residual) / _SCATTER, 1)) for d in usable]
    symptoms: dict[str, Symptom] = {}
    for deviation, size in zip(usable, excess, strict=True):
        symptom = Symptom(_sign(deviation), size / (excess[0] or 1), deviation)
        symptoms.setdefault(meaning_of(deviation.channel, settings), symptom)
    return symptoms


def _sign(deviation: Deviation) -> Sign:
    if deviation.feature in FLUCTUATIONS:
        return "fluctuating" if deviation.residual > 0 else "steady"
    return "high" if deviation.residual > 0 else "low"


def _matches(
    finding: Finding, symptoms: Mapping[str, Symptom], known: Mapping[str, Signature]
) -> list[tuple[str, Pattern]]:
    """The signatures that fit, best first, each with its best pattern."""
    fits = [
        (_fit(pattern, symptoms), name, pattern)
        for name, signature in known.items()
        for pattern in signature.patterns
        if not pattern.needs or any(canonical(need) in symptoms for need in pattern.needs)
        if finding.rule in pattern.rules and pattern.running in (None, finding.running is not False)
    ]
    best: dict[str, Pattern] = {}
    for fit, name, pattern in sorted(fits, key=lambda match: -round(match[0], 6)):
        if fit >= _LEAST_FIT:
            best.setdefault(name, pattern)
    return list(best.items())


def _fit(pattern: Pattern, symptoms: Mapping[str, Symptom]) -> float:
    if not pattern.shows:
        return 1.0
    shown = _present(pattern.shows, symptoms)
    if canonical(next(iter(pattern.shows))) not in shown:
        return 0.0
    explained = shown | _present(pattern.may_show, symptoms)
    measured = [meaning for meaning in pattern.shows if canonical(meaning) in symptoms]
    seen = sum(min(symptom.strength / _CLEAR, 1) for symptom in shown.values()) / len(measured)
    return seen * _weight(explained) / _weight(symptoms)


def _present(signs: Signs, symptoms: Mapping[str, Symptom]) -> dict[str, Symptom]:
    return {
        meaning: symptom
        for name, wanted in signs.items()
        if (symptom := symptoms.get(meaning := canonical(name)))
        and symptom.strength
        and (symptom.sign in wanted or ("lost" in wanted and symptom.lost))
    }


def _weight(symptoms: Mapping[str, Symptom]) -> float:
    return sum(symptom.strength**2 for symptom in symptoms.values())


def _evidence(
    pattern: Pattern, symptoms: Mapping[str, Symptom], finding: Finding, settings: Detection
) -> Iterator[str]:
    """The pattern's signs that are there, in words, and what they do to a substation's cooling."""
    shown = _present(pattern.shows, symptoms)
    stated = {cause.channel: cause.unit for cause in finding.causes}
    for meaning, (sign, _, deviation) in shown.items():
        label = MEANINGS[meaning].label if meaning in MEANINGS else deviation.channel
        unit = unit_of(deviation.channel, settings, stated.get(deviation.channel))
        gap = abs(deviation.observed - deviation.expected)
        if sign in ("fluctuating", "steady"):
            yield f"{label} {sign}"
        elif unit in ("°C", "K", "°F"):
            yield f"{label} {gap:.1f} {'°F' if unit == '°F' else 'K'} {sign}"
        elif gap <= abs(deviation.expected):
            yield f"{label} {gap / abs(deviation.expected or 1):.0%} {sign}"
        else:
            yield f"{label} {gap:.3g}{f' {unit}' if unit else ''} {sign}"
    supply, back = symptoms.get("primary_supply_temp"), shown.get("primary_return_temp")
    if supply and back and back.sign == "high":
        levels = [d for d in finding.evidence if d.feature not in FLUCTUATIONS]
        for level in [d for d in levels if d.channel == supply.deviation.channel][:1]:
            was, now = (
                level.observed - t for t in (back.deviation.expected, back.deviation.observed)
            )
            unit = "°F" if unit_of(level.channel, settings) == "°F" else "K"
            yield f"cooling down from {was:.0f} to {now:.0f} {unit}"
