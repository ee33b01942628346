"""What is known of one channel, across all stations, and the settings that it suggests."""

from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.starter.dataset import Channel, pooled
from monitor.starter.vocabulary import quantity_of, traits_of, unit_in_name
from monitor.worklist.usage import DAY


class Guess(NamedTuple):
    key: str
    value: object
    evidence: str
    sure: bool = True  # one that is not is printed as a comment


@dataclass(eq=False)
class Profile:
    name: str
    series: Channel  # in the end without placeholders, and a counter's as its rate
    unit: str | None
    quantity: str | None
    traits: frozenset[str]
    guesses: dict[str, Guess] = field(default_factory=dict)  # by key

    def guess(self, key: str, value: object, evidence: str, sure: bool = True) -> None:
        """Keeps the first guess for a key, unless this one is surer."""
        if key not in self.guesses or sure > self.guesses[key].sure:
            self.guesses[key] = Guess(key, value, evidence, sure)

    def setting(self, key: str) -> object:
        """The value of a sure guess."""
        return guess.value if (guess := self.guesses.get(key)) and guess.sure else None


def profiles(channels: dict[str, Channel], units: dict[str, set[str]]) -> list[Profile]:
    found = []
    for name, series in channels.items():
        stated, values = units[name], pooled(series)
        unit = unit_in_name(name) if not stated else min(stated) if len(stated) == 1 else None
        switch = values.any() and ((values == 0) | (values == 1)).all()
        quantity = "other" if switch else quantity_of(name, unit)
        found.append(Profile(name, series, unit, quantity, traits_of(name)))
    return found


def exact_duration(seconds: float) -> str:
    units = (("d", DAY), ("h", 3600), ("m", 60), ("s", 1))
    return next(f"{seconds // size:.0f}{unit}" for unit, size in units if not seconds % size)
