"""Runs a query over a span of an archive, on an engine of its own.

The results are those that a gateway would have given, had it run the query all along and had every
reading arrived on time. So the engine starts before the span, by as much as the query needs.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from bide.core.archive import Archive
from bide.core.globs import matches
from bide.core.times import DAY_MS, NEVER, format_time, parse_zone
from bide.engine import Engine
from bide.events import End, SetQuery
from bide.past.memory import Memory
from bide.past.runs import Runs, start_of
from bide.query.parser import parse, rename_sources
from bide.query.plan import Enough, Instant, Last, Plan, Range, Since
from bide.query.warnings import rule_warnings
from bide.records import ClosedWindow, Result, Sample, Source, group_name
from bide.replay import check_against
from bide.settings import Settings
from bide.windows.memory import check_room
from bide.windows.schedule import schedule_for

# A margin remembers its signal's usual step over a few panes. After so many, it has settled.
_LEAD_IN_SLIDES = 48
# One step closes at most so many windows of a group, which bounds the results in memory.
_SLIDES_IN_A_STEP = 200


class Step(NamedTuple):
    """The windows that have closed since the last step, and how far the query has got."""

    windows: list[tuple[ClosedWindow, Sequence[Result]]]
    results: list[Result]
    done_ms: int


class PastQuery:
    """One query over [from_ms, to_ms). It gives the windows that end in that span, or at its end.

    A window that is still open at the end is given as far as it goes, closed by "end".
    """

    def __init__(
        self, archive: Archive, settings: Settings, name: str, text: str, from_ms: int, to_ms: int
    ) -> None:
        self.name = name
        sources = archive.sources.values()
        former = {old: each.name for each in sources for old in each.names.former}
        self.plan = parse(rename_sources(parse(text, name).text, former), name)
        self.from_ms = max(from_ms, archive.pruned_ms)
        self.to_ms = min(to_ms, archive.end_ms)
        # Whether any result so far rests on a node's summary that could not stand in for readings.
        self.is_summarised = False
        self.share_done = 0.0
        self._archive = archive
        self._settings = replace(settings, live=False, is_archive=True)
        everyone = described(archive, settings)
        if everyone:
            check_against(name, self.plan, everyone)
        self.sources = [each for each in everyone if is_needed(self.plan, each)]
        self.warnings = rule_warnings(name, self.plan, settings, self.sources)
        check_room(name, {name: self.plan}, self.sources)
        self.archived = [archive.sources[each.name] for each in self.sources]
        nodes = (
            each for each in self.sources if archive.sources[each.name].silence_ticks is not None
        )
        is_timed = not isinstance(self.plan.window, Instant | Last)
        self._group_of_node = {each.name: _group_of(self.plan, each) for each in nodes if is_timed}
        # By group: where each summary in the open windows starts, and where it is placed.
        self._summaries: dict[str, list[tuple[int, int]]] = {}
        self._tick_ms = max((each.tick_ms for each in self.sources), default=1)

    def __iter__(self) -> Iterator[Result]:
        return (result for step in self.steps() for result in step.results)

    def steps(self, with_lead_in: bool = False) -> Iterator[Step]:
        """`with_lead_in` adds the results from before the span, which tell a rule's state."""
        if self.from_ms >= self.to_ms:
            return
        start_ms, memory = self._start_ms(), Memory(self._archive)
        engine = self._start_engine(start_ms, memory)
        after_ms = -NEVER if with_lead_in else self.from_ms
        runs = Runs(self._archive, self.plan, self.archived, self.to_ms)
        for samples, until_ms in runs.since(start_ms):
            self._note_summaries(samples, engine.now_ms)
            self.is_summarised |= runs.has_guessed
            while True:
                due_ms = min(engine.due_ms, samples[0].start_ms if samples else NEVER)
                stop_ms = min(until_ms, max(due_ms, engine.now_ms) + self._stride_ms())
                taken = bisect_left(samples, stop_ms, key=start_of)
                effects = engine.step_archive(samples[:taken], stop_ms)
                yield self._step(memory.take_windows(), effects, after_ms, stop_ms)
                samples = samples[taken:]
                if stop_ms == until_ms:
                    break
        effects = engine.step(self.to_ms - 1, End())
        yield self._step(memory.take_windows(), effects, after_ms, self.to_ms)

    def steps_with_state(self) -> Iterator[Step]:
        """A threshold gives only changes, so this restates how it stood at the span's start."""
        rule, from_ms = self.plan.window, self.from_ms
        if not isinstance(rule, Instant) or rule.followed_by:
            yield from self.steps()
            return
        states: dict[str, tuple[ClosedWindow, Sequence[Result]]] = {}
        for step in self.steps(with_lead_in=True):
            states |= {each[0].group: each for each in step.windows if each[0].end_ms <= from_ms}
            windows = [each for each in step.windows if each[0].end_ms > from_ms]
            if step.done_ms > from_ms:
                changed = {window.group for window, _ in windows if window.start_ms == from_ms}
                windows[:0] = (self._restated(*states[key]) for key in states if key not in changed)
                states.clear()
            yield Step(windows, [each for _, results in windows for each in results], step.done_ms)

    @property
    def first_heard_ms(self) -> int | None:
        """None if the store does not know this of every source."""
        return min((each.first_ms or 0 for each in self.archived), default=0) or None

    def _restated(
        self, window: ClosedWindow, results: Sequence[Result]
    ) -> tuple[ClosedWindow, Sequence[Result]]:
        window = replace(window, start_ms=self.from_ms, end_ms=self.from_ms + 1)
        zone = parse_zone(self._settings.zone)
        start, end = format_time(window.start_ms, zone), format_time(window.end_ms, zone)
        return window, [replace(each, start=start, end=end) for each in results]

    def _start_ms(self) -> int:
        """Where the engine starts. ENOUGH, LAST and FOR count from the start of the span."""
        window, tick_ms = self.plan.window, self._tick_ms
        selection = self.plan.selection
        if self.from_ms == -NEVER or (selection and selection.lifetime_ms):
            return self.from_ms
        lead_ms = 0
        if self.plan.is_rule and not isinstance(window, Enough):
            sustained = self.plan.sustained
            lead_ms = DAY_MS + (sustained.ms(tick_ms) if sustained else 0)
        if isinstance(window, Instant):
            return self.from_ms - lead_ms - (window.within.ms(tick_ms) if window.within else 0)
        if not isinstance(window, Range | Since):
            return self.from_ms - lead_ms
        schedule = schedule_for(window, parse_zone(self._settings.zone), tick_ms)
        lead_ms += schedule.slide_ms * min(_LEAD_IN_SLIDES, DAY_MS // schedule.slide_ms)
        return schedule.cut_before(schedule.window_after(self.from_ms).start_ms - lead_ms)

    def _stride_ms(self) -> int:
        window = self.plan.window
        if not isinstance(window, Range | Since):
            return NEVER
        return _SLIDES_IN_A_STEP * window.slide.ms(self._tick_ms)

    def _start_engine(self, start_ms: int, memory: Memory) -> Engine:
        """Windows look back by themselves. A rule is given the readings that it would remember."""
        engine = memory.engine = Engine(self._settings, memory, start_ms)
        looks_back = not isinstance(self.plan.window, Instant)
        for source in self.sources:
            last = next(memory.before(source.name, start_ms), None) if looks_back else None
            engine.add_archived(self._archive.sources[source.name], last.time_ms if last else None)
        engine.step(start_ms, SetQuery(self.name, self.plan.text, open_ms=start_ms))
        return engine

    def _note_summaries(self, samples: Iterable[Sample], now_ms: int) -> None:
        if not self._group_of_node:
            return
        for spans in self._summaries.values():
            spans[:] = [span for span in spans if span[1] >= now_ms]
        for sample in (each for each in samples if each.block):
            group = self._group_of_node[sample.source]
            self._summaries.setdefault(group, []).append((sample.start_ms, sample.time_ms))

    def _step(
        self,
        windows: Iterable[tuple[ClosedWindow, Sequence[Result]]],
        effects: Iterable[object],
        after_ms: int,
        done_ms: int,
    ) -> Step:
        kept: list[tuple[ClosedWindow, Sequence[Result]]] = []
        finished: dict[int, Result] = {}
        for window, results in windows:
            if window.end_ms > after_ms and window.start_ms < self.to_ms:
                kept.append((window, [self._finish(window, each) for each in results]))
                finished.update(zip(map(id, results), kept[-1][1], strict=True))
        # The effects have the results of all groups in order of time.
        in_order = [finished[id(each)] for each in effects if id(each) in finished]
        began_ms = min((each.first_ms or done_ms for each in self.archived), default=done_ms)
        began_ms = max(began_ms, self.from_ms)
        self.share_done = max(0, done_ms - began_ms) / max(1, self.to_ms - began_ms)
        return Step(kept, in_order, max(done_ms, self.from_ms))

    def _finish(self, window: ClosedWindow, result: Result) -> Result:
        is_whole = window.end_ms <= self.to_ms and not isinstance(self.plan.window, Enough)
        if window.closed_by == "end" and is_whole:
            result = replace(result, closed_by="clock")
        flags = ["pruned"] if window.start_ms < self._archive.pruned_ms else []
        # The engine flags the window that a summary counts in, but not those that lack it.
        spans = self._summaries.get(result.group, ()) if self._summaries else ()
        if any(start_ms < window.end_ms <= placed_ms for start_ms, placed_ms in spans):
            flags.append("straddled")
        if flags:
            result = replace(result, flags=tuple(sorted({*result.flags, *flags})))
        self.is_summarised |= "summarised" in result.flags or "straddled" in result.flags
        return result


class Past:
    """Several queries over one span. Iterate for their results, and then read the `notes`."""

    def __init__(
        self,
        archive: Archive,
        settings: Settings,
        queries: Mapping[str, str],
        from_ms: int = -NEVER,
        to_ms: int = NEVER,
    ) -> None:
        self.queries = [
            PastQuery(archive, settings, name, text, from_ms, to_ms)
            for name, text in queries.items()
        ]
        self.warnings = [warning for query in self.queries for warning in query.warnings]
        self._archive = archive
        self._zone = parse_zone(settings.zone)
        self._from_ms = from_ms

    def __iter__(self) -> Iterator[Result]:
        if len(self.queries) == 1:
            return iter(self.queries[0])
        return heapq.merge(*self.queries, key=attrgetter("end_ms"))

    @property
    def notes(self) -> list[str]:
        """Where the store could not give all that the queries needed."""
        archive, notes = self._archive, []
        if self._from_ms < archive.pruned_ms:
            pruned = format_time(archive.pruned_ms, self._zone)
            notes.append(f"The readings from before {pruned} have been pruned.")
        if not archive.sources:
            notes.append("The store has no readings yet.")
        elif self._from_ms >= archive.end_ms:
            notes.append(f"The store ends at {format_time(archive.end_ms, self._zone)}.")
        for query in self.queries:
            notes += (note for note in self._notes_on(query) if note not in notes)
        if any(query.is_summarised for query in self.queries):
            notes.append(
                "Nodes sent summaries in place of some readings. Where those could not give an"
                " exact answer, the result is flagged summarised or straddled."
            )
        return notes

    def _notes_on(self, query: PastQuery) -> Iterator[str]:
        if (first_ms := query.first_heard_ms) and first_ms >= query.to_ms:
            first = format_time(first_ms, self._zone)
            yield f"The span has no readings: its sources were first heard at {first}."


def described(archive: Archive, settings: Settings) -> list[Source]:
    """The archive's sources, with the tags that the configuration gives them now."""
    engine = Engine(replace(settings, live=False))
    for source in archive.sources.values():
        engine.add_archived(source, last_ms=0)
    return list(engine.sources.values())


def is_needed(plan: Plan, source: Source) -> bool:
    """A policy may also depend on sources that the query does not read."""
    context = plan.selection.context_fields if plan.selection else ()
    return plan.reads(source) or any(matches(source.name, each.sources) for each in context)


def _group_of(plan: Plan, source: Source) -> str:
    tags = {key: source.tags.get(key) for key in plan.group_by if key != "source"}
    return group_name(source.name if "source" in plan.group_by else None, tags)
