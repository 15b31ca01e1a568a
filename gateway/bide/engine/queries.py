"""The running queries: which of their scopes a sample goes to, and when each is due."""

from collections.abc import Iterable, Sequence

from bide.control.handover.slots import SlotFeed
from bide.core.rows import Series
from bide.core.timers import Timers
from bide.engine.effects import Dropped, Effect
from bide.engine.running import RunningQuery
from bide.query.plan import Plan
from bide.records import Sample, Source
from bide.windows.context import Context
from bide.windows.group import ClockChange, WindowGroup
from bide.windows.memory import Budget


class Queries:
    """Results are appended to `effects`."""

    def __init__(self, effects: list[Effect]) -> None:
        self.running: dict[str, RunningQuery] = {}
        self.timers: Timers[WindowGroup] = Timers()
        self._effects = effects
        self._budget = Budget()
        # Those that the controller has no part in, and by source their scopes.
        self._plain: dict[str, Plan] = {}
        self._routes: dict[str, dict[str, WindowGroup]] = {}

    @property
    def plans(self) -> dict[str, Plan]:
        return {name: query.context.plan for name, query in self.running.items()}

    @property
    def scopes(self) -> list[WindowGroup]:
        return [scope for query in self.running.values() for scope in query.scopes.values()]

    def plain_plans_reading(self, source: Source) -> list[Plan]:
        return [plan for plan in self._plain.values() if plan.reads(source)]

    def remove(self, name: str) -> Plan | None:
        query = self.running.pop(name, None)
        if query is None:
            return None
        for scope in query.scopes.values():
            self.timers.cancel(scope)
        for source in query.scope_of:
            self._routes.get(source, {}).pop(name, None)
        self._plain.pop(name, None)
        self._budget.release(name)
        return query.context.plan

    def add(self, context: Context) -> RunningQuery:
        query = self.running[context.name] = RunningQuery(context)
        if not context.plan.selection:
            self._plain[context.name] = context.plan
        return query

    def admit(self, source: Source, now_ms: int, only: RunningQuery | None = None) -> None:
        for query in (only,) if only else self.running.values():
            name, plan = query.context.name, query.context.plan
            if not query.takes(source):
                continue
            if self._budget.grant(name, plan, source):
                scope = query.admit(source, now_ms)
                if not plan.selection:
                    self._routes.setdefault(source.name, {})[name] = scope
            elif source.name not in query.context.left_out:
                query.context.left_out.add(source.name)
                detail = f"query {name!r} has no room for this source, and flags its results"
                self._effects.append(Dropped(source.name, "window memory", detail))

    def offer(self, sample: Sample, now_ms: int) -> None:
        if routes := self._routes.get(sample.source):
            for scope in routes.values():
                if scope.offer(sample, now_ms):
                    self.advance((scope,), now_ms)

    def offer_all(self, source: str, samples: Sequence[Sample], now_ms: int) -> None:
        """No window closes before it has seen them all. With none, it only looks again."""
        scopes = self._routes.get(source, {}).values()
        for sample in samples:
            for scope in scopes:
                scope.offer(sample, now_ms)
        self.advance(scopes, now_ms)

    def takes_series(self, source: str, first_ms: int, last_ms: int) -> bool:
        scopes = self._routes.get(source, {}).values()
        return all(scope.takes_series(source, first_ms, last_ms) for scope in scopes)

    def offer_series(self, source: str, series: Series) -> None:
        for scope in self._routes.get(source, {}).values():
            scope.offer_series(source, series)

    def feed(self, feeds: Iterable[SlotFeed], now_ms: int) -> None:
        scopes: dict[WindowGroup, None] = {}
        for name, stand_in, has_changed, samples in feeds:
            query = self.running[name]
            if has_changed:
                self.admit(stand_in, now_ms, query)
            if scope := query.scope_of.get(stand_in.name):
                scopes[scope] = None
                for sample in samples:
                    scope.offer(sample, now_ms)
        self.advance(scopes, now_ms)

    def advance(self, scopes: Iterable[WindowGroup], now_ms: int) -> None:
        for scope in scopes:
            self._effects += scope.advance(now_ms)
            self.timers.set(scope)

    def step_clock(self, change: ClockChange) -> None:
        for scope in self.scopes:
            self._effects += scope.step_clock(change)
        self.timers = Timers()

    def finish(self, now_ms: int) -> None:
        for scope in self.scopes:
            self._effects += scope.finish(now_ms)
