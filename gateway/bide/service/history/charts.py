"""Charts of a source's readings and of a query's results, over any span."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

from bide.core.archive import ArchivedSource
from bide.core.buckets import Bucket, buckets_of
from bide.core.limits import OVERDUE_PERIODS, UNKNOWN_PERIOD_SILENCE_MS
from bide.core.times import HOUR_MS, NEVER, format_time, parse_zone
from bide.errors import UsageError, suggest
from bide.past import Past
from bide.query.parser import parse
from bide.query.plan import Enough, Instant, Last, Plan, Range
from bide.query.result_units import unit_of
from bide.records import UNKNOWN_PERIOD_MS, Result, Source, group_name
from bide.service.history.shapes import Chart
from bide.service.history.thinning import MOST_POINTS, Thinner, as_series, width_for
from bide.service.store.archive import StoredArchive, archived
from bide.service.store.reader import StoreReader
from bide.service.store.rollups import (
    HALF_DAY_MS,
    RollupReader,
    SeriesKey,
    bucket_of,
    ceil,
    floor,
    key_of,
)
from bide.settings import Settings

# Enough to find the state of a quiet group behind the results of one that chatters.
_LEAST_NEIGHBOURS_READ = 1000

_Placed = tuple[int, SeriesKey, Bucket]


def readings_chart(
    store: StoreReader,
    settings: Settings,
    name: str,
    field: str | None,
    span: tuple[int, int],
    points: int,
) -> Chart:
    """Where a point covers an hour or more, the span is widened to whole rollups."""
    archive, rollups = StoredArchive(store), RollupReader(store)
    source = _find_source(store, archive, name)
    if field is not None and field not in source.units:
        raise UsageError(f"{name!r} has no field {field!r}; {suggest(field, source.units)}")
    from_ms, to_ms = span
    width_ms = width_for(to_ms - from_ms, points)
    rollup_ms, notes = _rollup_ms(width_ms), []
    if width_ms >= HOUR_MS:
        from_ms, to_ms = floor(from_ms, rollup_ms), ceil(to_ms, rollup_ms)
        rolled_until_ms = to_ms
    else:
        rolled_until_ms = max(from_ms, min(to_ms, ceil(archive.pruned_ms, HOUR_MS)))
        if from_ms < archive.pruned_ms:
            pruned = format_time(archive.pruned_ms, parse_zone(settings.zone))
            notes = [
                f"The readings from before {pruned} have been pruned, so each point is an hour."
            ]
    thinner = Thinner(width_ms, points, is_thinned=from_ms < rolled_until_ms)
    placed: list[Iterable[_Placed]] = [_readings(archive, name, rolled_until_ms, to_ms, 0)]
    if from_ms < rolled_until_ms:
        from_ms = floor(from_ms, rollup_ms)
        placed[:0] = (
            rollups.of_source(name, rollup_ms, from_ms, rolled_until_ms),
            _readings(archive, name, from_ms, rolled_until_ms, rollups.last_reading_id),
        )
    for part in placed:
        for time_ms, key, bucket in part:
            if field in (None, key.name):
                thinner.add(time_ms, key, bucket)
    series = [
        as_series(name, key.name, source.units.get(key.name, ""), buckets, silence_ms(source))
        for key, buckets in thinner.buckets().items()
    ]
    return Chart(from_ms, to_ms, thinner.bucket_ms, series, notes=notes)


def results_chart(
    store: StoreReader,
    name: str,
    text: str,
    group: str | None,
    span: tuple[int, int],
    points: int,
) -> Chart:
    """The stored results that the query's present text could have given."""
    plan = parse(text, name)
    sources = [Source(each.name, each.every_ms, units=each.units) for each in store.sources()]
    chart = _chart_within(store, name, plan, sources, group, span, points)
    groups = len(sources) if plan.group_by else 1
    count = max(_LEAST_NEIGHBOURS_READ, 2 * groups * len(plan.outputs))
    before = store.latest_results(name, count, until_ms=chart.from_ms)
    after = list(islice(store.results_between(name, chart.to_ms, NEVER, group), count))
    lines = _Lines(plan, sources, group, Thinner(1, points))
    chart.neighbours = lines.last_of_each(before) + lines.last_of_each(reversed(after))
    return chart


def _chart_within(
    store: StoreReader,
    name: str,
    plan: Plan,
    sources: list[Source],
    group: str | None,
    span: tuple[int, int],
    points: int,
) -> Chart:
    from_ms, to_ms = span
    width_ms = width_for(to_ms - from_ms, points)
    lines = _Lines(plan, sources, group, Thinner(width_ms, points))
    if width_ms < HOUR_MS:
        lines.add_results(store.results_between(name, from_ms, to_ms, group))
        return lines.chart(from_ms, to_ms)
    if lines.add_while_whole(store.results_between(name, from_ms, to_ms, group)):
        return lines.chart(from_ms, to_ms)
    lines = _Lines(plan, sources, group, Thinner(width_ms, points, is_thinned=True))
    rollups, rollup_ms = RollupReader(store), _rollup_ms(width_ms)
    from_ms, to_ms = floor(from_ms, rollup_ms), ceil(to_ms, rollup_ms)
    valid_ms = max(from_ms, min(to_ms, rollups.valid_until_ms(name)))
    hourly_from_ms = floor(valid_ms, rollup_ms)
    lines.add(rollups.of_query(name, rollup_ms, from_ms, hourly_from_ms))
    lines.add(rollups.of_query(name, HOUR_MS, hourly_from_ms, valid_ms))
    lines.add_results(store.results_between(name, valid_ms, to_ms, group))
    return lines.chart(from_ms, to_ms)


