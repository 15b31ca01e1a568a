"""The JSON bodies of the routes for sources. Fields may only be added."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from bide.service.web.shapes import Problem, SourceView

MAX_ROWS = 50_000

Column = Literal["trouble", "name", "heard", "beta", "messages", "rejected", "battery"]


class Selection(Struct, forbid_unknown_fields=True):
    """Which rows of the fleet table to give. Every word of `filter` must match."""

    filter: Annotated[str, Meta(max_length=500)] = ""
    # Each column starts with the sources that need attention, or with the most.
    sort: Column = "trouble"
    reverse: bool = False
    offset: Annotated[int, Meta(ge=0)] = 0
    count: Annotated[int, Meta(ge=1, le=MAX_ROWS)] = 50


class FleetPage(Struct):
    now: str
    total: int
    matching: int
    # It is less than was asked for if that was past the last row.
    offset: int
    # How many of all the sources have each kind of trouble.
    troubles: dict[str, int]
    sources: list[SourceView]


class SourceName(Struct, forbid_unknown_fields=True):
    name: str


class FieldView(Struct):
    name: str
    unit: str
    # The newest usable value, and when it was read. Null if it has had none.
    value: float | None
    time: str | None
    # The recent share of its readings that were usable.
    usable: float
    # In words, such as "× 2 − 0.3".
    calibration: str | None


class RejectionView(Struct):
    time: str
    field: str
    reason: str
    # As the sensor gave it. Null if it was no number, or a node rejected it itself.
    value: float | None
    readings: int


class SourceDetail(Struct):
    now: str
    source: SourceView
    fields: list[FieldView]
    # The newest first.
    rejections: list[RejectionView]
    former_names: list[str]
    # The names that its messages come under, and those of the devices that it no longer hears.
    senders: list[str]
    replaced: list[str]


class Retirement(Struct, forbid_unknown_fields=True):
    source: str


class Renaming(Struct, forbid_unknown_fields=True):
    source: str
    to: str


class Replacement(Struct, forbid_unknown_fields=True):
    source: str
    by: str


class Warnings(Struct):
    warnings: list[Problem]
