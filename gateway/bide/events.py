"""What the engine is told. The journal stores these, so a field may be added but never changed."""

from msgspec import Struct

from bide.core.traits import Traits


class _Event(Struct, frozen=True, tag=True, omit_defaults=True):
    pass


class Reading(_Event, frozen=True, gc=False):
    """What one source measured at one time."""

    source: str
    time_ms: int
    # By lower-case field name. None is missing; NaN and infinities are rejected.
    values: dict[str, float | None]
    # A later reading of this source with the same identity is a copy, and is not counted...
    identity: str | None = None
    # ...if it comes within this time of the first. None sets no limit.
    repeat_ms: int | None = None
    # The device's own time, where that cannot be true. `time_ms` is then the time of arrival.
    stated_ms: int | None = None
    # Whether its identity comes from a message counter, and so holds even if the clock stops.
    is_numbered: bool = False

    @property
    def device_time_ms(self) -> int:
        return self.time_ms if self.stated_ms is None else self.stated_ms


class Description(_Event, frozen=True):
    """What is known of a source. Whatever is left out stays as it was."""

    source: str
    every_ms: int | None = None
    on_change: bool | None = None
    # Field name to unit, or to "" where that is unknown.
    units: dict[str, str] = {}
    tags: dict[str, str] = {}
    traits: Traits = Traits()
    # For one that reports on change, the longest that its kind of device stays silent.
    silence_ms: int | None = None


class Presence(_Event, frozen=True):
    """A source says that it is online, or its last will says that it is not."""

    source: str
    online: bool


class Refusal(_Event, frozen=True):
    """A message could not be read. The reason is one of a few fixed phrases, to count by."""

    source: str
    reason: str
    detail: str = ""


class NodeFrame(_Event, frozen=True):
    source: str
    payload: bytes


class SetQuery(_Event, frozen=True):
    """Add or revise a query; with no text, remove it."""

    name: str
    text: str | None
    # A new query's windows open at this time. With none, each group's opens at its next reading.
    open_ms: int | None = None


class Pin(_Event, frozen=True):
    """Keep a source awake whether or not a query has chosen it, or stop doing so."""

    source: str
    pinned: bool


class Retire(_Event, frozen=True):
    """Stop expecting a source. Its history stays, and a new reading brings it back."""

    source: str


class Rename(_Event, frozen=True):
    """Give a source another name, and its history with it."""

    source: str
    to: str
    # Set if [aliases] gives its messages the new name from now on.
    is_alias: bool = False


class Replace(_Event, frozen=True):
    """The device that is known as `by` goes on under this source's name."""

    source: str
    by: str


class Proposal(_Event, frozen=True):
    """A solver's assignment, which the controller takes if it is still valid and better."""

    assignment: dict[str, tuple[str, ...]]


class SiteParcel(_Event, frozen=True):
    """From a gateway that forwards to this one."""

    site: str
    payload: bytes


class UpstreamQuery(Struct, frozen=True):
    """A query of a gateway above, which sees the site's name after `prefix`."""

    text: str
    zone: str
    prefix: str = ""


# The released name of this class.
Asked = UpstreamQuery


class Upstream(_Event, frozen=True):
    """This gateway forwards as `site`, to gateways that ask this and have these names."""

    site: str
    asked: tuple[UpstreamQuery, ...] = ()
    above: tuple[str, ...] = ()


class Clock(_Event, frozen=True):
    """Only time has passed."""


class ClockStep(_Event, frozen=True):
    """The gateway's clock was set, and jumped by this much."""

    by_ms: int


class Disconnected(_Event, frozen=True):
    """The gateway has no broker, and so cannot hear the sources that use it."""


class Reconnected(_Event, frozen=True):
    """The gateway can hear its sources again, after a start or after its broker was away."""


class End(_Event, frozen=True):
    """The input is over: close what is open."""


InputEvent = Reading | Description | Presence | Refusal
SourceEvent = InputEvent | NodeFrame
BrokerChange = Disconnected | Reconnected
OwnEvent = (
    SetQuery | Pin | Proposal | Clock | ClockStep | BrokerChange | End | SiteParcel | Upstream
)
FleetChange = Retire | Rename | Replace
Event = SourceEvent | OwnEvent | FleetChange
