"""Matches a finding against fault signatures.

Each channel shows one sign: high, low, fluctuating or steady. A pattern fits as far as it explains
the deviations that stand out from healthy scatter, and as far as its own signs are there. A sign
is there if it is of a size with the strongest, even where its sensor is too noisy to prove it.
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
_DEGREES = ("°C", "K", "°F")
_SCATTER = 1.5  # standard deviations that are no sign of anything
_LEADING = 4.0  # standard deviations that the leading cause counts for at least
_FULL_SCALE = 30.0  # K. At a usual cooling, a kelvin goes with about 3% of flow or power
_FAINT, _CLEAR = 0.1, 0.4  # shares of the strongest sign's size, between which another appears
_SUDDEN = 2.5  # times what it takes to alert; a gradual fault is found before it gets so far
_LEAST_FIT = 0.5
_MOST_FAULTS = 3


class Symptom(NamedTuple):
    sign: Sign
    weight: float  # how far it stands out from healthy scatter
    size: float  # in K, or as a share of the expected value on a like scale
    deviation: Deviation

    def is_any(self, signs: tuple[Sign, ...]) -> bool:
        lost = self.deviation.observed < self.deviation.expected / 4
        degree = "lost" if lost else "reduced"
        return self.sign in signs or (self.sign == "low" and degree in signs)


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
    """By meaning, the strongest first. Without evidence, as of a limit, its causes serve."""
    causes = [
        Deviation(name, feature, seen, wanted, math.copysign(_LEADING, seen - wanted))
        for name, seen, wanted, feature, _ in finding.causes
        if seen is not None and wanted is not None
    ]
    leading = [(cause.channel, _sign(cause)) for cause in causes[:1]]

    def strength_of(deviation: Deviation) -> float:
        """The model may have seen its leading cause more sharply, against the other channels."""
        size = abs(deviation.residual)
        agrees = (deviation.channel, _sign(deviation)) in leading and size > _SCATTER / 3
        return max(size, _LEADING) if agrees else size

    usable = [d for d in finding.evidence or causes if all(map(math.isfinite, d[2:]))]
    symptoms: dict[str, Symptom] = {}
    for deviation in sorted(usable, key=strength_of, reverse=True):
        strength = strength_of(deviation)
        swings = deviation.feature in FLUCTUATIONS
        if swings and strength < 2 * _SCATTER:  # any change of level brings some fluctuation
            continue
        size = abs(deviation.observed - deviation.expected)
        if swings or unit_of(deviation.channel, settings) not in _DEGREES:
            size = _FULL_SCALE * size / max(abs(deviation.expected), size, 1e-300)
        weight = math.log(max(strength / _SCATTER, 1)) ** 2
        symptom = Symptom(_sign(deviation), weight, size, deviation)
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
        (round(_fit(pattern, symptoms), 6), pattern.sudden, name, pattern)
        for name, signature in known.items()
        for pattern in signature.patterns
        if _applies(pattern, finding, symptoms) and _covers_a_cause(pattern, finding, symptoms)
    ]
    best: dict[str, Pattern] = {}
    for fit, _, name, pattern in sorted(fits, key=lambda match: match[:2], reverse=True):
        if fit >= _LEAST_FIT:
            best.setdefault(name, pattern)
    return list(best.items())


def _applies(pattern: Pattern, finding: Finding, symptoms: Mapping[str, Symptom]) -> bool:
    return (
        finding.rule in pattern.rules
        and pattern.running in (None, finding.running is not False)
        and (finding.size >= _SUDDEN or not pattern.sudden)
        and (not pattern.needs or any(canonical(need) in symptoms for need in pattern.needs))
    )


def _covers_a_cause(pattern: Pattern, finding: Finding, symptoms: Mapping[str, Symptom]) -> bool:
    """A fault must be about a channel that the alert itself names."""
    explained = _shown(pattern.may_show, symptoms) | _shown(pattern.shows, symptoms)
    channels = {symptoms[meaning].deviation.channel for meaning in explained}
    return not (pattern.shows and finding.causes) or any(
        c.channel in channels for c in finding.causes
    )


def _fit(pattern: Pattern, symptoms: Mapping[str, Symptom]) -> float:
    if not pattern.shows:
        return 1.0
    shown, whole = _shown(pattern.shows, symptoms), sum(s.weight for s in symptoms.values())
    required = (next(iter(pattern.shows)), *pattern.requires)
    if not all(shown.get(canonical(meaning)) for meaning in required):
        return 0.0
    if not any(symptoms[meaning].weight for meaning in shown):
        return 0.0
    explained = _shown(pattern.may_show, symptoms) | shown
    measured = sum(canonical(meaning) in symptoms for meaning in pattern.shows)
    # Of two patterns whose signs are all there, the one with more signs has more going for it.
    there = sum(shown.values()) / math.pow(measured, 0.75)
    return there * sum(symptoms[meaning].weight for meaning in explained) / whole


def _shown(signs: Signs, symptoms: Mapping[str, Symptom]) -> dict[str, float]:
    """The meanings that show their sign, and how clearly, from 0 to 1."""
    strongest = next((symptom.size for symptom in symptoms.values()), 0) or 1
    clearness = {
        meaning: (symptom.size / strongest - _FAINT) / (_CLEAR - _FAINT)
        for name, wanted in signs.items()
        if (symptom := symptoms.get(meaning := canonical(name))) and symptom.is_any(wanted)
    }
    return {meaning: min(max(clear, 0), 1) for meaning, clear in clearness.items()}


def _evidence(
    pattern: Pattern, symptoms: Mapping[str, Symptom], finding: Finding, settings: Detection
) -> Iterator[str]:
    """The pattern's signs that are there, in words, and what they do to a substation's cooling."""
    shown = {m: symptoms[m] for m, clear in _shown(pattern.shows, symptoms).items() if clear}
    stated = {cause.channel: cause.unit for cause in finding.causes}
    for meaning, (sign, _, _, deviation) in shown.items():
        label = MEANINGS[meaning].label if meaning in MEANINGS else deviation.channel
        unit = unit_of(deviation.channel, settings, stated.get(deviation.channel))
        gap = abs(deviation.observed - deviation.expected)
        if sign in ("fluctuating", "steady"):
            yield f"{label} {sign}"
        elif unit in _DEGREES:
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
            if was - now >= 1:
                yield f"cooling down from {was:.0f} to {now:.0f} {unit}"
