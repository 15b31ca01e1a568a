"""What windows give out, and what is stored of where they stand."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from bide.core.times import to_ms

ClosedBy = Literal["enough", "deadline", "clock", "end"]


def group_name(source: str | None, tags: dict[str, str | None] | None) -> str:
    pairs = (f"{key}={value or ''}" for key, value in (tags or {}).items())
    return ",".join(filter(None, (source, *pairs)))


class Result(Struct, frozen=True, omit_defaults=True):
    """One expression over one window of one group. A rule's value is true, false or None."""

    query: str
    source: str | None
    name: str
    start: str
    end: str
    value: float | int | bool | None
    margin: float | None
    used: int
    expected: int
    rejected: int
    closed_by: ClosedBy
    revision: int
    flags: tuple[str, ...]
    # Only under GROUP BY a tag.
    tags: dict[str, str | None] | None = None

    @property
    def start_ms(self) -> int:
        return to_ms(datetime.fromisoformat(self.start))

    @property
    def end_ms(self) -> int:
        return to_ms(datetime.fromisoformat(self.end))

    @property
    def group(self) -> str:
        """Tells the groups of one query apart; empty when it has only one."""
        return group_name(self.source, self.tags)


class ClosedWindow(Struct, frozen=True):
    """A window that has been reported. `group` is the key of its window group."""

    query: str
    group: str = msgspec.field(name="scope")
    start_ms: int
    end_ms: int
    closed_by: ClosedBy
    flags: tuple[str, ...] = ()


class Cursor(Struct, frozen=True, omit_defaults=True):
    """Where a rebuild of a window group starts in the stored samples."""

    time_ms: int
    # If not, the first window opens at the first sample from then on.
    is_open: bool = False
    # What a window that is given in ticks was laid out with.
    tick_ms: int | None = None
    # Whether it is an ENOUGH query's.
    is_counted: bool = False
    # Windows that end by then are an earlier text's, and are not revised.
    floor_ms: int | None = None
    # When the clock last stepped, and how far it had been if it was ever set back.
    stepped_ms: int | None = None
    repeats_until_ms: int | None = None
    # Samples up to this one came before the clock was set back.
    after_id: int = 0
    times_set_back: int = 0
    # No window that ends by then has been given out.
    opened_ms: int | None = None
