"""What is known of one channel, across all stations."""

from dataclasses import dataclass, field

from monitor.starter.dataset import Channel, Dataset
from monitor.starter.guess import Guess, sure_value
from monitor.starter.vocabulary import quantity_of, traits_of, unit_in_name


@dataclass(eq=False)
class Profile:
    name: str
    series: Channel  # in the end without placeholders, and a counter's as its rate
    unit: str | None
    quantity: str | None
    traits: frozenset[str]
    guesses: list[Guess] = field(default_factory=list)

    def guess(self, key: str, value: object, evidence: str, sure: bool = True) -> None:
        """Keeps the first guess for a key, unless this one is surer."""
        if self.setting(key) is None and (sure or not self.suspected(key)):
            self.guesses = [guess for guess in self.guesses if guess.key != key]
            self.guesses.append(Guess(key, value, evidence, sure))

    def suspected(self, key: str) -> bool:
        """Whether there is any guess for the key, sure or not."""
        return any(guess.key == key for guess in self.guesses)

    def setting(self, key: str) -> object:
        return sure_value(self.guesses, key)


def profiles(data: Dataset) -> list[Profile]:
    found = []
    for name, series in data.channels.items():
        stated = data.units.get(name, set())
        unit = unit_in_name(name) if not stated else min(stated) if len(stated) == 1 else None
        found.append(Profile(name, series, unit, quantity_of(name, unit), traits_of(name)))
    return found
