"""Buckets: what a chart or a report needs to know of the values in a stretch of time."""

from collections.abc import Iterator

from msgspec import Struct

from bide.records import Sample

Gap = tuple[int, int]


class Bucket(Struct, array_like=True, gc=False):
    """One or more values of one series. The store holds these, so fields may only be added."""

    # The times of its first and last reading, or the outer bounds of its results' windows.
    start_ms: int
    end_ms: int
    count: int
    total: float
    low: float
    high: float
    last: float
    # The longest stretch inside it that has no value.
    gap: Gap = (0, 0)

    @classmethod
    def of(cls, start_ms: int, end_ms: int, value: float) -> "Bucket":
        return cls(start_ms, end_ms, 1, value, value, value, value)

    @property
    def mean(self) -> float:
        return self.total / self.count

    def merge(self, other: "Bucket") -> None:
        """Take in another bucket. If the two overlap in time, a gap may come out too short."""
        if other.start_ms >= self.end_ms:
            gaps = self.gap, other.gap, (self.end_ms, other.start_ms)
        else:
            between = other.end_ms, self.start_ms
            gaps = _outside(self.gap, other), _outside(other.gap, self), between
        self.gap = max(gaps, key=_length_ms)
        self.last = other.last if other.end_ms >= self.end_ms else self.last
        self.start_ms = min(self.start_ms, other.start_ms)
        self.end_ms = max(self.end_ms, other.end_ms)
        self.count += other.count
        self.total += other.total
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)


def buckets_of(sample: Sample) -> Iterator[tuple[str, Bucket]]:
    """One for each field that has a usable value."""
    for field, value in sample.values.items():
        yield field, Bucket.of(sample.time_ms, sample.time_ms, value)
    for field, digest in sample.block.digests.items() if sample.block else ():
        span = digest.first[0], digest.last[0]
        values = digest.total, digest.low, digest.high, digest.last[1]
        yield field, Bucket(*span, digest.count, *values)


def _length_ms(gap: Gap) -> int:
    return gap[1] - gap[0]


def _outside(gap: Gap, bucket: Bucket) -> Gap:
    """The longest part of a gap that the bucket does not reach into."""
    before, after = (gap[0], min(gap[1], bucket.start_ms)), (max(gap[0], bucket.end_ms), gap[1])
    return max(before, after, (0, 0), key=_length_ms)
