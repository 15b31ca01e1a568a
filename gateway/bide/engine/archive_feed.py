"""Gives the windows stored samples, with the outages that a live gateway would have seen."""

import heapq
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from bide.control.controller import Controller
from bide.core.archive import ArchivedSource
from bide.core.life import Stage, Trigger
from bide.core.limits import OVERDUE_PERIODS
from bide.core.rows import by_source
from bide.core.times import NEVER
from bide.engine.coordinator import Coordinator
from bide.engine.life_cycle import LifeCycle
from bide.engine.queries import Queries
from bide.engine.sources import SourceRegistry
from bide.records import Sample, Source, SourceWatermark
from bide.settings import Settings

_start_ms = attrgetter("start_ms")


class ArchiveFeed:
    """Stored samples have been screened and timed, so they go to the windows as they are.

    It looks ahead for each source's silences, and pauses only where one begins or ends. Between
    two pauses no source changes its stage, so the windows take all of the samples in one run.
    A node's summary is given at its start, so that windows wait for it as they do live.
    """

    def __init__(
        self,
        settings: Settings,
        registry: SourceRegistry,
        queries: Queries,
        controller: Controller,
        life_cycle: LifeCycle,
        coordinator: Coordinator,
    ) -> None:
        self._settings = settings
        self._registry = registry
        self._queries = queries
        self._controller = controller
        self._life_cycle = life_cycle
        self._coordinator = coordinator
        self._archived: dict[str, ArchivedSource] = {}
        # By source, the silence after which it is lost.
        self._patience_ms: dict[str, int] = {}
        # A heap of the times at which a source may be lost, go dormant or be heard again.
        self._pauses: list[tuple[int, str]] = []

    def add(self, archived: ArchivedSource, last_ms: int | None, now_ms: int) -> None:
        """With the time of an earlier sample it is known from now on, and else from its first."""
        name = archived.name
        self._archived[name] = archived
        self._patience_ms[name] = self._patience_ms_of(archived)
        if last_ms is not None:
            source = self._describe(archived)
            source.counters.first_ms = min(archived.first_ms or last_ms, last_ms)
            source.counters.last_ms = last_ms
            self._note_heard(source, last_ms)
            self._follow_silence(source, now_ms - 1)
            self._controller.admit(source, now_ms)

    def take(self, samples: Sequence[Sample], until_ms: int) -> None:
        """Take all samples that start before this time, in the order of their starts."""
        runs = by_source(samples)
        for name in self._archived:
            self._plan_pauses(name, runs.get(name, ()), until_ms)
        taken = 0
        while self._pauses and self._pauses[0][0] < until_ms:
            time_ms, name = heapq.heappop(self._pauses)
            first = bisect_left(samples, time_ms, taken, key=_start_ms)
            self._offer(samples[taken:first], time_ms - 1)
            taken, run = first, runs.get(name, ())
            if source := self._registry.sources.get(name):
                self._follow_silence(source, time_ms)
            place = bisect_left(run, time_ms, key=_start_ms)
            if place < len(run) and run[place].start_ms == time_ms:
                self._hear(name, time_ms)
        self._offer(samples[taken:], until_ms - 1)

    def _describe(self, archived: ArchivedSource) -> Source:
        source = self._registry.get(archived.name)
        source.names = archived.names
        return self._registry.update_description(source, archived.description)

    def _patience_ms_of(self, archived: ArchivedSource) -> int:
        source = Source(archived.name, archived.every_ms, archived.on_change)
        former, source.counters.heard_ms = archived.names.former, 0
        source.silence_ms = self._settings.silence_ms_of(source.name, former, archived.silence_ms)
        if archived.silence_ticks is not None:
            due_ms = max(archived.silence_ticks, OVERDUE_PERIODS) * source.tick_ms
            source.watermark = SourceWatermark(0, due_ms)
        return source.lost_from_ms(self._settings.lost_after_ms)

    def _plan_pauses(self, name: str, run: Sequence[Sample], until_ms: int) -> None:
        source, patience_ms = self._registry.sources.get(name), self._patience_ms[name]
        heard_ms = source.heard_ms if source and not source.is_lost else None
        for sample in run:
            if heard_ms is None:
                heapq.heappush(self._pauses, (sample.start_ms, name))
            # The first test is the quicker, and nearly always fails.
            elif sample.time_ms - heard_ms >= patience_ms <= sample.start_ms - heard_ms:
                heapq.heappush(self._pauses, (heard_ms + patience_ms, name))
                heapq.heappush(self._pauses, (sample.start_ms, name))
            heard_ms = sample.time_ms
        if heard_ms is not None:
            lost_ms = min(heard_ms + patience_ms, self._retired_ms(name, heard_ms))
            if lost_ms < until_ms:
                heapq.heappush(self._pauses, (lost_ms, name))

    def _follow_silence(self, source: Source, now_ms: int) -> None:
        """Let the source be lost, and go dormant, if either is due."""
        while source.heard_ms is not None and source.life.stage is not Stage.DORMANT:
            retired_ms = self._retired_ms(source.name, source.heard_ms)
            due_ms = min(self._life_cycle.next_change_ms(source), retired_ms)
            if due_ms > now_ms:
                if source.is_lost:
                    heapq.heappush(self._pauses, (due_ms, source.name))
                return
            trigger = Trigger.STAYED_LOST if source.is_lost else Trigger.OVERDUE
            self._life_cycle.apply(source, trigger, due_ms, now_ms)
            self._coordinator.settle(now_ms)

    def _retired_ms(self, name: str, heard_ms: int) -> int:
        retired_ms = self._archived[name].retired_ms
        return (
            NEVER if retired_ms is None or retired_ms < heard_ms else max(retired_ms, heard_ms + 1)
        )

    def _hear(self, name: str, now_ms: int) -> None:
        known = self._registry.sources.get(name)
        source = known or self._describe(self._archived[name])
        was_dormant = source.life.stage is Stage.DORMANT
        self._note_heard(source, now_ms)
        self._life_cycle.hear(source, now_ms)
        if not known:
            source.counters.first_ms = now_ms
            self._coordinator.admit(source, now_ms)
        elif was_dormant:
            # Its groups may be new, and then have no timers yet.
            self._queries.offer_all(name, (), now_ms - 1)

    def _note_heard(self, source: Source, time_ms: int) -> None:
        source.counters.heard_ms = time_ms
        if self._archived[source.name].silence_ticks is not None:
            lost_ms = time_ms + self._patience_ms[source.name]
            source.watermark = SourceWatermark(time_ms, lost_ms - self._settings.lost_after_ms - 1)

    def _offer(self, samples: Sequence[Sample], now_ms: int) -> None:
        plans = self._queries.plans.values()
        if not any(plan.selection or plan.settles_early for plan in plans):
            self._record(samples)
            self._queries.offer_recorded(samples, now_ms)
            return
        # At any sample, the controller may change its mind or a rule may fire early.
        for sample in samples:
            self._run_timers(sample.start_ms)
            self._record((sample,))
            source = self._registry.sources[sample.source]
            self._queries.offer(sample.source, (sample,), sample.start_ms)
            self._coordinator.observe(source, (sample,), sample.start_ms)
            if self._controller.queries:
                self._coordinator.settle(sample.start_ms)
        self._run_timers(now_ms)

    def _record(self, samples: Sequence[Sample]) -> None:
        for name, run in by_source(samples).items():
            source = self._registry.sources[name]
            self._note_heard(source, run[-1].time_ms)
            self._registry.record(source, run, run[-1].time_ms)

    def _run_timers(self, now_ms: int) -> None:
        while (due_ms := self._controller.due_ms) <= now_ms:
            self._queries.run_due(due_ms - 1, is_idle=True)
            self._controller.advance(due_ms)
            self._coordinator.settle(due_ms)
        self._queries.run_due(now_ms, is_idle=True)
