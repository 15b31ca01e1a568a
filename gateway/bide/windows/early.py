"""Early results: a rule over windows turns true as soon as a reading settles it.

The streams cannot tell, because a sample waits in the reorder buffer while an earlier window waits
for a node. So this keeps running values of its own, for the operators that move only one way.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from bide.core.notifications import AlarmReading
from bide.core.times import NEVER, format_time
from bide.operators.table import Answer
from bide.query.expressions import Aggregate, Leaf
from bide.query.plan import Output
from bide.query.result_units import unit_of
from bide.query.trends import is_settled
from bide.records import ClosedWindow, Result, Sample, Source
from bide.windows.assigner import Assigner
from bide.windows.context import Context
from bide.windows.evidence import deciding_aggregate, real_name
from bide.windows.members import Members
from bide.windows.stream import Stream


class _Running(Struct, array_like=True):
    """One aggregate's value so far, and the source whose reading last moved it."""

    value: float
    source: str


class _Settled(Struct, array_like=True):
    """An early result that has yet to be given out."""

    window: ClosedWindow
    result: Result
    reading: AlarmReading | None


class _GroupState(Struct, array_like=True):
    # By the end of each pane, and then by the aggregate's place in the plan.
    panes: dict[int, dict[int, _Running]] = {}
    # The rule is true already for the windows that end by this time, or for the one before.
    quiet_until_ms: int = -NEVER
    settled: _Settled | None = None


class EarlyState(Struct, array_like=True):
    # By the results' group.
    groups: dict[str, _GroupState] = {}


