"""What the controller keeps and gives out. The store holds these, so fields may only be added."""

from typing import Literal

from msgspec import Struct, field

DecisionKind = Literal[
    "chosen",
    "handover",
    "released",
    "unavailable",
    "suspect",
    "recovered",
    "reduced_quality",
    "threshold",
    "unmet",
    "met",
    "ended",
    "pinned",
    "unpinned",
]


class Decision(Struct, frozen=True):
    """Something that the controller noticed or did. `previous` is the source that gave way."""

    time_ms: int
    kind: DecisionKind
    reason: str
    query: str | None = None
    group: str = ""
    source: str | None = None
    previous: str | None = None


class Health(Struct, omit_defaults=True):
    """How one source has delivered one set of fields."""

    loss: float
    # The number of attempts that `loss` rests on.
    weight: int
    # The limit that it was last found to exceed, until it has made up for that.
    failed_limit: float | None = None


class SlotAssignment(Struct):
    """A source's readings of this stretch of time fill this seat."""

    slot: str = field(name="seat")
    source: str
    start_ms: int
    end_ms: int | None = None

    def includes(self, time_ms: int) -> bool:
        return self.start_ms <= time_ms and (self.end_ms is None or time_ms < self.end_ms)


class GroupAssignment(Struct):
    """The sources of one group of a query: those that should serve it, and those that have."""

    wanted: tuple[str, ...] = ()
    slots: list[SlotAssignment] = field(default_factory=list, name="turns")
    is_unmet: bool = False


class ControlState(Struct):
    """All that a query's controller needs after a restart."""

    text: str
    lifetime_ms: int | None
    started_ms: int | None = None
    ended: bool = False
    assignments: dict[str, GroupAssignment] = field(default_factory=dict, name="lineups")
