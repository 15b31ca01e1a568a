"""What windows take in: screened readings, and nodes' summaries of them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import msgspec
from msgspec import Struct

from bide.core.calibration import Calibration
from bide.records.results import ClosedBy

Point = tuple[int, float]

# Few samples have rejections or flags. Empty dictionaries of their own would be most of the rest.
_NONE: Mapping[str, Any] = MappingProxyType({})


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

    def calibrated(self, calibration: Calibration) -> "Digest":
        """The summary that the corrected readings would have given."""
        scale, offset, correct = calibration.scale, calibration.offset, calibration.apply
        (first_ms, first), (last_ms, last) = self.first, self.last
        low, high = sorted((correct(self.low), correct(self.high)))
        return msgspec.structs.replace(
            self,
            total=self.total * scale + self.count * offset,
            spread=self.spread * scale**2,
            low=low,
            high=high,
            first=(first_ms, correct(first)),
            last=(last_ms, correct(last)),
            area=self.area * scale + (last_ms - first_ms) * offset,
            held_area=self.held_area * scale + (last_ms - first_ms) * offset,
            steps=self.steps * scale**2,
            bends=self.bends * scale**2,
        )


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
    rejected: Mapping[str, str] = _NONE
    flags: Mapping[str, tuple[str, ...]] = _NONE
    block: Block | None = None
    # What the rejected fields read, where that is a number.
    rejected_values: Mapping[str, float] = _NONE
    # The ticks of its frame that the controller had the node pass over, which are not loss.
    skipped: int = 0

    @property
    def start_ms(self) -> int:
        return self.block.start_ms if self.block else self.time_ms

    @property
    def is_blank(self) -> bool:
        return not (self.values or self.rejected or self.block or self.skipped)

    @property
    def is_too_late(self) -> bool:
        """Such a sample is stored, but no window sees it."""
        return "too_late" in self.rejected.values()

    def reject(self, field: str, reason: str, value: float | None = None) -> None:
        self.rejected = {**self.rejected, field: reason}
        if value is not None:
            self.rejected_values = {**self.rejected_values, field: value}

    def flag(self, field: str, *flags: str) -> None:
        added = (flag for flag in flags if flag not in self.flags.get(field, ()))
        self.flags = {**self.flags, field: (*self.flags.get(field, ()), *added)}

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
