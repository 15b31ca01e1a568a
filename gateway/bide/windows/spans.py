"""A set of instants, held as spans."""

from bisect import bisect_left, bisect_right
from operator import itemgetter

from msgspec import Struct

from bide.core.times import NEVER

_start, _end = itemgetter(0), itemgetter(1)


class SpanSet(Struct, array_like=True):
    """Its spans are in order, and none touches another."""

    spans: list[tuple[int, int]] = []

    def add(self, start_ms: int, end_ms: int) -> None:
        spans = self.spans
        first = bisect_left(spans, start_ms, key=_end)
        last = bisect_right(spans, end_ms, key=_start)
        if first < last:
            start_ms, end_ms = min(start_ms, spans[first][0]), max(end_ms, spans[last - 1][1])
        spans[first:last] = [(start_ms, end_ms)]

    def remove(self, start_ms: int, end_ms: int) -> None:
        spans = self.spans
        first = bisect_right(spans, start_ms, key=_end)
        last = bisect_left(spans, end_ms, key=_start)
        if first < last:
            ends = (spans[first][0], start_ms), (end_ms, spans[last - 1][1])
            spans[first:last] = [each for each in ends if each[0] < each[1]]

    def first_from(self, time_ms: int) -> int:
        """Its first instant at or after this time, or NEVER if it has none."""
        index = bisect_right(self.spans, time_ms, key=_end)
        return max(time_ms, self.spans[index][0]) if index < len(self.spans) else NEVER
