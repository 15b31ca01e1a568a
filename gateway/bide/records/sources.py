"""A source, and the parts of the state that is kept about it."""

from typing import Literal

import msgspec
from msgspec import Struct

from bide.core.control_records import Health
from bide.core.life import Life, Stage
from bide.core.limits import OVERDUE_PERIODS, TWIN_SILENCE_MS, UNKNOWN_PERIOD_SILENCE_MS
from bide.core.times import MINUTE_MS, NEVER
from bide.core.traits import Traits

Duty = Literal["awake", "paced", "standby"]
SourceState = Literal["online", "asleep", "lost"]

UNKNOWN_PERIOD_MS = MINUTE_MS


class SourceWatermark(Struct):
    """How far the data of a source that sends in batches is complete. Windows wait for it.

    Only the part that takes the source's data moves it: `engine.nodes` for a node, `Sites` for a
    site's source, and the controller's slots for a virtual source.
    """

    # Every reading from before this time has arrived.
    complete_ms: int
    # The next batch should have arrived by this time.
    due_ms: int = 0
    # For a node of another site, its `complete_ms` and `due_ms` at that site.
    at_site: tuple[int, int] | None = None

    def step_clock(self, by_ms: int) -> None:
        self.complete_ms += min(0, by_ms)
        self.due_ms += by_ms


class Strikes(Struct, array_like=True):
    """Counts a field's rejected readings, less its usable ones since, up to MOST_STRIKES."""

    count: int
    # Of the last rejection.
    reason: str
    value: float | None


class Rejection(Struct, frozen=True, array_like=True):
    time_ms: int
    field: str
    reason: str
    # None if it was no number, or the node rejected it itself.
    value: float | None
    # A node's summary tells only how many there were.
    readings: int = 1


class SourceCounters(Struct):
    """What a source has sent, and when. `SourceRegistry` writes these, for every real source."""

    online: bool = True
    # The times of its earliest sample, and of its newest usable one.
    first_ms: int | None = None
    last_ms: int | None = None
    # When its last message arrived.
    heard_ms: int | None = None
    # The estimated share of ticks with a usable reading.
    beta: float | None = None
    # The newest usable value of each field.
    latest: dict[str, float] = {}
    messages: int = 0
    # Ticks with a usable value: what a node that sends every reading would have sent.
    usable_ticks: int = 0
    readings: int = 0
    duplicates: int = 0
    # By reason.
    rejections: dict[str, int] = {}
    # Only for the fields that have any.
    strikes: dict[str, Strikes] = {}
    # The recent share of usable readings, for the fields that have lately had any rejected.
    usable: dict[str, float] = {}
    last_rejections: list[Rejection] = []
    # The times of those values in `latest` that are older than `last_ms`.
    earlier_ms: dict[str, int] = {}

    def time_of(self, field: str) -> int | None:
        """When the field's newest usable value was read."""
        return self.earlier_ms.get(field, self.last_ms) if field in self.latest else None

    def take_over(self, other: "SourceCounters") -> None:
        """The source has another device now, which has been heard under these counters."""
        self.online, self.heard_ms, self.beta = other.online, other.heard_ms, other.beta
        self.rejections, self.strikes, self.usable = {}, {}, {}
        self.last_rejections = []
        # The old device's flat battery must not be taken for the new one's.
        self.latest = dict(other.latest)
        self.earlier_ms = {field: other.time_of(field) or 0 for field in other.latest}


class Streak(Struct, array_like=True):
    """A run of readings that have one value in common."""

    value: int
    since_ms: int
    readings: int = 0


class DeviceClock(Struct, omit_defaults=True):
    """What is known of a device's clock while it is in doubt. `engine.device_clocks` writes it."""

    # The latest readings with one distance from the gateway's clock, and with one stated time.
    same_offset: Streak
    same_time: Streak
    # Its time less the true time. None until it is known to be wrong.
    offset_ms: int | None = None
    # Whether that offset has held for a while, so that a backlog can be corrected by it.
    is_steady: bool = False
    is_stopped: bool = False
    # When the last reading arrived, and whether it was placed before then.
    arrived_ms: int = 0
    was_late: bool = False

    def step_clock(self, by_ms: int) -> None:
        """The gateway's clock has been set, and the device's has not."""
        self.same_offset.value -= by_ms
        self.same_offset.since_ms += by_ms
        self.same_time.since_ms += by_ms
        self.arrived_ms += by_ms
        if self.offset_ms is not None:
            self.offset_ms -= by_ms


