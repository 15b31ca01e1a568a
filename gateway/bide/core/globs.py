"""Patterns for source names: * is any text, slashes included, and ? is any one character."""

from collections.abc import Mapping
from fnmatch import fnmatchcase


def matches(name: str, glob: str) -> bool:
    return fnmatchcase(name, glob.replace("[", "[[]"))


def apply_alias(source: str, aliases: Mapping[str, str]) -> str:
    """An exact name wins; after that, the first glob that matches."""
    if source in aliases:
        return aliases[source]
    return next((new for glob, new in aliases.items() if matches(source, glob)), source)