class EarlyResults:
    """Gives one early result where a rule turns true, and none while it stays true."""

    def __init__(self, context: Context, key: str, members: Members, assigner: Assigner) -> None:
        self.state = EarlyState()
        self._context = context
        # Early results are stored apart from the closed windows, which revisions look through.
        self._series = f"{key} early"
        self._members = members
        self._assigner = assigner
        self._aggregates = [each for each in context.plan.aggregates if each.definition.running]

    def take(self, samples: Sequence[Sample]) -> bool:
        """Returns whether a sample has settled the rule."""
        is_due = False
        for sample in samples:
            streams = self._members.streams_of.get(sample.source)
            if streams and not self._is_late(sample.time_ms):
                is_due |= self._take(sample, streams)
        return is_due

    def follow(self, window: ClosedWindow, results: Sequence[Result]) -> None:
        """A window has closed with these results."""
        groups, start_ms = self.state.groups, self._assigner.window_start_ms
        for result in results:
            group = groups.setdefault(result.group, _GroupState())
            if result.value:
                self._keep_quiet_after(group, window.end_ms)
            elif group.quiet_until_ms == NEVER:
                group.quiet_until_ms = -NEVER
        for name, group in list(groups.items()):
            group.panes = {end: each for end, each in group.panes.items() if end > start_ms}
            if not (group.panes or group.settled or group.quiet_until_ms > window.end_ms):
                del groups[name]

    def rename(self, old: str, source: Source) -> None:
        self._context.follow_rename(self.state.groups, old, source)
        for group in self.state.groups.values():
            for running in (each for pane in group.panes.values() for each in pane.values()):
                if running.source == old:
                    running.source = source.name
            if settled := group.settled:
                if settled.result.source == old:
                    settled.result = replace(settled.result, source=source.name)
                if settled.reading and settled.reading.source == old:
                    settled.reading = replace(settled.reading, source=source.name)

    def give_out(self, before_ms: int) -> list[tuple[ClosedWindow, Result]]:
        """Those that were settled before this time, unless their windows have closed since."""
        ready = []
        for group in self.state.groups.values():
            if (settled := group.settled) and settled.window.end_ms <= before_ms:
                group.settled = None
                if not self._is_late(settled.window.end_ms - 1):
                    ready.append((settled.window, settled.result))
                    if settled.reading:
                        self._context.history.save_evidence(settled.result, settled.reading)
        return ready

    def _is_late(self, time_ms: int) -> bool:
        return self._assigner.is_open and time_ms < self._assigner.pane_start_ms

    def _take(self, sample: Sample, streams: Sequence[Stream]) -> bool:
        window, pane_end_ms = self._assigner.open_window_at(sample.time_ms)
        if sample.time_ms < window.start_ms:
            return False
        name = self._context.name_of(streams[0].group)
        group = self.state.groups.setdefault(name, _GroupState())
        # A reading may fall in either of two ENOUGH windows, so it must settle the rule alone.
        pane = group.panes.setdefault(pane_end_ms, {}) if window.end_ms < NEVER else {}
        is_first = not pane
        if not (self._add(pane, sample, streams) or is_first):
            return False
        earlier = (each for end, each in group.panes.items() if window.start_ms < end < pane_end_ms)
        so_far = self._merged([*earlier, pane])
        values = {aggregate: running.value for aggregate, running in so_far.items()}
        if not is_settled(self._context.plan.outputs[0].expression, values.get):
            return False
        is_news = window.end_ms > group.quiet_until_ms
        self._keep_quiet_after(group, window.end_ms)
        if is_news:
            group.settled = self._settle(window.start_ms, sample, streams[0], so_far)
        return is_news

    def _add(self, pane: dict[int, _Running], sample: Sample, streams: Sequence[Stream]) -> bool:
        """Returns whether any running value has moved."""
        inputs, has_moved = self._context.plan.aggregates, False
        readings = {stream.input: stream.value_of(sample) for stream in streams}
        for place, aggregate in enumerate(self._aggregates):
            running, reading = aggregate.definition.running, readings.get(inputs[aggregate])
            if running and reading is not None:
                value, before = running.of_reading(reading), pane.get(place)
                value = running.merge(before.value, value) if before else value
                if before is None or value != before.value:
                    pane[place], has_moved = _Running(value, sample.source), True
        return has_moved

    def _merged(self, panes: Sequence[Mapping[int, _Running]]) -> dict[Leaf, _Running]:
        merged: dict[Leaf, _Running] = {}
        for place, aggregate in enumerate(self._aggregates):
            parts = [pane[place] for pane in panes if place in pane]
            if parts and (running := aggregate.definition.running):
                value = reduce(running.merge, (each.value for each in parts))
                mover = next((each for each in parts if each.value == value), parts[-1])
                merged[aggregate] = _Running(value, mover.source)
        return merged

    def _keep_quiet_after(self, group: _GroupState, end_ms: int) -> None:
        following, _ = self._assigner.open_window_at(end_ms)
        group.quiet_until_ms = max(group.quiet_until_ms, following.end_ms)

    def _settle(
        self, start_ms: int, sample: Sample, stream: Stream, so_far: Mapping[Leaf, _Running]
    ) -> _Settled:
        """The result covers the window up to the reading, so the window's own comes after it."""
        context, end_ms = self._context, sample.time_ms + 1
        start_ms = min(start_ms, sample.time_ms)
        source, tags = context.labels(stream.group)
        flags = {flag for field in context.plan.fields for flag in sample.flags.get(field.name, ())}
        result = Result(
            *(context.name, source, context.plan.outputs[0].name),
            *(format_time(start_ms, context.zone), format_time(end_ms, context.zone)),
            value=True,
            margin=None,
            used=1,
            expected=1,
            rejected=0,
            closed_by="enough",
            revision=0,
            flags=tuple(sorted({"early", *flags})),
            tags=tags,
        )
        window = ClosedWindow(context.name, self._series, start_ms, end_ms, "enough")
        return _Settled(window, result, self._evidence(so_far, window, sample))

    def _evidence(
        self, so_far: Mapping[Leaf, _Running], window: ClosedWindow, sample: Sample
    ) -> AlarmReading | None:
        plan = self._context.plan
        answers: dict[Leaf, Answer] = dict.fromkeys(plan.aggregates, Answer(None))
        answers |= {aggregate: Answer(running.value) for aggregate, running in so_far.items()}
        aggregate = deciding_aggregate(plan.outputs[0].expression, True, answers)
        running = so_far.get(aggregate) if aggregate else None
        source = self._members.sources.get(running.source) if running else None
        if not (isinstance(aggregate, Aggregate) and running and source):
            return None
        input, unit = plan.aggregates[aggregate], unit_of(plan, Output("", aggregate), [source])
        field = input.field or ", ".join(sorted(input.fields))
        is_one_sources = aggregate.definition.is_level or len(self._members.sources) == 1
        is_this_reading = sample.source == source.name and any(
            stream.input is input and stream.value_of(sample) == running.value
            for stream in self._members.streams_of[source.name]
        )
        start_ms = sample.time_ms if is_this_reading else window.start_ms
        name = real_name(source, start_ms, window.end_ms) if is_one_sources else None
        return AlarmReading(field, running.value, unit, name, aggregate.operator)
