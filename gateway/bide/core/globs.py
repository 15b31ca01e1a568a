"""Patterns for source names: * is any text, slashes included, and ? is any one character."""

from fnmatch import fnmatchcase


def matches(name: str, glob: str) -> bool:
    return fnmatchcase(name, glob.replace("[", "[[]"))
