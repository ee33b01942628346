"""Writes guesses as YAML, and puts them into a preset's text."""

import re
from collections.abc import Iterable
from math import inf

import yaml

from monitor.starter.profile import Guess

_COMMENT_COLUMN = 36


def scalar(value: object) -> str:
    """As YAML on one line."""
    text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=inf)
    return text.strip()[1:-1]


def comment(text: str) -> str:
    return "# " + "".join(c if c.isprintable() else " " for c in text)


def line(guess: Guess, indent: str = "") -> str:
    text = f"{indent if guess.sure else '#' + indent}{guess.key}: {scalar(guess.value)}"
    return f"{text:<{_COMMENT_COLUMN - 2}}  {comment(guess.evidence)}" if guess.evidence else text


def entry(name: str, guesses: Iterable[Guess], indent: str = "  ") -> list[str]:
    """A channel or a group. It is a comment as a whole if nothing in it is sure."""
    lines = [line(guess, indent + "  ") for guess in guesses]
    unsure = all(text.startswith("#") for text in lines)
    return [f"{'#' * unsure}{indent}{scalar(name)}:", *lines] if lines else []


def with_section(text: str, key: str, lines: list[str]) -> str:
    """Replaces a top-level key and what is indented below it, or adds it before `state_dir`."""
    new = "".join(f"{line}\n" for line in lines)
    old = re.search(rf"^{key}:.*\n(?:#?  .*\n)*", text, re.M)
    if old:
        return text[: old.start()] + new + text[old.end() :]
    before, key, after = text.partition("\nstate_dir:")
    return f"{before}\n{new}{key}{after}" if lines else text


def with_setting(text: str, section: str, guess: Guess) -> str:
    """Sets one key of a top-level section, and keeps the others."""
    old = re.search(rf"^{section}:.*\n((?:#?  .*\n)*)", text, re.M)
    kept = [row for row in (old[1] if old else "").splitlines() if f" {guess.key}:" not in row]
    return with_section(text, section, [f"{section}:", *kept, line(guess, "  ")])
