"""The running queries: which of their window groups a sample goes to, and when each is due."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from msgspec import Struct

from bide.control.handover.slots import SlotFeed
from bide.core.history import History
from bide.core.life import Stage
from bide.core.limits import PRUNE_PANES_EVERY_MS
from bide.core.timers import Timers
from bide.core.times import parse_zone
from bide.engine.backlog import Backlog
from bide.engine.effects import Effects, Warn
from bide.engine.running_query import QueryState, RunningQuery
from bide.events import Upstream
from bide.forwarding.needs import Needs
from bide.query.parser import parse
from bide.query.plan import Plan
from bide.records import Sample, Source
from bide.settings import Settings
from bide.windows.context import Context
from bide.windows.group import ClockChange, Publication, WindowGroup
from bide.windows.memory import Budget, may_hold_readings


class QueriesState(Struct):
    running: dict[str, QueryState]
    # The time, the query and the group's key.
    timers: list[tuple[int, str, str]]
    # By source, the plain queries that read it, in the order in which they get its samples.
    routes: dict[str, list[str]]
    budget: dict[str, dict[str, int]]
    upstream: Upstream
    # The groups that are behind, by query and key; when the slice began, and what is left of it.
    backlog: list[tuple[str, str]]
    slice: tuple[int, int]
    events_in_slice: int = 0


class Queries:
    """All running queries. It routes samples to their window groups, and keeps their timers.

    A plain query is one without a selection: it reads its sources directly, not through the
    controller.
    """

    def __init__(self, settings: Settings, history: History, effects: Effects) -> None:
        self.running: dict[str, RunningQuery] = {}
        self.timers: Timers[WindowGroup] = Timers()
        # The queries of the gateways above run there, but decide what this one's nodes send.
        self.upstream = Upstream("")
        self.upstream_needs = Needs()
        self._settings = settings
        self._zone = parse_zone(settings.zone)
        self._history = history
        self._effects = effects
        self._budget = Budget()
        self._backlog = Backlog(is_sliced=history.remembers)
        self._plain: dict[str, Plan] = {}
        # The window groups of plain queries, by source and then by query.
        self._routes: dict[str, dict[str, WindowGroup]] = {}

    @property
    def plans(self) -> dict[str, Plan]:
        return {name: query.context.plan for name, query in self.running.items()}

    @property
    def groups(self) -> list[WindowGroup]:
        return [group for query in self.running.values() for group in query.groups.values()]

    @property
    def due_ms(self) -> int:
        return min(self.timers.due_ms, self._backlog.due_ms)

    def save(self) -> QueriesState:
        return QueriesState(
            {name: query.save() for name, query in self.running.items()},
            [(due_ms, group.context.name, group.key) for due_ms, group in self.timers.save()],
            {source: list(routes) for source, routes in self._routes.items()},
            self._budget.save(),
            self.upstream,
            [(group.context.name, group.key) for group in self._backlog.groups],
            (self._backlog.slice_ms, self._backlog.budget.left),
            events_in_slice=self._backlog.events,
        )

    def load_plans(self, state: QueriesState) -> None:
        """The first half of loading. The controller needs the plans, and the windows need it."""
        for name, saved in state.running.items():
            self.add(name, parse(saved.text, name))
        self.set_upstream(state.upstream)

    def load_windows(
        self, state: QueriesState, sources_of: Callable[[str], Mapping[str, Source]]
    ) -> None:
        running = self.running
        for name, saved in state.running.items():
            running[name].load(saved, sources_of(name))
        self.timers.load((due_ms, running[name].groups[key]) for due_ms, name, key in state.timers)
        for source, names in state.routes.items():
            self._routes[source] = {name: running[name].group_of[source] for name in names}
        self._budget.load(state.budget)
        for name, key in state.backlog:
            self._backlog.add(running[name].groups[key])
        self._backlog.slice_ms, self._backlog.budget.left = state.slice
        self._backlog.events = state.events_in_slice

    def runs(self, name: str, text: str) -> bool:
        return name in self.running and self.running[name].context.plan.text == text

    def context(self, name: str, plan: Plan) -> Context:
        return Context(name, plan, self._settings, self._zone, self._history)

    def set_upstream(self, upstream: Upstream) -> None:
        self.upstream, self.upstream_needs = upstream, Needs(upstream.site, upstream.asked)

    def plain_plans_reading(self, source: Source) -> list[Plan]:
        """This gateway's and those from above."""
        reading = [plan for plan in self._plain.values() if plan.reads(source)]
        return reading + self.upstream_needs.plans_reading(source)

    def is_read_anyway(self, source: Source) -> bool:
        """Whether a plain query keeps the source awake, whatever the controller chooses."""
        return bool(self.plain_plans_reading(source))

    def plain_groups_of(self, sources: Sequence[Source]) -> list[WindowGroup]:
        plain = (each for each in self.running.values() if not each.context.plan.selection)
        found = (query.group_of.get(source.name) for query in plain for source in sources)
        return list(dict.fromkeys(filter(None, found)))

    def catch_up(self, name: str) -> None:
        """Finish a query's revisions before it is restarted, since its new groups would not."""
        for group in self.running[name].groups.values() if name in self.running else ():
            if group.is_behind:
                self._publish(group.catch_up())

    def remove(self, name: str) -> Plan | None:
        query = self.running.pop(name, None)
        if query is None:
            return None
        for group in query.groups.values():
            self.timers.cancel(group)
            self._backlog.discard(group)
        for source in query.group_of:
            self._routes.get(source, {}).pop(name, None)
        self._plain.pop(name, None)
        self._budget.release(name)
        return query.context.plan

    def add(self, name: str, plan: Plan) -> RunningQuery:
        query = self.running[name] = RunningQuery(self.context(name, plan))
        if not plan.selection:
            self._plain[name] = plan
        return query

    def admit(self, source: Source, now_ms: int, only: RunningQuery | None = None) -> None:
        """Add a new or changed source to the queries that read it, if their memory allows."""
        for query in (only,) if only else self.running.values():
            name, plan = query.context.name, query.context.plan
            if not query.takes(source):
                continue
            if source.life.stage is Stage.DORMANT:
                # A query that starts anew needs the readings that are still in its open windows.
                if only and may_hold_readings(plan, source, now_ms - self._settings.lateness_ms):
                    query.join(source, now_ms)
            elif self._budget.grant(name, plan, source):
                query.context.left_out.discard(source.name)
                group = query.admit(source, now_ms)
                if not plan.selection:
                    self._routes.setdefault(source.name, {})[name] = group
            elif source.name not in query.context.left_out:
                query.context.left_out.add(source.name)
                detail = f"query {name!r} has no room for this source, and flags its results"
                self._effects.add(Warn(source.name, "window memory", detail))

    def follow_stage(self, source: Source, before: Stage, now_ms: int) -> None:
        """If the source has been heard again, the caller offers its samples and then advances."""
        stage = source.life.stage
        if stage is Stage.HEARD and before is Stage.DORMANT:
            self._wake(source, now_ms)
        plain = [query for query in self.running.values() if not query.context.plan.selection]
        found = (query.group_for(source) for query in plain)
        groups = [group for group in found if group and source.name in group.members]
        for group in groups:
            group.on_stage_change(source, now_ms)
        if stage is Stage.DORMANT:
            self._release(source, plain)
        if stage is not Stage.HEARD:
            self.advance(groups, now_ms)

    def rename(self, old: str, source: Source, skipped: Container[str], now_ms: int) -> None:
        """Follow a source's change of name, in every plain query but those to be rebuilt."""
        self._budget.rename(old, source.name)
        if old in self._routes:
            self._routes[source.name] = self._routes.pop(old)
        for name, query in self.running.items():
            if name in skipped:
                # Removing the query must find the source's route.
                if old in query.group_of:
                    query.group_of[source.name] = query.group_of.pop(old)
            elif not query.context.plan.selection and (before := query.group_for(source)):
                self._follow_rename(query, before, old, source, now_ms)

    def _follow_rename(
        self, query: RunningQuery, before: WindowGroup, old: str, source: Source, now_ms: int
    ) -> None:
        group = query.rename(old, source, now_ms) or before
        if group is not before:
            self.timers.cancel(before)
            self._backlog.discard(before)
            for member in group.members:
                self._routes[member][query.context.name] = group
        self.advance((group,), now_ms)

    def admit_left_out(self, sources: Mapping[str, Source], now_ms: int) -> None:
        """Give memory that has been freed to the sources that had no room."""
        for name, query in self.running.items():
            for key in sorted(query.context.left_out & sources.keys()):
                if not self._budget.grant(name, query.context.plan, sources[key]):
                    break
                self.admit(sources[key], now_ms, query)

    def _release(self, source: Source, queries: Iterable[RunningQuery]) -> None:
        """A dormant source's groups drop it by themselves, once they need none of its readings."""
        self._routes.pop(source.name, None)
        for query in queries:
            query.group_of.pop(source.name, None)
            query.context.left_out.discard(source.name)
            self._budget.release_source(query.context.name, source.name)

    def _wake(self, source: Source, now_ms: int) -> None:
        """A group that was removed goes on from where it ended, so that no windows overlap."""
        for name, query in self.running.items():
            was_removed = query.group_for(source) is None
            self.admit(source, now_ms, query)
            if was_removed and (group := query.group_of.get(source.name)):
                group.resume(now_ms, self._history.cursors(name).get(group.key))

    def offer(self, source: str, samples: Sequence[Sample], now_ms: int) -> None:
        """Give a run of one source's samples to its groups."""
        if routes := self._routes.get(source):
            for group in routes.values():
                if group.offer(samples, now_ms):
                    self.advance((group,), now_ms)

    def offer_all(self, source: str, samples: Sequence[Sample], now_ms: int) -> None:
        """The same, but the source's watermark or state has changed too, so all groups advance."""
        groups = self._routes.get(source, {}).values()
        for group in groups if samples else ():
            group.offer(samples, now_ms)
        self.advance(groups, now_ms)

    def offer_recorded(self, samples: Sequence[Sample], now_ms: int) -> None:
        """Give each group its run of a recording's samples, which may span many windows."""
        groups = dict.fromkeys(self.timers.pop_due(now_ms))
        for query in self.running.values():
            runs: defaultdict[WindowGroup | None, list[Sample]] = defaultdict(list)
            group_of = query.group_of.get
            for sample in samples:
                runs[group_of(sample.source)].append(sample)
            for group, run in runs.items():
                if group and group.offer(run, now_ms):
                    groups[group] = None
        self.advance(groups, now_ms, samples)

    def feed(self, feeds: Iterable[SlotFeed], now_ms: int) -> None:
        """Offer controlled queries the samples that the controller has let through."""
        groups: dict[WindowGroup, None] = {}
        for name, virtual_source, has_changed, samples in feeds:
            query = self.running[name]
            if has_changed:
                self.admit(virtual_source, now_ms, query)
            if group := query.group_of.get(virtual_source.name):
                groups[group] = None
                if samples:
                    group.offer(samples, now_ms)
        self.advance(groups, now_ms)

    def run_due(self, now_ms: int, is_idle: bool) -> None:
        """Advance the groups whose timers are due, and then those that are behind."""
        backlog, before_ms = self._backlog, self._backlog.slice_ms
        has_slice = backlog.start_slice(now_ms, is_idle)
        if self.timers.due_ms <= now_ms:
            self.advance(self.timers.pop_due(now_ms), now_ms)
        if has_slice:
            self.advance(backlog.turns(), now_ms)
            if before_ms // PRUNE_PANES_EVERY_MS != now_ms // PRUNE_PANES_EVERY_MS:
                self._prune_panes(now_ms - now_ms % PRUNE_PANES_EVERY_MS)

    def advance(
        self, groups: Iterable[WindowGroup], now_ms: int, causes: Sequence[Sample] = ()
    ) -> None:
        """`causes` are the samples that have just been offered, if their order matters."""
        ready: list[Publication] = []
        for group in groups:
            ready += group.advance(now_ms, self._backlog.budget)
            if group.is_behind:
                self._backlog.add(group, is_urgent=group.context.plan.is_rule)
            if group.members:
                self.timers.set(group)
            else:
                self.timers.cancel(group)
                self._backlog.discard(group)
                self.running[group.context.name].groups.pop(group.key, None)
        if len(ready) > 1 and not self._settings.live:
            self._sort(ready, causes)
        self._publish(ready)

    def step_clock(self, change: ClockChange) -> None:
        for group in self.groups:
            self._publish(group.step_clock(change))
        self.timers = Timers()
        self._backlog.start_slice(change.now_ms, is_idle=True)

    def after_outage(self, now_ms: int) -> None:
        for group in self.groups:
            group.after_outage(now_ms)

    def finish(self, now_ms: int) -> None:
        for group in self.groups:
            self._publish(group.finish(now_ms))

    def _publish(self, publications: Iterable[Publication]) -> None:
        for each in publications:
            self._effects.pending += each.results

    def _sort(self, ready: list[Publication], causes: Sequence[Sample]) -> None:
        """A recording's results come in order of time, however its rows were split into runs."""
        queries = {name: place for place, name in enumerate(self.running)}
        # Only results with the same time need their causes' places.
        times_ms = Counter(each.time_ms for each in ready if each.cause)
        has_ties = times_ms.total() > len(times_ms)
        rows = {id(sample): place for place, sample in enumerate(causes)} if has_ties else {}

        def order(each: Publication) -> tuple[int, bool, int, int]:
            place = rows.get(id(each.cause), 0) if each.cause else each.group.place
            return each.time_ms, bool(each.cause), place, queries[each.group.context.name]

        ready.sort(key=order)

    def _prune_panes(self, now_ms: int) -> None:
        for name, query in self.running.items():
            if query.is_timed:
                self._history.forget_panes(name, now_ms - self._settings.lateness_ms)
