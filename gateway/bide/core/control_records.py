"""The controller's stored records. Fields may be added, but keep their stored names."""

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
    # The limit that it was last found to exceed, until it has recovered.
    failed_limit: float | None = None


class SlotAssignment(Struct):
    """One source's readings fill one slot from `start_ms` until just before `end_ms`."""

    slot: str = field(name="seat")
    source: str
    start_ms: int
    end_ms: int | None = None

    def includes(self, time_ms: int) -> bool:
        return self.start_ms <= time_ms and (self.end_ms is None or time_ms < self.end_ms)


class GroupAssignment(Struct):
    """The sources that one group wants, and which sources have filled its slots and when."""

    wanted: tuple[str, ...] = ()
    slots: list[SlotAssignment] = field(default_factory=list, name="turns")
    is_unmet: bool = False


class ControlState(Struct):
    """What the controller stores for one query. `assignments` is keyed by group."""

    text: str
    lifetime_ms: int | None
    started_ms: int | None = None
    ended: bool = False
    assignments: dict[str, GroupAssignment] = field(default_factory=dict, name="lineups")

    def rename(self, old: str, new: str) -> None:
        for assignment in self.assignments.values():
            wanted = {new if name == old else name for name in assignment.wanted}
            assignment.wanted = tuple(sorted(wanted))
            for held in assignment.slots:
                if held.source == old:
                    # Under GROUP BY source, a slot has its source's name.
                    held.slot, held.source = new if held.slot == old else held.slot, new
