"""A source as the store holds it, in one record. Fields may only be added."""

from operator import attrgetter

from msgspec import Struct

from bide.core.control_records import Health
from bide.core.life import Life
from bide.core.traits import Traits
from bide.records import (
    DeviceClock,
    Duty,
    Names,
    NodeState,
    Rejection,
    Site,
    Source,
    SourceCounters,
    SourceState,
    SourceWatermark,
    Strikes,
)


class StoredNode(Struct):
    """A node's session and its watermark. `NodeState` and `SourceWatermark` explain the fields.

    For a source that another gateway forwards, only the watermark is set.
    """

    boot: int
    acknowledged: int
    channels: list[tuple[str, int]]
    complete_ms: int
    due_ms: int = 0
    clock_offset_ms: int = 0
    summarises: bool = False
    past_boots: list[tuple[int, int]] = []
    takes_commands: bool = False
    duty: Duty = "awake"
    duty_id: int = 0
    confirmed_id: int = 0
    may_rest: bool = False
    silence_ticks: int = 0
    holds_frames: bool = False
    takes_extended_plans: bool = False
    rejected_frames: int = 0
    new_rules: list[str] = []
    plan_due_ms: int = 0
    ends_window_first: bool = False
    planned_silence_ticks: int = 0
    returned_ms: int | None = None
    sender: str | None = None
    came_back: tuple[int, int] | None = None
    twin_ms: int | None = None
    version: str | None = None


class StoredSource(Struct):
    """`Source` and `SourceCounters`, in bide.records, explain the fields."""

    name: str
    every_ms: int | None = None
    on_change: bool = False
    units: dict[str, str] = {}
    tags: dict[str, str] = {}
    own_tags: dict[str, str] = {}
    node: StoredNode | None = None
    online: bool = True
    first_ms: int | None = None
    last_ms: int | None = None
    heard_ms: int | None = None
    beta: float | None = None
    latest: dict[str, float] = {}
    messages: int = 0
    usable_ticks: int = 0
    readings: int = 0
    duplicates: int = 0
    rejections: dict[str, int] = {}
    traits: Traits = Traits()
    own_traits: Traits = Traits()
    pinned: bool = False
    health: dict[str, Health] = {}
    site: Site | None = None
    frames: tuple[int, int] | None = None
    silence_ms: int | None = None
    life: Life | None = None
    clock: DeviceClock | None = None
    usable: dict[str, float] = {}
    last_rejections: list[Rejection] = []
    earlier_ms: dict[str, int] = {}
    names: Names = Names()
    own_silence_ms: int | None = None
    strikes: dict[str, Strikes] = {}

    @property
    def tick_ms(self) -> int:
        return from_stored(self).tick_ms

    def state(self, now_ms: int, grace_ms: int) -> SourceState:
        return from_stored(self).state(now_ms, grace_ms)


def to_stored(source: Source) -> StoredSource:
    """The record shares the source's dictionaries, so encode it before the next step."""
    counters = source.counters
    # In the order of the fields. With so many keywords, the call would take three times as long.
    return StoredSource(
        source.name,
        source.every_ms,
        source.on_change,
        source.units,
        source.tags,
        source.own_tags,
        _to_stored_node(source.node, source.watermark) if source.watermark else None,
        counters.online,
        counters.first_ms,
        counters.last_ms,
        counters.heard_ms,
        counters.beta,
        counters.latest,
        counters.messages,
        counters.usable_ticks,
        counters.readings,
        counters.duplicates,
        counters.rejections,
        source.traits,
        source.own_traits,
        source.pinned,
        source.health,
        source.site,
        source.frames,
        source.silence_ms,
        source.life,
        source.clock,
        counters.usable,
        counters.last_rejections,
        counters.earlier_ms,
        source.names,
        source.own_silence_ms,
        counters.strikes,
    )


def from_stored(stored: StoredSource) -> Source:
    watermark = node = None
    if stored.node:
        watermark = SourceWatermark(stored.node.complete_ms, stored.node.due_ms, stored.frames)
        node = None if stored.site else _from_stored_node(stored.node, watermark)
    counters = SourceCounters(
        online=stored.online,
        first_ms=stored.first_ms,
        last_ms=stored.last_ms,
        heard_ms=stored.heard_ms,
        beta=stored.beta,
        latest=stored.latest,
        messages=stored.messages,
        usable_ticks=stored.usable_ticks,
        readings=stored.readings,
        duplicates=stored.duplicates,
        rejections=stored.rejections,
        strikes=stored.strikes,
        usable=stored.usable,
        last_rejections=stored.last_rejections,
        earlier_ms=stored.earlier_ms,
    )
    return Source(
        name=stored.name,
        every_ms=stored.every_ms,
        on_change=stored.on_change,
        units=stored.units,
        tags=stored.tags,
        traits=stored.traits,
        own_tags=stored.own_tags,
        own_traits=stored.own_traits,
        pinned=stored.pinned,
        site=stored.site,
        silence_ms=stored.silence_ms,
        counters=counters,
        life=stored.life or Life(),
        clock=stored.clock,
        watermark=watermark,
        node=node,
        health=stored.health,
        names=stored.names,
        own_silence_ms=stored.own_silence_ms,
    )


# What `NodeState` and `StoredNode` have in common.
_SESSION_FIELDS = [name for name in NodeState.__struct_fields__ if name != "watermark"]
_stored_fields_of = attrgetter(*StoredNode.__struct_fields__)


def _to_stored_node(node: NodeState | None, watermark: SourceWatermark) -> StoredNode:
    if node is None:
        return StoredNode(0, 0, [], watermark.complete_ms, watermark.due_ms)
    return StoredNode(*_stored_fields_of(node))


def _from_stored_node(stored: StoredNode, watermark: SourceWatermark) -> NodeState:
    session = {name: getattr(stored, name) for name in _SESSION_FIELDS}
    return NodeState(watermark=watermark, **session)
