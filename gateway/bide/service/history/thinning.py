"""Thins series to a bounded number of points, and keeps their peaks and gaps."""

from collections.abc import Iterable
from copy import copy
from itertools import pairwise

from bide.core.buckets import Bucket, Gap
from bide.core.times import HOUR_MS, MINUTE_MS, SECOND_MS
from bide.service.history.shapes import Series
from bide.service.store.rollups import SeriesKey

# In all series of one chart together.
MOST_POINTS = 50_000
# Round widths keep a chart steady while it is panned. Beyond the last, they double.
_WIDTHS_MS = [
    *(1, 10, 100),
    *(count * unit_ms for unit_ms in (SECOND_MS, MINUTE_MS) for count in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR_MS for hours in (1, 2, 3, 6, 12)),
]


def width_for(length_ms: int, points: int) -> int:
    """The least round width at which a span of this length touches at most so many buckets."""
    needed_ms = length_ms / (points - 2)
    width_ms = next((each for each in _WIDTHS_MS if each >= needed_ms), _WIDTHS_MS[-1])
    while width_ms < needed_ms:
        width_ms *= 2
    return width_ms


class Thinner:
    """Keeps each value as a point of its own while there is room, and from then on merges them."""

    def __init__(self, width_ms: int, points: int, is_thinned: bool = False) -> None:
        self.is_thinned = is_thinned
        self._width_ms = width_ms
        self._points = points
        self._size = 0
        self._whole: dict[SeriesKey, list[tuple[int, Bucket]]] = {}
        # By series, and then by the number of the bucket.
        self._merged: dict[SeriesKey, dict[int, Bucket]] = {}

    @property
    def bucket_ms(self) -> int:
        return self._width_ms if self.is_thinned else 0

    def add(self, time_ms: int, key: SeriesKey, bucket: Bucket) -> None:
        """`time_ms` decides which point the bucket becomes a part of."""
        if self.is_thinned:
            self._merge(key, time_ms // self._width_ms, bucket)
            if self._size > MOST_POINTS and self._size > 2 * len(self._merged):
                self._widen()
            return
        whole = self._whole.setdefault(key, [])
        whole.append((time_ms, bucket))
        self._size += 1
        if len(whole) > self._points or self._size > MOST_POINTS:
            self._start_merging()

    def buckets(self) -> dict[SeriesKey, list[Bucket]]:
        """In order of name and time."""
        found = {key: [each for _, each in whole] for key, whole in self._whole.items()}
        found |= {key: list(merged.values()) for key, merged in self._merged.items()}
        return {key: sorted(found[key], key=lambda each: each.end_ms) for key in sorted(found)}

    def _start_merging(self) -> None:
        whole, self._whole, self._size, self.is_thinned = self._whole, {}, 0, True
        for key, entries in whole.items():
            for time_ms, bucket in entries:
                self.add(time_ms, key, bucket)

    def _widen(self) -> None:
        merged, self._merged, self._size = self._merged, {}, 0
        self._width_ms *= 2
        for key, buckets in merged.items():
            for number in sorted(buckets):
                self._merge(key, number // 2, buckets[number])

    def _merge(self, key: SeriesKey, number: int, bucket: Bucket) -> None:
        buckets = self._merged.setdefault(key, {})
        if number in buckets:
            buckets[number].merge(bucket)
        else:
            buckets[number] = copy(bucket)
            self._size += 1


def gaps_in(buckets: Iterable[Bucket], silence_ms: int) -> list[Gap]:
    """The stretches without a value that are longer than this, between buckets and inside them."""
    buckets = list(buckets)
    between = ((one.end_ms, other.start_ms) for one, other in pairwise(buckets))
    found = (*between, *(bucket.gap for bucket in buckets))
    return sorted(gap for gap in found if gap[1] - gap[0] > silence_ms)


def as_series(group: str, name: str, unit: str, buckets: list[Bucket], silence_ms: int) -> Series:
    return Series(
        *(group, name, unit),
        start_ms=[each.start_ms for each in buckets],
        end_ms=[each.end_ms for each in buckets],
        mean=[each.mean for each in buckets],
        low=[each.low for each in buckets],
        high=[each.high for each in buckets],
        last=[each.last for each in buckets],
        count=[each.count for each in buckets],
        gaps=gaps_in(buckets, silence_ms),
    )
