"""A setting that the data suggests."""

from collections.abc import Iterable
from typing import NamedTuple


class Guess(NamedTuple):
    key: str
    value: object
    evidence: str
    sure: bool = True  # one that is not is printed as a comment


def sure_value(guesses: Iterable[Guess], key: str) -> object:
    return next((guess.value for guess in guesses if guess.key == key and guess.sure), None)
