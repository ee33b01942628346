"""Finds the channels that should raise no anomaly: diagnostics, set-points and context."""

from itertools import pairwise

import numpy as np

from monitor.starter.dataset import correlation, pooled, side_by_side, together
from monitor.starter.profile import Profile

MAX_COMPARED = 30  # channels that a possible set-point is compared with


def guess_unmeasured(profiles: list[Profile]) -> None:
    """Diagnostics, labels and set-points, which measure nothing of the plant."""
    for profile in profiles:
        if profile.traits & {"battery", "diagnostic"}:
            profile.guess("role", "record", "by its name, about the device and not the plant")
        elif "label" in profile.traits:
            profile.guess("role", "record", "by its name, a label; see replay --label")
        elif "set-point" in profile.traits:
            profile.guess("role", "context", "by its name, a set-point")
        elif not profile.setting("counter"):
            _guess_set_point(profile, profiles)


def guess_context(profiles: list[Profile]) -> None:
    """The weather, and whatever else the stations share. Call once meanings are guessed."""
    stations = {station for profile in profiles for station in profile.series}
    for profile in profiles:
        outdoor_air = "outdoor" in profile.traits and profile.quantity in ("humidity", "pressure")
        if profile.setting("means") == "outdoor_temp" or outdoor_air or "weather" in profile.traits:
            profile.guess("role", "context", "the weather explains the others, and is no fault")
            alone = len(profile.series) == 1 < len(stations) and not set(profile.name) & set("*?[")
            if alone and profile.setting("role") == "context":
                profile.guess("from", min(profile.series), "the only station that has it")
        elif not profile.setting("counter"):
            _guess_shared(profile)


def _guess_set_point(profile: Profile, profiles: list[Profile]) -> None:
    """A set-point stands still between changes, and a livelier channel keeps close to it."""
    still = _standing_share(profile)
    if still < 0.5 or len(np.unique(pooled(profile.series))) < 3:
        return
    for other in profiles[:MAX_COMPARED]:
        if (
            len({profile.quantity, other.quantity} - {None}) > 1
            or _standing_share(other) > still / 2
        ):
            continue
        target, actual = side_by_side(profile.series, other.series)
        close = (np.abs(actual - target) < 0.1 * np.abs(target)) & (target != 0)
        if close.sum() > 0.3 * len(close) and correlation(target[close], actual[close]) > 0.7:
            evidence = f"a set-point: still {still:.0%} of the time, and {other.name} follows it"
            # A coarse sensor beside a fine one also stands still, but it strays by a quarter
            # of its steps, where a controller keeps closer.
            steps = np.abs(np.diff(target))
            sure = (
                still > 0.8
                and close.mean() > 0.5
                and np.median(steps[steps > 0]) > 6 * np.median(np.abs(actual - target)[close])
            )
            profile.guess("role", "context", evidence, bool(sure))
            return


def _standing_share(profile: Profile) -> float:
    changes = np.concatenate([[1.0], *(np.diff(s.values) for s in profile.series.values())])
    return float(np.mean(changes == 0))


def _guess_shared(profile: Profile) -> None:
    """Stations that report the very same values have them from one sensor."""
    pairs = [together(a, b) for a, b in pairwise(list(profile.series.values())[:20])]
    pairs = [(a, b) for a, b in pairs if correlation(a, b)]
    if not pairs or _standing_share(profile) > 0.8:
        return
    equal = float(np.median([np.mean(a[a != 0] == b[a != 0]) for a, b in pairs]))
    alike = float(np.median([correlation(a, b) for a, b in pairs]))
    if equal > 0.9:
        profile.guess(
            "role", "context", f"the stations report the same value {equal:.0%} of the time"
        )
    elif alike > 0.95 and "means" not in profile.guesses:
        evidence = f"shared? It moves alike at all stations (r = {alike:.2f})"
        profile.guess("role", "context", evidence, sure=False)
