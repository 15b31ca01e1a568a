"""What a check has found."""

from enum import StrEnum
from typing import NamedTuple

from bide.core.text import printable


class Level(StrEnum):
    OK = "ok"
    SKIP = "skip"
    WARN = "warn"
    FAIL = "FAIL"


class Finding(NamedTuple):
    level: Level
    text: str
    advice: str = ""

    def describe(self, subject: str) -> str:
        head = f"{self.level:<5} {subject:<7} "
        lines = filter(None, (self.text, self.advice))
        return head + f"\n{' ' * len(head)}".join(map(printable, lines))
