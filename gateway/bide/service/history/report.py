"""Works out a report on a span: how each source's fields kept, and what went wrong."""

import heapq
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta, tzinfo
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from bide.alarms.wording import title_of
from bide.core.archive import ArchivedSource
from bide.core.buckets import Bucket, Gap, buckets_of
from bide.core.globs import matches
from bide.core.limits import LOOK_BACK_SAMPLES
from bide.core.times import (
    HOUR_MS,
    NEVER,
    format_time,
    parse_span,
    parse_time,
    parse_zone,
    to_datetime,
    to_ms,
)
from bide.errors import UsageError, suggest
from bide.service.history.charts import silence_ms
from bide.service.history.ranges import Range, implied_range, plain_rules
from bide.service.history.shapes import Series
from bide.service.history.thinning import Thinner, as_series, width_for
from bide.service.store.alarms import AlarmFilter
from bide.service.store.archive import StoredArchive
from bide.service.store.reader import StoreReader
from bide.service.store.rollups import RollupReader, SeriesKey, ceil
from bide.settings import Settings

_CHART_POINTS = 400
_LISTED_GAPS = 5


class FieldReport(Struct):
    name: str
    unit: str
    readings: int
    minimum: float | None
    mean: float | None
    maximum: float | None
    range: Range | None
    # The second is the time for which only a summary is left, with values on both sides of a bound.
    out_of_range_ms: int | None
    maybe_out_of_range_ms: int | None
    # The share of the span's ticks that have a usable reading. None if it has no period.
    coverage: float | None
    gaps: int
    gap_ms: int
    longest_gaps: list[Gap]
    chart: Series
    # Whether its source reports on change. Its mean is then weighted by time.
    is_held: bool


class ReportedAlarm(Struct):
    id: int
    title: str
    opened_ms: int
    acknowledged_ms: int | None
    closed_ms: int | None


class SourceReport(Struct):
    name: str
    fields: list[FieldReport]
    alarms: list[ReportedAlarm]


class Report(Struct):
    zone: str
    from_ms: int
    to_ms: int
    sources: list[SourceReport]
    # Those that are about no source, such as a failing output.
    other_alarms: list[ReportedAlarm]
    notes: list[str]


def report_span(
    month: str | None, start: int | str | None, end: int | str | None, zone: tzinfo, now_ms: int
) -> tuple[int, int]:
    """A month, a span, or else the last whole month."""
    if month is None and start is not None:
        return parse_span(start, now_ms if end is None else end, zone, now_ms)
    if start is not None or end is not None:
        raise UsageError("give either a month, or the start of a span and perhaps its end")
    if month is None:
        month = f"{to_datetime(now_ms, zone).replace(day=1) - timedelta(days=1):%Y-%m}"
    if not re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", month):
        raise UsageError(f"{month[:80]!r} is not a month; write one like 2026-03")
    from_ms = parse_time(month, zone, now_ms)
    return from_ms, to_ms((to_datetime(from_ms, zone) + timedelta(days=31)).replace(day=1))


