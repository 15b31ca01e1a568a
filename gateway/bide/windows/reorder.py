"""The reorder buffer: samples that are ahead of the open pane wait here."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from bide.core.times import NEVER
from bide.records import Sample

_time_ms = attrgetter("time_ms")


class ReorderBuffer:
    """Gives samples back in order of time, and those with the same time in order of arrival."""

    UNSAVED = ("_samples", "_times_ms", "_taken", "_is_sorted")

    def __init__(self) -> None:
        # The time of the earliest sample, or NEVER if there is none.
        self.first_ms = NEVER
        self._samples: list[Sample] = []
        self._times_ms: list[int] = []
        # The first so many have been given back. Removing them at once would be quadratic.
        self._taken = 0
        self._is_sorted = True

    @property
    def first(self) -> Sample | None:
        if not self._is_sorted:
            self._sort()
        return self._samples[self._taken] if self.first_ms < NEVER else None

    def waiting(self) -> list[Sample]:
        return self._samples[self._taken :]

    def add(self, samples: Sequence[Sample]) -> None:
        if not samples:
            return
        times_ms = [sample.time_ms for sample in samples]
        ordered = sorted(times_ms)
        if times_ms != ordered or (self._times_ms and ordered[0] < self._times_ms[-1]):
            self._is_sorted = False
        if 2 * self._taken > len(self._samples):
            del self._samples[: self._taken], self._times_ms[: self._taken]
            self._taken = 0
        self._samples += samples
        self._times_ms += times_ms
        self.first_ms = min(self.first_ms, ordered[0])

    def take_before(self, time_ms: int) -> list[Sample]:
        if not self._is_sorted:
            self._sort()
        samples, start = self._samples, self._taken
        end = self._taken = bisect_left(self._times_ms, time_ms, start)
        if end < len(samples):
            self.first_ms = self._times_ms[end]
        else:
            self._samples, self._times_ms, self._taken, self.first_ms = [], [], 0, NEVER
        return samples[start:end]

    def _sort(self) -> None:
        self._samples = sorted(self.waiting(), key=_time_ms)
        self._times_ms = list(map(_time_ms, self._samples))
        self._taken, self._is_sorted = 0, True