class Names(Struct, frozen=True, omit_defaults=True):
    """What a source has been called besides its name, once it has been renamed or replaced."""

    # Its key, where that is not its name.
    first: str | None = None
    # Queries and tables of the configuration that give one of these exactly still mean it.
    former: tuple[str, ...] = ()
    # The names that its messages come under, and those of the devices that have been replaced.
    senders: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()


class NodeState(Struct):
    """The gateway's session with one of its own nodes, which lasts until the node reboots."""

    boot: int
    acknowledged: int
    # Field name and decimals, in the node's order.
    channels: list[tuple[str, int]]
    # The same object as the source's `watermark`.
    watermark: SourceWatermark
    clock_offset_ms: int = 0
    summarises: bool = False
    # The last acknowledged frame of each earlier boot, in case its frames turn up again.
    past_boots: list[tuple[int, int]] = []
    takes_commands: bool = False
    # The last command, its id, and the id in the last frame. Id 0 means no command.
    duty: Duty = "awake"
    duty_id: int = 0
    confirmed_id: int = 0
    # True from when it is told to stand by until it confirms another command.
    may_rest: bool = False
    # The longest that it may go without a frame, under any plan that it may still be following.
    silence_ticks: int = 0
    # The same under its newest plan alone.
    planned_silence_ticks: int = 0
    # When it last announced itself or ended an overdue silence, as it does after a power cut.
    returned_ms: int | None = None
    # Whether it sleeps, and can keep frames back so as to turn its radio on less often.
    holds_frames: bool = False
    takes_extended_plans: bool = False
    # The frames in a row whose last reading the gateway's screening rejected a value of.
    rejected_frames: int = 0
    # The name in its topics, where that is not its source's.
    sender: str | None = None
    # For a boot that has come back after another: the last frame acknowledged before then, and
    # how far the other boot's readings reach.
    came_back: tuple[int, int] | None = None
    # When a second board with this name was last turned away.
    twin_ms: int | None = None
    # The texts of the rules that it has yet to get, and by when it will have them.
    new_rules: list[str] = []
    plan_due_ms: int = 0
    # Whether it takes them only when its open window ends, as the released firmware does.
    ends_window_first: bool = False
    # None if it has no key, and so takes no updates.
    version: str | None = None

    @property
    def is_listening(self) -> bool:
        """Whether it is known to get a new plan at once. Released firmware does not say."""
        return self.takes_extended_plans and not self.holds_frames

    @property
    def complete_ms(self) -> int:
        return self.watermark.complete_ms

    @property
    def due_ms(self) -> int:
        return self.watermark.due_ms


class Site(Struct):
    """A gateway that forwards to this one. All of its sources share one of these."""

    name: str
    # By the id of the site's store: the last sample that was taken, and when it arrived there.
    positions: dict[int, tuple[int, int]] = {}
    # The number of batches that have moved a position on.
    batches: int = msgspec.field(default=0, name="parcels")
    # The site's own time in its last batch, and when the next batch should have arrived.
    clock_ms: int = 0
    due_ms: int = 0


