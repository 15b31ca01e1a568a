"""Compares today's interface with a released one. Additions are allowed, and nothing else."""

import json
from pathlib import Path

INTERFACE = Path(__file__).parents[1] / "release" / "fixtures" / "interface"


def released(name):
    return json.loads((INTERFACE / name).read_text(encoding="utf-8"))


def changes(old, new, path=""):
    """A line for each thing in `old` that `new` lacks or has changed. A dictionary may grow."""
    if isinstance(old, dict) and isinstance(new, dict):
        lines = [f"{path}/{key} is gone" for key in old if key not in new]
        pairs = [(key, old[key], new[key]) for key in old if key in new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        lines, pairs = [], zip(range(len(old)), old, new, strict=True)
    else:
        return [] if old == new else [f"{path} was {old!r}, and is {new!r}"]
    return lines + [line for key, *both in pairs for line in changes(*both, f"{path}/{key}")]
