"""A batch comes from another machine, so nothing in it may be able to upset the engine."""

from collections.abc import Collection, Iterable

from bide.core.limits import MAX_MAGNITUDE
from bide.core.times import MAX_DURATION_MS
from bide.events import Description
from bide.forwarding.limits import MAX_NAME_LENGTH
from bide.records import Block, Digest, Sample

# What sums of squares of the largest readings can come to.
_MAX_SUM = 1e250
_MAX_COUNT = 1 << 40
_MAX_LABELS = 1000


def is_sound_description(description: Description) -> bool:
    units, tags, every_ms = description.units, description.tags, description.every_ms
    texts = (description.source, *units, *units.values(), *tags, *tags.values())
    return (
        len(units) + len(tags) <= _MAX_LABELS
        and all(len(each) <= MAX_NAME_LENGTH for each in texts)
        and bool(description.source)
        and (every_ms is None or 0 < every_ms <= MAX_DURATION_MS)
    )


def is_sound_sample(sample: Sample, fields: Collection[str], latest_ms: int) -> bool:
    block = sample.block
    return (
        max(0, latest_ms - MAX_DURATION_MS) <= sample.start_ms <= sample.time_ms <= latest_ms
        and 0 <= sample.skipped <= _MAX_COUNT
        and all(field in fields for field in (*sample.values, *(block.digests if block else ())))
        and _are_within(sample.values.values(), MAX_MAGNITUDE)
        and _are_within(sample.rejected_values.values(), MAX_MAGNITUDE)
        and (block is None or _is_sound_block(block, sample.time_ms))
    )


def _is_sound_block(block: Block, time_ms: int) -> bool:
    counts = (count for reasons in block.rejected.values() for count in reasons.values())
    return (
        time_ms < block.end_ms <= time_ms + MAX_DURATION_MS
        and all(0 <= count <= _MAX_COUNT for count in counts)
        and all(_is_sound_digest(each, block) for each in block.digests.values())
    )


def _is_sound_digest(digest: Digest, block: Block) -> bool:
    squares = (digest.spread, digest.gaps, digest.steps, digest.bends, digest.bend_weight)
    return (
        0 < digest.count <= _MAX_COUNT
        and block.start_ms <= digest.first[0] <= digest.last[0] < block.end_ms
        and _are_within((digest.low, digest.high, digest.first[1], digest.last[1]), MAX_MAGNITUDE)
        and _are_within((digest.total, digest.area, digest.held_area), MAX_MAGNITUDE * _MAX_COUNT)
        and all(0 <= each <= _MAX_SUM for each in squares)
    )


def _are_within(values: Iterable[float], magnitude: float) -> bool:
    return all(abs(value) <= magnitude for value in values)
