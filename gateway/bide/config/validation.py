"""Checks parsed TOML against typed tables, with errors that name the key."""

import re
import tomllib
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import inspect

from bide.errors import UsageError, suggest

_T = TypeVar("_T")
_TOML_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "a table",
    "array": "a list",
}
# What to do about a character, by its Unicode category.
_LOOK_ALIKES = {
    "Zs": "replace it with an ordinary space",
    "Cf": "it is invisible, so delete it or type the line again",
    **dict.fromkeys(("Pi", "Pf"), "replace it with a straight quote"),
    **dict.fromkeys(("Pd", "Sm"), "replace it with the plain sign on your keyboard"),
}


def load_toml(path: Path, kind: type[_T], check: Callable[[_T], object] = id) -> _T:
    """Read a file as `kind` and pass it to `check`. Any UsageError gains the file's name."""
    try:
        loaded = convert(_parse(path.read_text(encoding="utf-8-sig")), kind)
        check(loaded)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path}: TOML must be saved as UTF-8") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return loaded


def _parse(text: str) -> dict[str, object]:
    """Text pasted from a web page may hold characters that only look like those of TOML."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem = str(error)
    if place := re.search(r"\(at line (\d+), column (\d+)\)$", problem):
        line, column = map(int, place.groups())
        written = text.split("\n")[line - 1]
        found = written[column - 1 : column]
        if re.match(r"Cannot declare .* twice", problem) and "]" in written:
            table = written[: written.index("]") + 1].strip()
            problem = f"line {line}: the file already has {table}; move these keys into that table"
        elif not found.isascii():
            name = unicodedata.name(found, "character").lower()
            fix = _LOOK_ALIKES.get(unicodedata.category(found), "it can stand only inside quotes")
            problem = f"line {line}, column {column}: found a {name} (U+{ord(found):04X}); {fix}"
    raise UsageError(problem)


def convert(document: object, kind: type[_T], place: str = "") -> _T:
    _check(document, inspect.type_info(kind), place)
    return msgspec.convert(document, kind)


def _check(value: object, kind: inspect.Type, place: str) -> None:
    """Check the innermost values first, because msgspec's errors do not name a dict's keys."""
    if isinstance(kind, inspect.UnionType):
        nested = [each for each in kind.types if isinstance(each, inspect.StructType)]
        if nested and isinstance(value, dict):
            _check(value, nested[0], place)
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            _check(item, kind.value_type, _join(place, key))
    elif isinstance(kind, inspect.CollectionType):
        if not isinstance(value, list | tuple):
            name = "object" if isinstance(value, dict) else type(value).__name__
            raise UsageError(f"{place}: expected a list, got {_TOML_WORDS.get(name, name)}")
        for number, item in enumerate(value, 1):
            _check(item, kind.item_type, f"{place}[{number}]")
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        _check_table(value, kind, place)
    elif isinstance(kind, inspect.StructType) and place and not isinstance(value, kind.cls):
        raise UsageError(
            f"{place}: expected a table, such as {{ {kind.fields[0].encode_name} = … }}"
        )
    elif isinstance(kind, inspect.StrType) and not isinstance(value, str):
        raise UsageError(f"{place}: expected text in quotes")


def _check_table(table: dict[str, object], kind: inspect.StructType, place: str) -> None:
    fields = {field.encode_name: field for field in kind.fields}
    for key, item in table.items():
        if key not in fields:
            raise UsageError(f"unknown key {_join(place, key)!r}; {suggest(key, fields)}")
        _check(item, fields[key].type, _join(place, key))
    try:
        msgspec.convert(table, kind.cls)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        place = (place + path.rstrip("`").replace("[...]", "")).lstrip(".")
        problem = re.sub(r"^(Expected|Object)", lambda word: word[0].lower(), problem)
        problem = re.sub(
            r"`(\w+)( \| null)?`", lambda word: _TOML_WORDS.get(word[1], word[0]), problem
        )
        problem = problem.replace("object missing required field", "lacks the key")
        raise UsageError(f"{place}: {problem}" if place else problem) from None


def _join(place: str, key: str) -> str:
    return f"{place}.{key}" if place else key
