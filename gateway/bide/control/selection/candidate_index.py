"""Which sources are candidates for which groups, and which queries listen to them."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from bide.control.health.candidate import Candidate, CandidateState
from bide.control.health.monitors import Monitor
from bide.control.selection.group import SelectionGroup
from bide.control.selection.query import ControlledQuery, ControlledState
from bide.core.control_records import ControlState
from bide.records import Source
from bide.settings import Settings

# A query's name and the key of one of its groups.
GroupId = tuple[str, str]


class IndexState(Struct):
    queries: dict[str, ControlledState]
    # The rest is by source.
    candidates: dict[str, CandidateState]
    listeners: dict[str, list[str]]
    groups: dict[str, list[GroupId]]
    passed_over: dict[str, GroupId]


def id_of(group: SelectionGroup) -> GroupId:
    return group.context.name, group.key


class CandidateIndex:
    """Finds the groups and queries that a source's report concerns, without a search.

    A query listens to a source if its place or thresholds use that source's readings.
    """

    def __init__(
        self, settings: Settings, sources: Mapping[str, Source], monitor: type[Monitor]
    ) -> None:
        self.queries: dict[str, ControlledQuery] = {}
        self.candidates: dict[str, Candidate] = {}
        # These two are keyed by the source's name, and then by the query's.
        self.listeners: dict[str, dict[str, ControlledQuery]] = {}
        self._groups: dict[str, dict[str, SelectionGroup]] = {}
        # For each source, one group whose fixed place it does not cover. Most pairs in a large
        # fleet are like this, so the others are not kept.
        self._passed_over: dict[str, SelectionGroup] = {}
        self._settings = settings
        self._sources = sources
        self._monitor = monitor

    def save(self) -> IndexState:
        return IndexState(
            {name: query.save() for name, query in self.queries.items()},
            {name: candidate.save() for name, candidate in self.candidates.items()},
            {name: list(queries) for name, queries in self.listeners.items()},
            {name: list(map(id_of, groups.values())) for name, groups in self._groups.items()},
            {name: id_of(group) for name, group in self._passed_over.items()},
        )

    def load(
        self, state: IndexState, make_query: Callable[[str, ControlState], ControlledQuery]
    ) -> None:
        for name, candidate in state.candidates.items():
            self.candidates[name] = Candidate(self._sources[name], self._settings, self._monitor)
            self.candidates[name].load(candidate)
        for name, query in state.queries.items():
            self.queries[name] = make_query(name, query.control)
            self.queries[name].load(query, self.candidates)
        for name, queries in state.listeners.items():
            self.listeners[name] = {each: self.queries[each] for each in queries}
        for name, ids in state.groups.items():
            self._groups[name] = {each[0]: self.group(each) for each in ids}
        self._passed_over = {name: self.group(each) for name, each in state.passed_over.items()}

    def group(self, group_id: GroupId) -> SelectionGroup:
        query, key = group_id
        return self.queries[query].groups[key]

    def groups_of(self, name: str) -> Sequence[SelectionGroup]:
        return tuple(self._groups.get(name, {}).values())

    def passing_over(self, name: str) -> Sequence[SelectionGroup]:
        return (self._passed_over[name],) if name in self._passed_over else ()

    def listeners_to(self, name: str) -> Iterable[ControlledQuery]:
        return self.listeners.get(name, {}).values()

    def running_groups(self) -> list[SelectionGroup]:
        running = (query for query in self.queries.values() if not query.state.ended)
        return [group for query in running for group in query.groups.values()]

    def add_source(self, source: Source, now_ms: int) -> list[SelectionGroup]:
        """Give the groups that the source has joined, stayed in or left."""
        self._passed_over.pop(source.name, None)
        queries = self.queries.values()
        return [group for query in queries for group in self._place(query, source, now_ms)]

    def remove_source(self, name: str) -> None:
        for group in self._groups.pop(name, {}).values():
            group.remove(name)
        for table in (self.candidates, self.listeners, self._passed_over):
            table.pop(name, None)

    def add_query(self, query: ControlledQuery, now_ms: int) -> None:
        self.queries[query.context.name] = query
        for source in self._sources.values():
            self._place(query, source, now_ms)
        # Forget the stored groups to which no source belongs any more.
        query.state.assignments = {key: group.assignment for key, group in query.groups.items()}

    def drop_query(self, query_name: str, now_ms: int) -> ControlledQuery | None:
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

    def _place(
        self, query: ControlledQuery, source: Source, now_ms: int
    ) -> Sequence[SelectionGroup]:
        """Give the query's groups that the source has joined, stayed in or left."""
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
            former.remove(name)
        if group:
            if name not in self.candidates:
                self.candidates[name] = Candidate(source, self._settings, self._monitor)
            elif not (former or self._groups.get(name)):
                self.candidates[name].skip_unseen_ticks()
            group.add(self.candidates[name])
            self._groups.setdefault(name, {})[query_name] = group
        return [each for each in dict.fromkeys((former, group)) if each]

    def _group_for(self, query: ControlledQuery, source: Source, now_ms: int) -> SelectionGroup:
        known = len(query.groups)
        group = query.group_for(source, now_ms)
        if len(query.groups) > known:
            for other in filter(query.listens_to, self._sources.values()):
                group.note_values(other, other.last_ms or 0, other.latest, False)
        return group
