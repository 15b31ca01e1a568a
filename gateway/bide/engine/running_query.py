"""One running query, and its window groups."""

import json
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from bide.core.state import pack, unpack
from bide.query.plan import Enough, Instant, Last, Plan
from bide.records import Cursor, Source, VirtualSource
from bide.windows.context import Context
from bide.windows.count import CountWindows
from bide.windows.group import WindowGroup
from bide.windows.instant import InstantRule
from bide.windows.timed import TimedWindows


class QueryState(Struct):
    text: str
    # Each window group's own record, by its key.
    groups: dict[str, bytes]
    # The key of each source's group.
    group_of: dict[str, str]
    left_out: list[str]


class RunningQuery:
    """One query: which sources it reads, and which of them share a window group."""

    def __init__(self, context: Context) -> None:
        self.context = context
        # By the group's key, and by the name of each source in it.
        self.groups: dict[str, WindowGroup] = {}
        self.group_of: dict[str, WindowGroup] = {}

    @property
    def is_timed(self) -> bool:
        return not isinstance(self.context.plan.window, Last | Instant)

    def save(self) -> QueryState:
        return QueryState(
            self.context.plan.text,
            {key: pack(group) for key, group in self.groups.items()},
            {name: group.key for name, group in self.group_of.items()},
            sorted(self.context.left_out),
        )

    def load(self, state: QueryState, sources: Mapping[str, Source]) -> None:
        for key, packed in state.groups.items():
            group = self._add_group(key, 0)
            group.load(unpack(group, packed), sources)
        self.group_of = {name: self.groups[key] for name, key in state.group_of.items()}
        self.context.left_out.update(state.left_out)

    def resume(
        self,
        now_ms: int,
        old_cursors: dict[str, Cursor],
        old_plan: Plan | None,
        open_ms: int | None,
    ) -> None:
        """Go on from the history. The old cursors and plan are from before a revision, if any."""
        context = self.context
        cursors = context.history.cursors(context.name)
        for key, group in self.groups.items():
            cursor, old = cursors.get(key), old_cursors.get(key)
            if not cursor and old and (cursor := self._carried_over(old, old_plan)):
                context.history.save_cursor(context.name, key, cursor)
            elif not cursor and open_ms is not None and self.is_timed:
                cursor = self._opened_at(open_ms)
                context.history.save_cursor(context.name, key, cursor)
            group.resume(now_ms, cursor)
        if open_ms is not None:
            # The earlier windows are a backfill's, and none of them may be published.
            return
        for sample in context.samples.last_arrivals(2 * context.settings.grace_ms):
            if reader := self.group_of.get(sample.source):
                reader.recheck(sample, now_ms)

    def takes(self, source: Source) -> bool:
        plan = self.context.plan
        # A controlled query reads only the virtual sources that the controller gives it.
        is_read = isinstance(source, VirtualSource) if plan.selection else plan.reads(source)
        # Windows expect nothing of a device that has been described but has sent no reading.
        return is_read and bool(source.first_ms is not None or source.watermark or plan.require_all)

    def admit(self, source: Source, now_ms: int) -> WindowGroup:
        """Take in a source that is new or has changed."""
        group = self.group_of[source.name] = self.join(source, now_ms)
        return group

    def join(self, source: Source, now_ms: int) -> WindowGroup:
        """Add a source to its group, without routing its samples there."""
        key = self._key(source)
        if key not in self.groups:
            self._add_group(key, now_ms)
        self.groups[key].join(source)
        return self.groups[key]

    def group_for(self, source: Source) -> WindowGroup | None:
        return self.groups.get(self._key(source))

    def rename(self, old: str, source: Source, now_ms: int) -> WindowGroup | None:
        """Returns the source's group, which is a new one if the old could not follow."""
        if old in self.context.left_out:
            self.context.left_out.remove(old)
            self.context.left_out.add(source.name)
        if old in self.group_of:
            self.group_of[source.name] = self.group_of.pop(old)
        group = self.group_for(source)
        if group is None or group.rename(old, source) or old not in group.members:
            return group
        members, group = list(group.members.values()), self._add_group(group.key, now_ms)
        for member in members:
            self.admit(member, now_ms)
        group.resume(now_ms, self.context.history.cursors(self.context.name).get(group.key))
        return group

    def _opened_at(self, time_ms: int) -> Cursor:
        """The ENOUGH windows before this time are a backfill's, and cannot be revised."""
        is_counted = isinstance(self.context.plan.window, Enough)
        floor_ms = time_ms if is_counted else None
        return Cursor(time_ms, is_open=True, is_counted=is_counted, floor_ms=floor_ms)

    def _carried_over(self, old: Cursor, old_plan: Plan | None) -> Cursor | None:
        """A revised query's first cursor, which keeps the windows that still wait for a node."""
        window = self.context.plan.window
        if isinstance(window, Enough):
            return replace(old, floor_ms=old.time_ms) if old.is_counted else None
        if old_plan is None or old_plan.window != window:
            return None
        # Late data may revise the old text's results only if they meant the same.
        means_the_same = old_plan.differs_only_in_policy_from(self.context.plan)
        return old if means_the_same else replace(old, floor_ms=old.time_ms)

    def _key(self, source: Source) -> str:
        window = self.context.plan.window
        pooled = isinstance(window, Enough) and not window.each
        return json.dumps([] if pooled else self.context.key_of(source))

    def _add_group(self, key: str, now_ms: int) -> WindowGroup:
        group = self.groups[key] = self._make_group(key, now_ms)
        group.place = len(self.groups)
        return group

    def _make_group(self, key: str, now_ms: int) -> WindowGroup:
        match window := self.context.plan.window:
            case Last():
                return CountWindows(self.context, key, window)
            case Instant():
                return InstantRule(self.context, key, window)
            case _:
                return TimedWindows(self.context, key, now_ms, window)
