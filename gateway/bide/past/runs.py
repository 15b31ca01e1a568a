"""Puts an archive's samples in the order in which a query's engine must take them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter

from bide.core.archive import Archive, ArchivedSource
from bide.core.limits import LOOK_BACK_SAMPLES
from bide.core.times import NEVER
from bide.query.plan import Instant, Plan
from bide.records import Digest, Point, Sample

start_of = attrgetter("start_ms")


class Runs:
    """The store places a node's summary at its last tick, but the engine needs it at its first."""

    def __init__(
        self, archive: Archive, plan: Plan, sources: Sequence[ArchivedSource], to_ms: int
    ) -> None:
        self._archive = archive
        self._fields = {field.name for field in plan.fields}
        self._is_instant = isinstance(plan.window, Instant)
        self._sources = sources
        self._nodes = [source for source in sources if source.silence_ticks is not None]
        self._to_ms = to_ms
        # By node, the time of a summary that was taken before its run, because it starts early.
        self._taken_ms: dict[str, int] = {}
        # Whether a rule has been given readings that were guessed from a summary.
        self.has_guessed = False

    def since(self, start_ms: int) -> Iterator[tuple[list[Sample], int]]:
        """Times, each with all samples that start before it, in the order of their starts."""
        waiting = list(self._first_ticks(start_ms))
        if self._is_instant:
            latest = (each for source in self._sources for each in self._latest(source, start_ms))
            waiting += chain.from_iterable(map(self._as_readings, latest))
        stored = self._archive.in_order(
            [each.name for each in self._sources], start_ms, self._to_ms
        )
        runs = ((run, run[-1].time_ms + 1) for run in stored)
        for run, until_ms in chain(runs, [([], self._to_ms)]):
            run = [each for each in run if not (each.rejected and each.is_too_late)]
            if self._nodes or waiting:
                run = self._with_summaries_over(run, until_ms)
                if self._is_instant:
                    run = list(chain.from_iterable(map(self._as_readings, run)))
                run = sorted(waiting + run, key=start_of)
                due = bisect_left(run, until_ms, key=start_of)
                run, waiting = run[:due], run[due:]
            yield run, until_ms

    def _first_ticks(self, start_ms: int) -> Iterator[Sample]:
        """Blank samples for the nodes that began with a missing reading, which is not stored."""
        for node in self._nodes:
            if node.first_ms is not None and node.first_ms >= start_ms:
                first = next(self._archive.since(node.name, node.first_ms), None)
                if first is None or first.start_ms > node.first_ms:
                    yield Sample(node.name, node.first_ms, {})

    def _latest(self, source: ArchivedSource, before_ms: int) -> Iterator[Sample]:
        """The last sample with each of a rule's fields, however old."""
        unseen = self._fields & source.units.keys()
        for sample in islice(self._archive.before(source.name, before_ms), LOOK_BACK_SAMPLES):
            fields = sample.block.digests if sample.block else sample.values
            if not unseen.isdisjoint(fields):
                yield sample
                unseen.difference_update(fields)
            if not unseen:
                return

    def _with_summaries_over(self, run: list[Sample], time_ms: int) -> list[Sample]:
        """Add the summaries that start before this time, and leave out those that were added."""
        taken_ms = self._taken_ms
        run = [each for each in run if each.time_ms > taken_ms.get(each.source, -NEVER)]
        for node in self._nodes:
            later = next(self._archive.since(node.name, time_ms), None)
            is_due = later and later.start_ms < time_ms and later.time_ms < self._to_ms
            if later and is_due and taken_ms.get(node.name) != later.time_ms:
                taken_ms[node.name] = later.time_ms
                run.append(later)
        return run

    def _as_readings(self, sample: Sample) -> list[Sample]:
        """A rule must see a summary's extremes. When they came is a guess, so they are flagged."""
        if not sample.block:
            return [sample]
        moments: dict[int, dict[str, float]] = {sample.start_ms: {}, sample.time_ms: {}}
        for field, digest in sample.block.digests.items():
            for time_ms, value in _likely_readings(digest):
                moments.setdefault(time_ms, {})[field] = value
            self.has_guessed |= field in self._fields
        return [
            Sample(sample.source, time_ms, values, flags=dict.fromkeys(values, ("summarised",)))
            for time_ms, values in moments.items()
        ]


def _likely_readings(digest: Digest) -> Iterator[Point]:
    """Evenly spaced readings that have the summary's count, ends, extremes and mean."""
    (first_ms, first), (last_ms, last) = digest.first, digest.last
    extremes = [each for each in (digest.low, digest.high) if each not in (first, last)]
    others = max(0, digest.count - 2 - len(extremes))
    mean = (digest.total - first - last - sum(extremes)) / max(1, others)
    values = [min(max(mean, digest.low), digest.high)] * others
    for place, extreme in enumerate(extremes, 1):
        values.insert(place * len(values) // (len(extremes) + 1), extreme)
    values = [first, *values, last]
    for place, value in enumerate(values):
        yield first_ms + (last_ms - first_ms) * place // (len(values) - 1), value
