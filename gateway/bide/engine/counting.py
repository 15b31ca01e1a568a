"""Keeps a source's counters: what it has sent, and how sound each of its fields is."""

from collections import Counter
from collections.abc import Iterable

from bide.core.limits import KEPT_REJECTIONS, MOST_STRIKES
from bide.records import Block, Rejection, Sample, Source, SourceCounters, Strikes

_BETA_MEMORY_READINGS = 16
# A field's usable share moves by this much of the way with each reading.
_SHARE_WEIGHT = 1 / 8
_ALL_USABLE = 0.995
_TOO_OLD = ("too_late", "expired")


def count_samples(counters: SourceCounters, samples: Iterable[Sample], keeps_health: bool) -> None:
    """A replay of a file has nobody to show the health of its fields to, and does without."""
    readings = usable_ticks = 0
    first_ms, last_ms = counters.first_ms, counters.last_ms
    for sample in samples:
        values, time_ms = sample.values, sample.time_ms
        if sample.block:
            values = _count_block(counters, sample.block)
        elif values:
            readings += len(values)
            usable_ticks += 1
        if sample.rejected:
            for reason in sample.rejected.values():
                counters.rejections[reason] = counters.rejections.get(reason, 0) + 1
        if first_ms is None or time_ms < first_ms:
            first_ms = counters.first_ms = sample.start_ms
        is_newest = values and (last_ms is None or time_ms >= last_ms)
        if keeps_health:
            _follow_health(counters, sample, values if is_newest else None)
        if is_newest:
            last_ms = counters.last_ms = time_ms
            counters.latest |= values
    counters.readings += readings
    counters.usable_ticks += usable_ticks


def _follow_health(
    counters: SourceCounters, sample: Sample, newest: dict[str, float] | None
) -> None:
    """`newest` has the sample's values, unless the source has given later ones."""
    if counters.strikes or counters.usable or _has_rejections(sample):
        _count_strikes(counters.strikes, sample)
        _note_rejections(counters, sample)
    if newest and newest.keys() != counters.latest.keys():
        left_behind = (field for field in counters.latest if field not in newest)
        counters.earlier_ms = {field: counters.time_of(field) or 0 for field in left_behind}
    elif newest and counters.earlier_ms:
        counters.earlier_ms = {}


def _has_rejections(sample: Sample) -> bool:
    return bool(sample.rejected or (sample.block and sample.block.rejected))


def _note_rejections(counters: SourceCounters, sample: Sample) -> None:
    good, bad = Counter(sample.values.keys()), Counter[str]()
    found = [
        Rejection(sample.time_ms, field, reason, sample.rejected_values.get(field))
        for field, reason in sample.rejected.items()
    ]
    if block := sample.block:
        good.update({field: digest.count for field, digest in block.digests.items()})
        found += [
            Rejection(sample.time_ms, field, reason, None, count)
            for field, counts in block.rejected.items()
            for reason, count in counts.items()
        ]
    for each in found:
        bad[each.field] += each.readings * (each.reason not in _TOO_OLD)
    if found:
        counters.last_rejections = [*counters.last_rejections, *found][-KEPT_REJECTIONS:]
    for field in good + bad:
        readings = good[field] + bad[field]
        share = good[field] / readings
        before = counters.usable.pop(field, 1.0 if field in counters.latest else share)
        share += (before - share) * (1 - _SHARE_WEIGHT) ** readings
        if share < _ALL_USABLE:
            counters.usable[field] = share


def _count_block(counters: SourceCounters, block: Block) -> dict[str, float]:
    """Returns the last value of each field."""
    counts = [digest.count for digest in block.digests.values()]
    counters.readings += sum(counts)
    counters.usable_ticks += max(counts, default=0)
    for reasons in block.rejected.values():
        for reason, count in reasons.items():
            counters.rejections[reason] = counters.rejections.get(reason, 0) + count
    return {field: digest.last[1] for field, digest in block.digests.items()}


def estimate_beta(source: Source, time_ms: int) -> None:
    """Beta is the inverse of the mean number of ticks between usable readings."""
    counters = source.counters
    if source.every_ms and counters.last_ms is not None and not source.on_change:
        gap = max(1, round((time_ms - counters.last_ms) / source.every_ms))
        mean_gap = 1 / (counters.beta or 1)
        counters.beta = 1 / (mean_gap + (gap - mean_gap) / _BETA_MEMORY_READINGS)


def _count_strikes(strikes: dict[str, Strikes], sample: Sample) -> None:
    balance = Counter(dict.fromkeys(sample.values, -1))
    # A reading that is only too old says nothing against the sensor.
    reasons = {field: why for field, why in sample.rejected.items() if why not in _TOO_OLD}
    balance.update(reasons.keys())
    if block := sample.block:
        balance.subtract({field: digest.count for field, digest in block.digests.items()})
        for field, counts in block.rejected.items():
            balance[field] += sum(counts.values())
            reasons[field] = max(counts, key=counts.__getitem__)
    for field, reason in reasons.items():
        count = strikes[field].count if field in strikes else 0
        strikes[field] = Strikes(count, reason, sample.rejected_values.get(field))
    for field, change in balance.items():
        if found := strikes.get(field):
            found.count = min(found.count + change, MOST_STRIKES)
            if found.count <= 0:
                del strikes[field]