def make_report(
    store: StoreReader,
    settings: Settings,
    span: tuple[int, int],
    glob: str,
    ranges: Mapping[str, Range],
    now_ms: int,
) -> Report:
    """Time in which the gateway was stopped counts as a gap, but time still to come does not."""
    archive, zone = StoredArchive(store), parse_zone(settings.zone)
    from_ms, to_ms = span[0], min(span[1], max(now_ms, archive.end_ms))
    if from_ms >= to_ms:
        raise UsageError(f"there is nothing to report yet from {format_time(from_ms, zone)}")
    sources = _sources(archive, glob, ranges, from_ms, to_ms)
    rules = plain_rules(store.queries())
    followers = {
        name: {
            field: _FieldFollower(
                source, ranges.get(field) or implied_range(rules, name, field), from_ms
            )
            for field in source.units
        }
        for name, source in sources.items()
    }
    for source in (each for each in sources.values() if each.on_change):
        _hold_earlier_values(archive, source.name, followers[source.name], from_ms)
    width_ms = width_for(to_ms - from_ms, _CHART_POINTS)
    charts = {name: Thinner(width_ms, _CHART_POINTS) for name in sources}
    for time_ms, name, field, bucket in _buckets(store, archive, list(sources), from_ms, to_ms):
        if follower := followers[name].get(field):
            follower.add(bucket)
            charts[name].add(time_ms, SeriesKey(name, field), bucket)
    alarms = _alarms(store, from_ms, to_ms)
    reports = []
    for name in sorted(sources):
        points = charts[name].buckets()
        fields = [
            follower.report(field, points.get(SeriesKey(name, field), []), to_ms)
            for field, follower in sorted(followers[name].items())
        ]
        reports.append(SourceReport(name, fields, alarms.get(name, [])))
    notes = []
    if to_ms < span[1]:
        notes.append(f"The span is not over: this covers it until {format_time(to_ms, zone)}.")
    if from_ms < archive.pruned_ms:
        notes.append(
            f"The readings from before {format_time(archive.pruned_ms, zone)} have been pruned."
            " For that time, this uses each hour's count, minimum, mean and maximum."
        )
    if not sources:
        notes.append("No source had been heard by the end of this span.")
    return Report(settings.zone, from_ms, to_ms, reports, alarms.get(None, []), notes)


