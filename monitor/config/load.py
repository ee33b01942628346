"""Reads a YAML file into a `Config`. Every error names the key and the fix."""

import difflib
import os
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.config.quoting import NeedsQuotes, StrictLoader, parts_of_secrets
from monitor.config.root import Config
from monitor.records import UserError

_Fill = Callable[[str, str], str]  # from a value and its place, the value with its variables

_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}")
_NULLS = {"", "~", "null", "Null", "NULL"}
_MAX_BYTES = 4 << 20
_MAX_DEPTH = 20
_MAX_VALUES = 500_000  # with aliases expanded
_MAX_PROBLEMS = 20
_REMOVED = dict.fromkeys(("modes", "scaler", "max_dimensions", "weighted"), "Delete it.") | {
    "relations": "Delete it, and for `false` write `features: [change, value, shift]`."
}
_FIXES = {
    "model_type": "expected `key: value` pairs here; check the indentation",
    "dict_type": "expected `key: value` pairs here; check the indentation",
    "tuple_type": "expected a list here; start each item with `- `",
    "string_type": "expected text here; put it in quotes",
    "bool_parsing": "write true or false",
    "float_parsing": "write a plain number such as 2.5, with a decimal point and no unit",
    "int_parsing": "write a whole number",
    "zoneinfo_str": "write a time zone name such as UTC or Europe/Oslo",
    "missing": "this key is required; add it",
}


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    config = parse_config(_read(path), str(path))
    if any(source.folder.resolve() == path.resolve().parent for source in config.folders):
        raise UserError(f"{path}: inputs: every file in a folder is taken, so keep the config out")
    if config.station_table:  # it is kept beside the config, wherever the command is run from
        return config.model_copy(update={"station_table": path.parent / config.station_table})
    return config


def load_key(path: Path | None, *keys: str) -> str | None:
    """One value as text, for a command that must work without the other keys' variables."""
    value = _parse(_read(path), str(path), lambda text, _: text)[0] if path else None
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return None if value is None else _with_variables(str(value), f"{path}: {'.'.join(keys)}")


def parse_config(text: str | bytes, source: str = "config") -> Config:
    data, root = _parse(text, source, _with_variables)
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        hidden = dict(parts_of_secrets(root))
        details = error.errors()[:_MAX_PROBLEMS]
        problems = dict.fromkeys(_explain(detail, hidden) for detail in details)
        raise UserError("\n".join(f"{source}: {problem}" for problem in problems)) from None


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UserError(
            f"{path}: {error.strerror}. `stationwatch init heating` prints a starting config."
        ) from None
    if len(text) > _MAX_BYTES:
        raise UserError(f"{path}: over {_MAX_BYTES >> 20} MB, which is too large for a config")
    return text


def _parse(text: str | bytes, source: str, fill: _Fill) -> tuple[Any, yaml.Node | None]:
    """The document as plain values, and as YAML's nodes."""
    try:
        root = yaml.compose(text, Loader=StrictLoader)
        if root and _size(root, {}) > _MAX_VALUES:
            raise UserError(f"{source}: its aliases expand to over {_MAX_VALUES:,} values")
        return _plain(root, source, fill, 0), root
    except RecursionError:
        raise UserError(f"{source}: nested too deeply") from None
    except NeedsQuotes as error:
        raise UserError(f"{source}, {error}") from None
    except yaml.MarkedYAMLError as error:
        # Only the position is shown: the line may hold a password, and PyYAML quotes from it.
        line, column = (at.line + 1, at.column + 1) if (at := error.problem_mark) else (1, 1)
        raise UserError(
            f"{source}, line {line}: not valid YAML at column {column}. Indent with spaces, not"
            " tabs, and quote values that hold any of : # { } [ ] , or start with * ! & % @ | >"
        ) from None
    except yaml.YAMLError:
        raise UserError(
            f"{source}: is not UTF-8 text, or holds control characters. Save it as UTF-8."
        ) from None


def _size(node: yaml.Node, sizes: dict[int, int]) -> int:
    """How many values a node stands for, without expanding its aliases. Long text counts more."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // 100
    if id(node) not in sizes:
        children = node.value if isinstance(node, yaml.SequenceNode) else chain(*node.value)
        sizes[id(node)] = 1 + sum(_size(child, sizes) for child in children)
    return sizes[id(node)]


def _plain(node: yaml.Node | None, source: str, fill: _Fill, depth: int) -> Any:
    """Scalars stay text until their key's type is known, so `007` and `no` can be names."""
    if node is None:
        return None
    where = f"{source}, line {node.start_mark.line + 1}"
    if depth > _MAX_DEPTH:
        raise UserError(f"{where}: nested too deeply")
    if isinstance(node, yaml.ScalarNode):
        if node.style is None and node.value in _NULLS:
            return None
        return fill(node.value, where)
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, source, fill, depth + 1) for item in node.value]
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, value in node.value:
        content = _plain(value, source, fill, depth + 1)
        where = f"{source}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise UserError(f"{where}: a value that starts with {{ needs quotes")
        if key.value == "<<" and isinstance(content, dict):
            merged |= content
        elif key.value in own:
            raise UserError(f"{where}: `{key.value}` is given twice; keep one")
        else:
            own[key.value] = content
    return merged | own


def _with_variables(text: str, where: str) -> str:
    def value_of(match: re.Match[str]) -> str:
        name, default = match.groups()
        # An empty variable is mostly a secret that failed to arrive, so it takes a default too.
        if (value := os.environ.get(name, "")).strip():
            return value
        if default is None:
            raise UserError(
                f"{where}: the environment variable {name} is"
                f" {'empty' if name in os.environ else 'not set'}."
                f" Set it, or give a default: ${{{name}:-value}}"
            )
        return default

    return _VARIABLE.sub(value_of, text)


def _explain(detail: ErrorDetails, hidden: dict[str, str]) -> str:
    """`hidden` has the keys that may be part of a secret, and what to say in their place."""
    location = detail["loc"]
    for depth, part in enumerate(location):
        if part in hidden and part not in _keys_at(location[:depth]):
            return hidden[str(part)]
    path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
    if detail["type"] == "extra_forbidden":
        key = str(location[-1])
        if ":" in key:
            return f"{path}: put a plain space after the colon"
        if key.isdecimal() and detail["input"] is None:
            return f"{path}: unknown key. If this is part of a number, write a decimal point."
        if key in _REMOVED and location[-2:-1] == ("model",):
            return f"{path}: this key is gone. {_REMOVED[key]}"
        known = _keys_at(location[:-1])
        close = difflib.get_close_matches(str(location[-1]).lower(), known, n=1)
        fix = f"Did you mean `{close[0]}`?" if close else f"The keys here are {', '.join(known)}."
        return f"{path}: unknown key. {fix}"
    if detail["type"] == "model_type" and location:
        keys = ", ".join(_keys_at(location)[:6])
        return f"{path}: expected `key: value` pairs here, such as {keys}; check the spaces"
    message = _FIXES.get(detail["type"], detail["msg"].removeprefix("Value error, "))
    return f"{path}: {message}" if path else message


def _keys_at(location: tuple[int | str, ...]) -> list[str]:
    def fields_of(sections: list[type[BaseModel]]) -> dict[str, Any]:
        fields = (field for section in sections for field in section.model_fields.items())
        return {field.alias or name: field.annotation for name, field in fields}

    fields = fields_of([Config])
    for part in location:
        fields = fields_of(list(sections_in(fields.get(str(part))))) or fields
    return list(fields)


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The sections that a field's type mentions, through lists, mappings and unions."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)
