"""What a question about the past needs of a store."""

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from msgspec import Struct

from bide.core.traits import Traits
from bide.events import Description
from bide.records import Names, Sample


class ArchivedSource(Struct, omit_defaults=True):
    """What is known of a source beside its samples. Exports hold it: fields may only be added."""

    name: str
    every_ms: int | None = None
    on_change: bool = False
    units: dict[str, str] = {}
    tags: dict[str, str] = {}
    traits: Traits = Traits()
    # When it began. A node's first tick counts even if it read nothing, and so stored nothing.
    first_ms: int | None = None
    # The longest that a node may go without a frame. None for a device.
    silence_ticks: int | None = None
    retired_ms: int | None = None
    silence_ms: int | None = None
    names: Names = Names()

    @property
    def description(self) -> Description:
        facts = self.every_ms, self.on_change, self.units, self.tags, self.traits
        return Description(self.name, *facts, silence_ms=self.silence_ms)


class Archive(Protocol):
    """A store's samples at one moment, under the present names of their sources."""

    @property
    def sources(self) -> Mapping[str, ArchivedSource]: ...

    @property
    def pruned_ms(self) -> int:
        """Readings from before this time may have been removed."""

    @property
    def end_ms(self) -> int:
        """The gateway's time at its last commit. All samples are from before it."""

    def in_order(self, names: Collection[str], from_ms: int, to_ms: int) -> Iterator[list[Sample]]:
        """Runs of samples by time, and then by arrival. No run ends within a millisecond."""

    def before(self, name: str, time_ms: int) -> Iterator[Sample]:
        """The latest first."""

    def since(self, name: str, time_ms: int) -> Iterator[Sample]:
        """The earliest first."""
