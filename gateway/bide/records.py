"""What the engine keeps and gives out. The store holds these, so fields may only be added."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from bide.core.control_records import Health
from bide.core.times import MINUTE_MS, to_ms
from bide.core.traits import Traits

ClosedBy = Literal["enough", "deadline", "clock", "end"]
Point = tuple[int, float]

UNKNOWN_PERIOD_MS = MINUTE_MS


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
        tags = (f"{key}={value or ''}" for key, value in (self.tags or {}).items())
        return ",".join(filter(None, (self.source, *tags)))


class Digest(Struct, frozen=True):
    """A node's summary of one field, in the field's unit. The names are those of the tallies."""

    count: int
    total: float
    spread: float
    low: float
    high: float
    first: Point
    last: Point
    area: float
    held_area: float
    gaps: float
    steps: float
    bends: float
    bend_weight: float


class Block(Struct, frozen=True):
    """Ticks that a node has summarised, and that can no longer be taken apart."""

    start_ms: int
    end_ms: int
    digests: dict[str, Digest]
    # By field, then by reason.
    rejected: dict[str, dict[str, int]]
    summary_id: int
    # Set where the node's own window ended here.
    closed_by: ClosedBy | None


class Sample(Struct, omit_defaults=True, gc=False):
    """A reading after screening, or a block, which is placed at its last tick."""

    source: str
    time_ms: int
    values: dict[str, float]
    # The reason, by field.
    rejected: dict[str, str] = {}
    flags: dict[str, tuple[str, ...]] = {}
    block: Block | None = None
    # What the rejected fields read, where that is a number.
    rejected_values: dict[str, float] = {}
    # The ticks of its frame that the controller had the node pass over, which are not loss.
    skipped: int = 0

    @property
    def start_ms(self) -> int:
        return self.block.start_ms if self.block else self.time_ms

    @property
    def is_blank(self) -> bool:
        return not (self.values or self.rejected or self.block or self.skipped)

    def reject(self, field: str, reason: str, value: float) -> None:
        self.rejected[field] = reason
        self.rejected_values[field] = value

    def columns(self) -> dict[str, float]:
        """For export. A node's summary has four columns for each field."""
        columns = dict(self.values)
        if block := self.block:
            columns["summary_seconds"] = (block.end_ms - block.start_ms) / 1000
            for field, digest in block.digests.items():
                columns[f"{field}_count"] = digest.count
                columns[f"{field}_mean"] = digest.total / digest.count
                columns[f"{field}_min"], columns[f"{field}_max"] = digest.low, digest.high
        return columns

    def rejections(self) -> str:
        """For export: what was rejected, and why."""
        found = [f"{field}: {reason}" for field, reason in self.rejected.items()]
        for field, reasons in self.block.rejected.items() if self.block else ():
            found += [f"{field}: {count} {reason}" for reason, count in reasons.items()]
        return "; ".join(found)


class ClosedWindow(Struct, frozen=True):
    """`scope` names the sources that share the window."""

    query: str
    scope: str
    start_ms: int
    end_ms: int
    closed_by: ClosedBy
    flags: tuple[str, ...] = ()


class Cursor(Struct, frozen=True, omit_defaults=True):
    """From where a restart takes up the stored samples of a scope."""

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


class NodeState(Struct):
    boot: int
    acknowledged: int
    # Field name and decimals, in the node's order.
    channels: list[tuple[str, int]]
    # Frames have come for every tick before this.
    complete_ms: int
    # The next frame should have come by then.
    due_ms: int = 0
    clock_offset_ms: int = 0
    summarises: bool = False
    # How far earlier boots got, in case their frames turn up again.
    past_boots: list[tuple[int, int]] = []
    takes_commands: bool = False
    # The last command, its id, and the id in the last frame. The id of no command is 0.
    duty: Literal["awake", "paced", "standby"] = "awake"
    duty_id: int = 0
    confirmed_id: int = 0
    # From when it is told to stand by until it confirms another command.
    may_rest: bool = False
    # The longest that it may go without a frame, under any plan that it may still be following.
    silence_ticks: int = 0


class Site(Struct):
    """A gateway that forwards to this one. All of its sources share this."""

    name: str
    # By the id of its store: the last sample that was taken, and when that arrived there.
    positions: dict[int, tuple[int, int]] = {}
    parcels: int = 0
    # Its own time in the last parcel, and when the next should have come.
    clock_ms: int = 0
    due_ms: int = 0


class Source(Struct):
    name: str
    every_ms: int | None = None
    on_change: bool = False
    units: dict[str, str] = {}
    tags: dict[str, str] = {}
    # Those of the tags that come from the input, and not from the settings.
    own_tags: dict[str, str] = {}
    node: NodeState | None = None
    online: bool = True
    first_ms: int | None = None
    last_ms: int | None = None
    heard_ms: int | None = None
    beta: float | None = None
    latest: dict[str, float] = {}
    messages: int = 0
    # Ticks with a usable value: what a node that sends every reading would have sent.
    usable_ticks: int = 0
    readings: int = 0
    duplicates: int = 0
    rejections: dict[str, int] = {}
    traits: Traits = Traits()
    own_traits: Traits = Traits()
    pinned: bool = False
    # By the names of the fields, with commas between them.
    health: dict[str, Health] = {}
    site: Site | None = None
    # For a node of another site, its `complete_ms` and `due_ms` there.
    frames: tuple[int, int] | None = None

    @property
    def tick_ms(self) -> int:
        return self.every_ms or UNKNOWN_PERIOD_MS

    def state(self, now_ms: int, grace_ms: int) -> Literal["online", "asleep", "lost"]:
        """A node is asleep between frames; any source is lost once it is overdue."""
        if self.site:
            if now_ms > self.site.due_ms + grace_ms:
                return "lost"
            now_ms = min(now_ms, self.site.clock_ms)
            if self.frames:
                return "asleep" if now_ms <= self.frames[1] + grace_ms else "lost"
        elif self.node:
            return "asleep" if now_ms <= self.node.due_ms + grace_ms else "lost"
        if not self.online:
            return "lost"
        if self.on_change or self.every_ms is None or self.heard_ms is None:
            return "online"
        return "online" if now_ms <= self.heard_ms + 3 * self.every_ms + grace_ms else "lost"


class VirtualSource(Source):
    """What a controlled query's windows take for a source: a seat that sources fill in turn."""

    # Nothing is expected of it from then on.
    released_ms: int | None = None
    error_limit: float | None = None
