"""Window assigners: where panes are cut, and which windows end there."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bide.core import limits
from bide.core.times import NEVER
from bide.operators.pane import Pane, Span
from bide.records import UNKNOWN_PERIOD_MS, ClosedBy, ClosedWindow, Sample
from bide.windows.context import Context
from bide.windows.members import Members
from bide.windows.progress import Progress
from bide.windows.reorder import ReorderBuffer
from bide.windows.stream import Stream


class Assigner(ABC):
    """Decides the bounds of one group's panes and windows. It holds no readings itself.

    The streams take the samples from `pane_start_ms` up to `cut_ms`. When the watermark has passed
    `cut_ms`, the group calls `reach_cut`. If that moves `pane_start_ms`, the group closes the
    streams' panes.
    """

    # Set if its windows' bounds do not depend on the readings.
    has_fixed_bounds = False

    def __init__(self, context: Context, members: Members, progress: Progress) -> None:
        self.pane_start_ms = self.cut_ms = NEVER
        # The open window does not wait for a node beyond this time.
        self.deadline_ms = NEVER
        self._context = context
        self._members = members
        self._progress = progress

    @property
    def is_open(self) -> bool:
        return self.cut_ms < NEVER

    @property
    @abstractmethod
    def window_start_ms(self) -> int:
        """The start of the next window to close."""

    @property
    @abstractmethod
    def patience_ms(self) -> int:
        """How long the first window should wait for a source's period to become known."""

    @property
    def overlap_ms(self) -> int:
        """How long after its end a pane is still a part of new windows, at most."""
        return 0

    @property
    def tick_ms(self) -> int:
        """The shortest period among the sources."""
        streams = self._members.streams
        periods = filter(None, (stream.source.every_ms for stream in streams))
        return min(periods, default=UNKNOWN_PERIOD_MS)

    @abstractmethod
    def save(self) -> Any: ...

    @abstractmethod
    def load(self, state: Any) -> None: ...

    @abstractmethod
    def open(self, time_ms: int) -> None:
        """Open the first window at or around this time."""

    def prepare(self, stream: Stream) -> None:  # noqa: B027
        """A stream is about to take its first sample."""

    def count(self, stream: Stream, samples: Sequence[Sample], usable: int) -> None:  # noqa: B027
        """A stream has taken these samples, which held so many usable readings."""

    def on_members_changed(self) -> None:  # noqa: B027
        """A member has been lost or has left."""

    @abstractmethod
    def reach_cut(self, quiet_until_ms: int, buffer: ReorderBuffer) -> ClosedWindow | None:
        """Set the next cut, and return the window that ends at this one, if any.

        No sample lies between this cut and `quiet_until_ms`.
        """

    @abstractmethod
    def close_last(self) -> ClosedWindow | None:
        """The input is over. Close the window that is under way, if it is worth reporting."""

    @abstractmethod
    def windows_after(self, time_ms: int) -> Iterator[ClosedWindow]:
        """The closed windows that end after this time and may be revised, in order."""

    def open_window_at(self, time_ms: int) -> tuple[Span, int]:
        """The first window that ends after this time, and the end of the pane that holds it.

        Both ends are NEVER if they are not known in advance.
        """
        return Span(min(self.window_start_ms, time_ms), NEVER), NEVER

    @abstractmethod
    def pane_at(self, time_ms: int) -> Span | None:
        """The closed pane that holds this time, or None if no window can use it."""

    @abstractmethod
    def windows_over(self, span: Span) -> list[ClosedWindow]:
        """Windows for the readings in this span, which a step of the clock has left behind."""

    def pivot(self, window: Span, stream: Stream) -> int:
        """Where `Sliding` splits this window."""
        return window.start_ms

    def extend_back(self, time_ms: int) -> int:
        """For a late reading: the time up to which the windows after it must be reported too."""
        return time_ms + 1

    def flags_of(self, closed_by: ClosedBy, panes: Mapping[Stream, Pane]) -> tuple[str, ...]:
        return ()

    def _window(self, span: Span, closed_by: ClosedBy, *flags: str) -> ClosedWindow:
        return ClosedWindow(self._context.name, self._progress.series, *span, closed_by, flags)

    @property
    def _most_empty_windows(self) -> int:
        is_live = self._context.settings.live
        return limits.EMPTY_WINDOWS_LIVE if is_live else limits.EMPTY_WINDOWS_IN_FILES
