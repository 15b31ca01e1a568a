"""The instructions that each kind of wake-up takes, as `bide bench wake` last counted them."""

import tomllib
from functools import cache
from pathlib import Path

from bide_tools.emulator.wakes import Kind


@cache
def load() -> dict[str, dict[Kind, int]]:
    """The counts for "flashed" and for "frozen" firmware."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