def draft_chart(
    store: StoreReader, settings: Settings, name: str, text: str, span: tuple[int, int], points: int
) -> Chart:
    """The results that a query would have given."""
    past = Past(StoredArchive(store), settings, {name: text}, *span)
    (query,) = past.queries
    thinner = Thinner(width_for(span[1] - span[0], points), points)
    lines = _Lines(query.plan, query.sources, None, thinner)
    lines.add_results(each for step in query.steps_with_state() for each in step.results)
    chart = lines.chart(*span)
    chart.notes = past.notes
    return chart


def silence_ms(source: ArchivedSource) -> int:
    """A longer silence is a gap. A source that reports on change has none."""
    if source.on_change:
        return NEVER
    return OVERDUE_PERIODS * source.every_ms if source.every_ms else UNKNOWN_PERIOD_SILENCE_MS


class _Lines:
    """Collects the series of one query's chart."""

    def __init__(self, plan: Plan, sources: list[Source], group: str | None, thinner: Thinner):
        self._plan = plan
        self._sources = [each for each in sources if plan.selects(each.name)]
        self._group = group
        self._thinner = thinner
        self._units = {each.name: unit_of(plan, each, sources) for each in plan.outputs}
        # None for a series of an earlier text or of another group.
        self._groups: dict[SeriesKey, str | None] = {}
        self._results: list[Result] = []

    def add(self, placed: Iterable[_Placed]) -> None:
        for time_ms, key, bucket in placed:
            if self._group_of(key) is not None:
                self._thinner.add(time_ms, key, bucket)

    def add_results(self, results: Iterable[Result]) -> None:
        for result in results:
            if self._group_of(key := key_of(result)) is not None:
                if bucket := bucket_of(result):
                    self._thinner.add(bucket.end_ms - 1, key, bucket)
                if self._is_whole:
                    self._results.append(result)

    def add_while_whole(self, results: Iterator[Result]) -> bool:
        """Returns whether all were added without thinning."""
        while self._is_whole:
            if not (some := list(islice(results, 100))):
                return True
            self.add_results(some)
        return False

    def last_of_each(self, results: Iterable[Result]) -> list[Result]:
        last = {key_of(result): result for result in results}
        return [result for key, result in last.items() if self._group_of(key) is not None]

    def chart(self, from_ms: int, to_ms: int) -> Chart:
        silence_ms = self._silence_ms()
        series = [
            as_series(self._group_of(key) or "", key.name, self._units[key.name], each, silence_ms)
            for key, each in self._thinner.buckets().items()
        ]
        results = self._results if self._is_whole else None
        return Chart(from_ms, to_ms, self._thinner.bucket_ms, series, results)

    @property
    def _is_whole(self) -> bool:
        return not self._thinner.is_thinned and len(self._results) <= MOST_POINTS

    def _group_of(self, key: SeriesKey) -> str | None:
        if key not in self._groups:
            tags = json.loads(key.tags or "{}")
            grouped_by = {*tags, *(["source"] if key.source else [])}
            group = group_name(key.source, tags)
            fits = key.name in self._units and grouped_by == set(self._plan.group_by)
            self._groups[key] = group if fits and self._group in (None, group) else None
        return self._groups[key]

    def _silence_ms(self) -> int:
        """How far apart two windows may be without a gap between them."""
        window = self._plan.window
        tick_ms = max((each.tick_ms for each in self._sources), default=UNKNOWN_PERIOD_MS)
        if isinstance(window, Instant):
            return NEVER
        if isinstance(window, Last):
            return (OVERDUE_PERIODS + max(0, window.slide - window.readings)) * tick_ms
        if isinstance(window, Enough):
            return 0
        length_ms = window.length.ms(tick_ms) if isinstance(window, Range) else NEVER
        spacing_ms = window.slide.ms(tick_ms) - length_ms
        # Daylight saving, or a short month, can stretch the space between two windows.
        return spacing_ms + length_ms // 2 if spacing_ms > 0 else 0


def _rollup_ms(width_ms: int) -> int:
    return HALF_DAY_MS if width_ms >= HALF_DAY_MS else HOUR_MS


def _find_source(store: StoreReader, archive: StoredArchive, name: str) -> ArchivedSource:
    """Only a source that the gateway has forgotten needs a search through the samples."""
    known = next((archived(each) for each in store.sources() if each.name == name), None)
    if source := known or archive.sources.get(name):
        return source
    raise UsageError(f"there is no source {name[:80]!r}; {suggest(name[:80], archive.sources)}")


def _readings(
    archive: StoredArchive, name: str, from_ms: int, to_ms: int, after_id: int
) -> Iterator[_Placed]:
    for run in archive.in_order([name], from_ms, to_ms, after_id) if from_ms < to_ms else ():
        for sample in run:
            for field, bucket in buckets_of(sample):
                yield sample.time_ms, SeriesKey(name, field), bucket
