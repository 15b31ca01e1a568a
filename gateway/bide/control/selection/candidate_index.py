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
        self._teams: dict[str, dict[str, SelectionGroup]] = {}
        # One of the teams whose fixed place a source does not cover. In a large fleet that is
        # most pairs, so no more is kept of them.
        self._passed_over: dict[str, SelectionGroup] = {}
        self._settings = settings
        self._sources = sources
        self._monitor = monitor

    def teams_of(self, name: str) -> Sequence[SelectionGroup]:
        return tuple(self._teams.get(name, {}).values())

    def passing_over(self, name: str) -> Sequence[SelectionGroup]:
        return (self._passed_over[name],) if name in self._passed_over else ()

    def enlist(
        self, query: ControlledQuery, source: Source, now_ms: int
    ) -> Sequence[SelectionGroup]:
        """Give the teams that it has joined, stayed in or left."""
        name, query_name = source.name, query.context.name
        if query.listens_to(source):
            self.listeners.setdefault(name, {})[query_name] = query
        former = self._teams.get(name, {}).pop(query_name, None)
        if not former and name in self._passed_over and query.can_ignore(source):
            return ()
        team = self._team_for(query, source, now_ms) if query.wants(source) else None
        if team and not team.could_use(source):
            team.has_passed_over = True
            self._passed_over[name], team = team, None
        if former and former is not team:
            former.dismiss(name)
        if team:
            if name not in self.candidates:
                self.candidates[name] = Candidate(source, self._settings, self._monitor)
            team.enlist(self.candidates[name])
            self._teams.setdefault(name, {})[query_name] = team
        return [each for each in dict.fromkeys((former, team)) if each]

    def enlist_for_all(self, source: Source, now_ms: int) -> list[SelectionGroup]:
        self._passed_over.pop(source.name, None)
        return [t for query in self.queries.values() for t in self.enlist(query, source, now_ms)]

    def drop(self, query_name: str, now_ms: int) -> ControlledQuery | None:
        query = self.queries.pop(query_name, None)
        if query is None:
            return None
        for teams_by_query in self._teams.values():
            teams_by_query.pop(query_name, None)
        for by_query in self.listeners.values():
            by_query.pop(query_name, None)
        for name, team in list(self._passed_over.items()):
            if team.context is query.context:
                del self._passed_over[name]
                source = self._sources[name]
                teams = (
                    q.team_for(source, now_ms) for q in self.queries.values() if q.wants(source)
                )
                if other := next((each for each in teams if not each.could_use(source)), None):
                    self._passed_over[name] = other
        return query

    def _team_for(self, query: ControlledQuery, source: Source, now_ms: int) -> SelectionGroup:
        groups = len(query.teams)
        team = query.team_for(source, now_ms)
        if len(query.teams) > groups:
            for other in filter(query.listens_to, self._sources.values()):
                team.hear(other, other.last_ms or 0, other.latest, False)
        return team
