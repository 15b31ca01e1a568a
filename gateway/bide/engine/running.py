"""One running query: which sources it reads, and which of them share their windows."""

import json

from msgspec.structs import replace

from bide.query.plan import Enough, Instant, Last, Plan
from bide.records import Cursor, Source, VirtualSource
from bide.windows.clock import ClockWindows
from bide.windows.context import Context
from bide.windows.count import CountWindows
from bide.windows.enough import EnoughWindows
from bide.windows.group import WindowGroup
from bide.windows.instant import InstantRule


class RunningQuery:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.scopes: dict[str, WindowGroup] = {}
        self.scope_of: dict[str, WindowGroup] = {}

    @property
    def is_timed(self) -> bool:
        return not isinstance(self.context.plan.window, Last | Instant)

    def resume(self, now_ms: int, earlier: dict[str, Cursor], before: Plan | None) -> None:
        """`earlier` are the cursors of the text `before` this one, if it has been revised."""
        context = self.context
        cursors = context.history.cursors(context.name)
        for key, scope in self.scopes.items():
            cursor, old = cursors.get(key), earlier.get(key)
            if not cursor and old and (cursor := self._carried_over(old, before)):
                context.history.save_cursor(context.name, key, cursor)
            scope.resume(now_ms, cursor)
        for sample in context.samples.last_arrivals(2 * context.settings.grace_ms):
            if reader := self.scope_of.get(sample.source):
                reader.recheck(sample, now_ms)

    def takes(self, source: Source) -> bool:
        plan = self.context.plan
        # The controller says what a query with a selection reads.
        is_read = isinstance(source, VirtualSource) if plan.selection else plan.reads(source)
        # A device that has only been described is not yet one that should be awake.
        return is_read and (source.first_ms is not None or bool(source.node) or plan.require_all)

    def admit(self, source: Source, now_ms: int) -> WindowGroup:
        """Take in a source that is new or has changed."""
        key = self._key(source)
        if key not in self.scopes:
            self.scopes[key] = self._make_scope(key, now_ms)
        scope = self.scope_of[source.name] = self.scopes[key]
        scope.join(source)
        return scope

    def _carried_over(self, old: Cursor, before: Plan | None) -> Cursor | None:
        """So that a revision loses no window that has ended, and still waits for a node."""
        window = self.context.plan.window
        if isinstance(window, Enough):
            return replace(old, floor_ms=old.time_ms) if old.is_counted else None
        if before is None or before.window != window:
            return None
        # Late data may revise the old text's results only if they meant the same.
        means_the_same = before.differs_only_in_policy_from(self.context.plan)
        return old if means_the_same else replace(old, floor_ms=old.time_ms)

    def _key(self, source: Source) -> str:
        window = self.context.plan.window
        pooled = isinstance(window, Enough) and not window.each
        return json.dumps([] if pooled else self.context.group_of(source))

    def _make_scope(self, key: str, now_ms: int) -> WindowGroup:
        match window := self.context.plan.window:
            case Enough():
                return EnoughWindows(self.context, key, now_ms, window)
            case Last():
                return CountWindows(self.context, key, now_ms, window)
            case Instant():
                return InstantRule(self.context, key, now_ms, window)
            case _:
                return ClockWindows(self.context, key, now_ms, window)