class Source(Struct):
    """A device, a node or a site's source: what it is, and the state that is kept about it.

    `SourceRegistry` writes the description and the counters. Everyone else reads the counters
    through the properties below. `core.stored_source` has the form in which it is stored.
    """

    name: str
    every_ms: int | None = None
    on_change: bool = False
    units: dict[str, str] = {}
    # With the configuration applied. The `own_` ones are what the source itself gave.
    tags: dict[str, str] = {}
    traits: Traits = Traits()
    own_tags: dict[str, str] = {}
    own_traits: Traits = Traits()
    # From the configuration: the longest silence, if it has no period to be overdue by.
    silence_ms: int | None = None
    pinned: bool = False
    site: Site | None = None

    counters: SourceCounters = msgspec.field(default_factory=SourceCounters)
    life: Life = msgspec.field(default_factory=Life)
    # None while a device's clock is right, or it states no times.
    clock: DeviceClock | None = None
    # None for a device, whose readings arrive one at a time and are not waited for.
    watermark: SourceWatermark | None = None
    # Only for a node of this gateway. `engine.nodes` writes it.
    node: NodeState | None = None
    # By the names of the fields, with commas between them. The controller writes it.
    health: dict[str, Health] = {}
    names: Names = Names()
    # What the device's maker gives as the longest silence. The configuration overrides it.
    own_silence_ms: int | None = None

    @property
    def key(self) -> str:
        """Identifies it in the windows' stored state. A rename does not change it."""
        return self.names.first or self.name

    @property
    def senders(self) -> tuple[str, ...]:
        return self.names.senders or (self.name,)

    @property
    def tick_ms(self) -> int:
        return self.every_ms or UNKNOWN_PERIOD_MS

    @property
    def is_lost(self) -> bool:
        """Whether it is lost now. A dormant source is lost too."""
        return self.life.stage is not Stage.HEARD

    @property
    def clock_offset_ms(self) -> int | None:
        """How far a device's clock is ahead, if it is known to be wrong."""
        return self.clock.offset_ms if self.clock else None

    def present_beta(self, state: SourceState) -> float | None:
        """Beta as people should see it: no more than its worst field's, and 0 while it is lost."""
        shares = [*self.counters.usable.values(), *([] if self.beta is None else [self.beta])]
        return 0.0 if shares and state == "lost" else min(shares, default=None)

    def has_twin(self, now_ms: int) -> bool:
        """Whether a second board has lately used its name."""
        if not self.node or self.node.twin_ms is None:
            return False
        patience_ms = max(TWIN_SILENCE_MS, 2 * self.node.silence_ticks * self.tick_ms)
        return now_ms - self.node.twin_ms < patience_ms

    def was_lost(self, time_ms: int) -> bool:
        return self.life.was_lost(time_ms)

    def state(self, now_ms: int, grace_ms: int) -> SourceState:
        """A node is asleep between frames; any source is lost once it is overdue."""
        if self.life.was_lost(now_ms) or now_ms >= self.lost_from_ms(grace_ms):
            return "lost"
        return "asleep" if (self.frames if self.site else self.watermark) else "online"

    def lost_from_ms(self, grace_ms: int) -> int:
        """When it is lost if nothing more is heard. After a last will, this is -NEVER."""
        if self.site is None:
            due_ms = self.watermark.due_ms if self.watermark else self._device_due_ms()
        else:
            due_ms = self.frames[1] if self.frames else self._device_due_ms()
            # Only its site can find it overdue. Until then it is lost only if the site is.
            if self.site.clock_ms <= due_ms + grace_ms:
                due_ms = self.site.due_ms
        return due_ms if abs(due_ms) == NEVER else due_ms + grace_ms + 1

    def _device_due_ms(self) -> int:
        if not self.online:
            return -NEVER
        if self.every_ms and not self.on_change:
            silence_ms: int | None = OVERDUE_PERIODS * self.every_ms
        else:
            silence_ms = self.silence_ms or (None if self.on_change else UNKNOWN_PERIOD_SILENCE_MS)
        if silence_ms is None or self.heard_ms is None:
            return NEVER
        return max(self.heard_ms, self.life.watched_from_ms or self.heard_ms) + silence_ms

    @property
    def frames(self) -> tuple[int, int] | None:
        return self.watermark.at_site if self.watermark else None

    @property
    def online(self) -> bool:
        return self.counters.online

    @property
    def first_ms(self) -> int | None:
        return self.counters.first_ms

    @property
    def last_ms(self) -> int | None:
        return self.counters.last_ms

    @property
    def heard_ms(self) -> int | None:
        return self.counters.heard_ms

    @property
    def beta(self) -> float | None:
        return self.counters.beta

    @property
    def latest(self) -> dict[str, float]:
        return self.counters.latest

    @property
    def messages(self) -> int:
        return self.counters.messages

    @property
    def usable_ticks(self) -> int:
        return self.counters.usable_ticks

    @property
    def readings(self) -> int:
        return self.counters.readings

    @property
    def duplicates(self) -> int:
        return self.counters.duplicates

    @property
    def rejections(self) -> dict[str, int]:
        return self.counters.rejections


class VirtualSource(Source):
    """What the windows of a controlled query read: a slot that real sources fill in turn.

    The controller's slots write all of it. Only a checkpoint stores it.
    """

    # No reading is expected from this time on.
    released_ms: int | None = None
    error_limit: float | None = None
    # The sources that have lately filled it, each with the times from and until which it did.
    holders: list[tuple[str, int, int]] = []
    # The source and the time of its newest usable reading.
    newest: tuple[str, int] | None = None

    def real_name(self, start_ms: int, end_ms: int) -> str | None:
        """The source of its readings in [start_ms, end_ms), if that can be only one."""
        if self.newest and (self.newest[1], self.newest[1] + 1) == (start_ms, end_ms):
            return self.newest[0]
        names = {name for name, since, until in self.holders if since < end_ms and start_ms < until}
        return names.pop() if len(names) == 1 else None
