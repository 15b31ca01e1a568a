"""The JSON API's bodies. The command line reads them too, so fields may only be added."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from bide.control.views import QueryView as ControlView
from bide.core.control_records import Decision
from bide.core.times import MAX_DURATION_MS
from bide.core.traits import Traits
from bide.records import Result
from bide.service.cameras.shapes import CameraStatus
from bide.service.history.shapes import Backfill, Time
from bide.service.store.revisions import EarlierText
from bide.service.updates import Firmware
from bide_node.limits import MAX_CONFIG_BYTES, MAX_TEXT_BYTES
from bide_node.update import UPDATE_START

MAX_RESULTS = 20_000
MAX_DECISIONS = 10_000
MAX_ASSUMED_SOURCES = 1_000_000
MAX_UPDATE_PIECES = 512

QueryKind = Literal["select", "rule", "threshold", "pattern"]


class Problem(Struct, omit_defaults=True):
    """An error or warning. `message` is complete; the other fields locate a mistake in a query."""

    message: str
    cause: str | None = None
    line: int | None = None
    column: int | None = None


class Refusal(Struct):
    error: Problem


class SourceView(Struct):
    name: str
    kind: Literal["node", "device", "forwarded"]
    state: str
    heard: str | None
    every_ms: int | None
    on_change: bool
    beta: float | None
    battery: str | None
    battery_low: bool
    latest: dict[str, float]
    units: dict[str, str]
    tags: dict[str, str]
    readings: int
    duplicates: int
    rejections: dict[str, int]
    messages: int
    # Compared with sending every usable reading. None unless the source is a node.
    messages_saved: int | None
    # What a node was last told, and whether its frames show that it has obeyed.
    duty: Literal["awake", "paced", "standby"] | None
    confirmed: bool | None
    pinned: bool
    # The controlled queries that have chosen it.
    serves: list[str]
    # Whether any controlled query could choose it.
    is_candidate: bool
    traits: Traits
    # Whether it has been lost for so long that windows no longer expect it.
    dormant: bool = False
    # What is wrong with a device's clock, in words, and how far it is ahead. Null if it is right.
    clock: str | None = None
    clock_offset_ms: int | None = None
    # Any of "lost", "twin", "rejected", "battery" and "clock", the gravest first.
    troubles: list[str] = []
    # When each value in `latest` was read, if the source is lost or the field is being rejected.
    stale: dict[str, str] = {}
    # None unless the source is one of this gateway's own nodes or cameras.
    firmware: Firmware | None = None


class FleetSummary(Struct):
    count: int = 0
    # By state, with the nodes that stand by counted apart.
    states: dict[str, int] = {}
    node_messages: int = 0
    messages_saved: int = 0


class StatusScope(Struct):
    """With "few", the status has only the sources that its other parts name, and some examples."""

    sources: Literal["all", "few"] = "all"


class OutputView(Struct):
    name: str
    unit: str


class AwaitedNodeView(Struct):
    source: str
    # When it will have the rule at the latest. Null while it is lost.
    by: str | None


class DelayView(Struct):
    """The longest time from the start of a lasting condition to a rule's true result."""

    worst_ms: int
    # The sleeping nodes that do not have the rule yet, the last to get it first.
    awaited: list[AwaitedNodeView]
    sentences: list[str]


class QueryView(Struct, omit_defaults=True):
    name: str
    text: str
    kind: QueryKind
    outputs: list[OutputView]
    group_by: list[str]
    # The query's text in the configuration file, which the next start restores.
    file_text: str | None
    # Set if it was added with `since`.
    backfill: Backfill | None = None
    # These are left out where they do not apply.
    delay: DelayView | None = None
    warnings: list[Problem] = []
    earlier: list[EarlierText] = []
    # Whether its plug-in is gone. Then it has no outputs, and its `kind` means nothing.
    suspended: bool = False


class Status(Struct):
    now: str
    started: str
    timezone: str
    broker_connected: bool
    messages: int
    results: int
    dropped: dict[str, int]
    outputs: dict[str, int]
    queries: list[QueryView]
    sources: list[SourceView]
    # With only the best few spares of each group.
    control: list[ControlView]
    # The latest few, oldest first.
    decisions: list[Decision]
    cameras: list[CameraStatus]
    fleet: FleetSummary | None = None


class Change(Struct):
    """`query` is None once it has been removed, and `control` unless the controller serves it."""

    query: QueryView | None
    warnings: list[Problem]
    control: ControlView | None = None


class Preview(Struct):
    """What a query would get, the queries that would get something else, and the nodes it wakes."""

    control: ControlView | None
    others: list[ControlView]
    wakes: list[str]
    warnings: list[Problem]


class Explanation(Struct):
    sentences: list[str]
    warnings: list[Problem]
    kind: QueryKind | None = None


class News(Struct):
    """Results since a cursor. If `complete` is false, some were missed: read the stored ones."""

    cursor: str
    complete: bool
    results: list[Result]


class NewQuery(Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    text: str
    since: Time | None = None


class NewText(Struct, forbid_unknown_fields=True):
    text: str


class Revision(Struct, forbid_unknown_fields=True):
    """With `if_text`, it is refused unless the query still has that text."""

    text: str
    if_text: str | None = None


class Removal(Struct):
    if_text: str | None = None


class Draft(Struct, forbid_unknown_fields=True):
    """A query to preview. With a `name`, it is previewed as a revision of that running query."""

    text: str
    name: str | None = None


class Pinning(Struct, forbid_unknown_fields=True):
    source: str
    pinned: bool


class NewUpdate(Struct, forbid_unknown_fields=True):
    """The messages of an update, locked with the node's key. The first is the offer."""

    version: Annotated[str, Meta(pattern=r"^[!-~]+\Z", max_length=MAX_TEXT_BYTES)]
    pieces: Annotated[
        list[Annotated[bytes, Meta(max_length=MAX_CONFIG_BYTES)]],
        Meta(min_length=1, max_length=MAX_UPDATE_PIECES),
    ]

    def __post_init__(self) -> None:
        if not all(piece.startswith(UPDATE_START) for piece in self.pieces):
            raise ValueError("a piece is not a message of an update")


class DecisionSpan(Struct, forbid_unknown_fields=True):
    count: Annotated[int, Meta(ge=1, le=MAX_DECISIONS)] = 100
    query: str | None = None


class Question(Struct, forbid_unknown_fields=True):
    """What to explain: a text, a running query by name, or with both a revision of that query."""

    text: str | None = None
    name: str | None = None
    every_ms: Annotated[int, Meta(ge=1, le=MAX_DURATION_MS)] | None = None
    beta: Annotated[float, Meta(gt=0, le=1)] | None = None
    sources: Annotated[int, Meta(ge=1, le=MAX_ASSUMED_SOURCES)] | None = None


class Span(Struct, forbid_unknown_fields=True):
    count: Annotated[int, Meta(ge=1, le=MAX_RESULTS)] = 1000
    since_ms: Annotated[int, Meta(ge=0, le=2**53)] = 0
