"""The records that the engine stores and emits. Fields may be added, but never changed."""

from bide.records.results import ClosedBy, ClosedWindow, Cursor, Result, group_name
from bide.records.samples import Block, Digest, Point, Sample
from bide.records.sources import (
    UNKNOWN_PERIOD_MS,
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
    Streak,
    Strikes,
    VirtualSource,
)

__all__ = [
    "UNKNOWN_PERIOD_MS",
    "Block",
    "ClosedBy",
    "ClosedWindow",
    "Cursor",
    "DeviceClock",
    "Digest",
    "Duty",
    "Names",
    "NodeState",
    "Point",
    "Rejection",
    "Result",
    "Sample",
    "Site",
    "Source",
    "SourceCounters",
    "SourceState",
    "SourceWatermark",
    "Streak",
    "Strikes",
    "VirtualSource",
    "group_name",
]
