"""HOLD: each reading stands until the next, or until its source says that it has no value."""

from collections.abc import Sequence
from typing import Self

from bide.operators.pane import Area, Pane, Span
from bide.operators.tallies import Tally
from bide.records import Digest


class Held(Tally):
    """The steps that held values make, from the first reading or interruption to the last."""

    first_ms: int | None = None
    last_ms: int = 0
    # The value that stands from `last_ms` on. None after an interruption.
    value: float | None = None
    # The area under the steps in value times milliseconds, and for how long there was a value.
    area: float = 0.0
    length_ms: int = 0

    def add(self, times_ms: Sequence[int], values: Sequence[float]) -> None:
        for time_ms, value in zip(times_ms, values, strict=True):
            self._step_to(time_ms, value)

    def interrupt(self, time_ms: int) -> None:
        """There is no value from this time until the next reading."""
        self._step_to(time_ms, None)

    def merge(self, later: Self) -> None:
        if later.first_ms is not None:
            self._step_to(later.first_ms, later.value)
            self.last_ms = later.last_ms
            self.area += later.area
            self.length_ms += later.length_ms

    def load(self, digest: Digest) -> bool:
        self.first_ms, (self.last_ms, self.value) = digest.first[0], digest.last
        self.area, self.length_ms = digest.held_area, digest.last[0] - digest.first[0]
        return True

    def _step_to(self, time_ms: int, value: float | None) -> None:
        if self.first_ms is None:
            self.first_ms = time_ms
        elif self.value is not None:
            self.area += self.value * (time_ms - self.last_ms)
            self.length_ms += time_ms - self.last_ms
        self.last_ms, self.value = time_ms, value


def held_after(pane: Pane) -> float | None:
    """The value that still stands at the end of this pane."""
    held = pane[Held]
    return pane.carry.held if held.first_ms is None else held.value


def held_into(pane: Pane, span: Span) -> float | None:
    """The value from before the window, if it stands for any time within it."""
    first_ms = pane[Held].first_ms
    return pane.carry.held if first_ms is None or first_ms > span.start_ms else None


def held_area(pane: Pane, span: Span) -> Area | None:
    """None if no value stands at any time in the window."""
    held, earlier = pane[Held], held_into(pane, span)
    if earlier is None and pane.first is None:
        return None
    whole = Held()
    if earlier is not None:
        whole.add((min(pane.known_from_ms(span), held.first_ms or span.end_ms),), (earlier,))
    whole.merge(held)
    whole.interrupt(max(whole.last_ms, min(span.end_ms, pane.status.offline_ms or span.end_ms)))
    return Area(whole.area, whole.length_ms)
