"""Which sources are candidates for which teams, and which tell a query of its situation."""

from collections.abc import Mapping, Sequence

from bide.control.health.candidate import Candidate
from bide.control.health.monitors import Monitor
from bide.control.selection.group import SelectionGroup
from bide.control.selection.query import ControlledQuery
from bide.records import Source
from bide.settings import Settings


class CandidateIndex:
    def __init__(
        self, settings: Settings, sources: Mapping[str, Source], monitor: type[Monitor]
    ) -> None:
        self.queries: dict[str, ControlledQuery] = {}
        self.candidates: dict[str, Candidate] = {}
        # These two are by source, and then by query.
        self.listeners: dict[str, dict[str, ControlledQuery]] = {}
        self._groups: dict[str, dict[str, SelectionGroup]] = {}
        # One of the teams whose fixed place a source does not cover. In a large fleet that is
        # most pairs, so no more is kept of them.
        self._passed_over: dict[str, SelectionGroup] = {}
        self._settings = settings
        self._sources = sources
        self._monitor = monitor

    def groups_of(self, name: str) -> Sequence[SelectionGroup]:
        return tuple(self._groups.get(name, {}).values())

    def passing_over(self, name: str) -> Sequence[SelectionGroup]:
        return (self._passed_over[name],) if name in self._passed_over else ()

    def add(self, query: ControlledQuery, source: Source, now_ms: int) -> Sequence[SelectionGroup]:
        """Give the teams that it has joined, stayed in or left."""
        name, query_name = source.name, query.context.name
        if query.listens_to(source):
            self.listeners.setdefault(name, {})[query_name] = query
        former = self._groups.get(name, {}).pop(query_name, None)
        if not former and name in self._passed_over and query.can_ignore(source):
            return ()
        group = self._group_for(query, source, now_ms) if query.wants(source) else None
        if group and not group.could_use(source):
            group.has_passed_over = True
            self._passed_over[name], group = group, None
        if former and former is not group:
            former.dismiss(name)
        if group:
            if name not in self.candidates:
                self.candidates[name] = Candidate(source, self._settings, self._monitor)
            group.add(self.candidates[name])
            self._groups.setdefault(name, {})[query_name] = group
        return [each for each in dict.fromkeys((former, group)) if each]

    def add_to_all(self, source: Source, now_ms: int) -> list[SelectionGroup]:
        self._passed_over.pop(source.name, None)
        return [t for query in self.queries.values() for t in self.add(query, source, now_ms)]

    def drop(self, query_name: str, now_ms: int) -> ControlledQuery | None:
        query = self.queries.pop(query_name, None)
        if query is None:
            return None
        for groups_by_query in self._groups.values():
            groups_by_query.pop(query_name, None)
        for by_query in self.listeners.values():
            by_query.pop(query_name, None)
        for name, group in list(self._passed_over.items()):
            if group.context is query.context:
                del self._passed_over[name]
                source = self._sources[name]
                groups = (
                    q.group_for(source, now_ms) for q in self.queries.values() if q.wants(source)
                )
                if other := next((each for each in groups if not each.could_use(source)), None):
                    self._passed_over[name] = other
        return query

    def _group_for(self, query: ControlledQuery, source: Source, now_ms: int) -> SelectionGroup:
        known = len(query.groups)
        group = query.group_for(source, now_ms)
        if len(query.groups) > known:
            for other in filter(query.listens_to, self._sources.values()):
                group.hear(other, other.last_ms or 0, other.latest, False)
        return group
