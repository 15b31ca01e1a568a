"""The JSON bodies of the routes for alarms. Fields may only be added."""

from typing import Annotated

from msgspec import Meta, Struct

from bide.alarms.alarm import Kind, State
from bide.core.notifications import AlarmReading

MAX_ALARMS = 10_000

_Whole = Annotated[int, Meta(ge=0, le=2**53)]


class AlarmView(Struct):
    """An alarm. Its times are ISO 8601, in the configured zone."""

    id: int
    kind: Kind
    state: State
    title: str
    details: list[str]
    # All that it has been about, and those of them whose trouble is over.
    sources: list[str]
    recovered: list[str]
    rule: str | None
    rule_text: str | None
    reading: AlarmReading | None
    opened: str
    acknowledged: str | None
    snoozed_until: str | None
    unknown_since: str | None
    closed: str | None


class AlarmSpan(Struct, forbid_unknown_fields=True):
    """Picks the newest `count` alarms that were open at some time in [from_ms, to_ms)."""

    from_ms: _Whole = 0
    to_ms: _Whole | None = None
    source: str | None = None
    rule: str | None = None
    kind: Kind | None = None
    # For the next page: the lowest id of this one.
    before: _Whole | None = None
    count: Annotated[int, Meta(ge=1, le=MAX_ALARMS)] = 100


class Snooze(Struct, forbid_unknown_fields=True):
    duration: str