class _FieldFollower:
    """Follows one field through the span. A reading stands until the next, but not over a gap."""

    def __init__(self, source: ArchivedSource, limits: Range | None, from_ms: int) -> None:
        self._source = source
        self._range = limits
        self._low, self._high = (limits or Range()).bounds
        self._silence_ms = silence_ms(source)
        self._from_ms = from_ms
        self._total: Bucket | None = None
        self._last: Bucket | None = None
        self._held: list[Bucket] = []
        # The time in range, out of range, and not known to be either.
        self._judged_ms: dict[bool | None, int] = {True: 0, False: 0, None: 0}
        self._held_area = 0.0
        self._gaps = self._gap_ms = 0
        # A heap of lengths and gaps.
        self._longest: list[tuple[int, Gap]] = []

    def hold(self, value: float) -> None:
        """A source that reports on change had this value when the span began."""
        self._last = Bucket.of(self._from_ms, self._from_ms, value)
        self._total, self._held = replace(self._last, count=0, total=0), [self._last]

    def add(self, bucket: Bucket) -> None:
        self._pass_to(bucket.start_ms)
        if bucket.count > 1:
            length_ms = bucket.end_ms - max(bucket.start_ms, self._from_ms)
            self._stand(bucket, length_ms - self._note_gap(*bucket.gap))
        self._last = bucket
        if self._total:
            self._total.merge(bucket)
        else:
            self._total = replace(bucket)

    def report(self, field: str, points: list[Bucket], to_ms: int) -> FieldReport:
        source, total = self._source, self._total
        to_ms = min(to_ms, source.retired_ms or NEVER)
        self._pass_to(to_ms)
        mean = total.mean if total and total.count else None
        if source.on_change and (known_ms := sum(self._judged_ms.values())):
            mean = self._held_area / known_ms
        coverage = None
        if source.every_ms and not source.on_change:
            ticks = max(1, (to_ms - self._from_ms) // source.every_ms)
            coverage = min(1, (total.count if total else 0) / ticks)
        unit, gaps = source.units[field], sorted(gap for _, gap in self._longest)
        chart = as_series(source.name, field, unit, [*self._held, *points], self._silence_ms)
        if points and not source.on_change:
            edges = (self._from_ms, points[0].start_ms), (points[-1].end_ms, to_ms)
            chart.gaps += [gap for gap in edges if gap[1] - gap[0] > self._silence_ms]
        return FieldReport(
            *(field, unit, total.count if total else 0),
            *(total.low if total else None, mean, total.high if total else None),
            range=self._range,
            out_of_range_ms=self._judged_ms[False] if self._range else None,
            maybe_out_of_range_ms=self._judged_ms[None] if self._range else None,
            coverage=coverage,
            gaps=self._gaps,
            gap_ms=self._gap_ms,
            longest_gaps=gaps,
            chart=chart,
            is_held=source.on_change,
        )

    def _pass_to(self, time_ms: int) -> None:
        if (last := self._last) is None:
            self._note_gap(self._from_ms, time_ms)
        elif time_ms > last.end_ms:
            standing = last if last.count == 1 else Bucket.of(last.end_ms, last.end_ms, last.last)
            self._stand(standing, time_ms - last.end_ms - self._note_gap(last.end_ms, time_ms))

    def _note_gap(self, last_ms: int, next_ms: int) -> int:
        """Returns the length of the gap between these times, or 0 if they are close enough."""
        if next_ms - last_ms <= self._silence_ms:
            return 0
        is_first = self._last is None and last_ms == self._from_ms
        start_ms = last_ms if is_first else last_ms + (self._source.every_ms or self._silence_ms)
        self._gaps += 1
        self._gap_ms += next_ms - start_ms
        heapq.heappush(self._longest, (next_ms - start_ms, (start_ms, next_ms)))
        if len(self._longest) > _LISTED_GAPS:
            heapq.heappop(self._longest)
        return next_ms - start_ms

    def _stand(self, bucket: Bucket, length_ms: int) -> None:
        is_in: bool | None = self._low <= bucket.low and bucket.high <= self._high
        if not (is_in or bucket.high < self._low or bucket.low > self._high):
            is_in = None
        self._judged_ms[is_in] += length_ms
        self._held_area += bucket.mean * length_ms


def _sources(
    archive: StoredArchive, glob: str, ranges: Mapping[str, Range], from_ms: int, to_ms: int
) -> dict[str, ArchivedSource]:
    """A source that was silent for the whole span is kept, since that is worth knowing."""
    matching = [each for each in archive.sources.values() if matches(each.name, glob)]
    if archive.sources and not matching:
        raise UsageError(f"no source matches {glob[:80]!r}; {suggest(glob, archive.sources)}")
    fields = {field for source in matching for field in source.units}
    for field in ranges.keys() - fields:
        raise UsageError(f"no source has the field {field!r}; {suggest(field, fields)}")

    def was_there(source: ArchivedSource) -> bool:
        if source.first_ms is None:
            first = next(archive.since(source.name, from_ms), None)
            return first is not None and first.time_ms < to_ms
        return source.first_ms < to_ms and from_ms < (source.retired_ms or NEVER)

    return {source.name: source for source in matching if was_there(source)}


def _hold_earlier_values(
    archive: StoredArchive, name: str, followers: Mapping[str, _FieldFollower], from_ms: int
) -> None:
    unseen = set(followers)
    for sample in islice(archive.before(name, from_ms), LOOK_BACK_SAMPLES):
        for field in unseen & sample.values.keys():
            followers[field].hold(sample.values[field])
            unseen.remove(field)
        if not unseen:
            return


def _buckets(
    store: StoreReader, archive: StoredArchive, names: list[str], from_ms: int, to_ms: int
) -> Iterable[tuple[int, str, str, Bucket]]:
    """Each source's values in order of time: hourly where they were pruned, and then one by one."""
    kept_from_ms = max(from_ms, min(to_ms, ceil(archive.pruned_ms, HOUR_MS)))
    rollups = RollupReader(store)
    for name in names:
        hours = rollups.of_source(name, HOUR_MS, from_ms, kept_from_ms)
        for time_ms, key, bucket in sorted(hours, key=lambda each: each[2].start_ms):
            yield time_ms, name, key.name, bucket
    for run in archive.in_order(names, kept_from_ms, to_ms):
        for sample in run:
            for field, bucket in buckets_of(sample):
                yield sample.time_ms, sample.source, field, bucket


def _alarms(store: StoreReader, from_ms: int, to_ms: int) -> dict[str | None, list[ReportedAlarm]]:
    """By source, the oldest first. A store of version 1 has none."""
    found: dict[str | None, list[ReportedAlarm]] = {}
    stored = store.alarms.history(AlarmFilter(from_ms, to_ms)) if store.alarms.last_id else []
    for alarm in reversed(stored):
        times_ms = alarm.raised_ms, alarm.acknowledged_ms, alarm.closed_ms
        for name in alarm.sources or [None]:
            found.setdefault(name, []).append(ReportedAlarm(alarm.id, title_of(alarm), *times_ms))
    return found
