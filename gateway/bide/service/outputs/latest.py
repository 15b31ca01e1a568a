"""The newest result of each series, which late data for an older window must not replace."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from bide.engine.view import EngineView
from bide.query.plan import Instant, Plan
from bide.records import Result
from bide.service.outputs import limits
from bide.service.store.reader import StoreReader


class Group(NamedTuple):
    source: str | None = None
    tags: tuple[tuple[str, str | None], ...] = ()


class Series(NamedTuple):
    """One expression of one query, for one group."""

    query: str
    name: str
    group: Group

    @classmethod
    def of(cls, result: Result) -> "Series":
        tags = tuple(sorted((result.tags or {}).items()))
        return cls(result.query, result.name, Group(result.source, tags))


class LatestResults:
    """Tracks the present value of every series, for outputs that show a state."""

    def __init__(self) -> None:
        self.newest: dict[Series, Result] = {}
        self._texts: dict[str, str] = {}
        self._instant: set[str] = set()

    def load(self, store: StoreReader, only: str | None = None) -> list[Result]:
        """Pass the stored results, or `only` one query's, to `update`, and return the newest."""
        self._texts = store.queries()
        stored = (
            store.results_since_revised(name, limits.RESULTS_LOADED_AT_START)
            for name in self._texts
            if only in (None, name)
        )
        return [result for results in stored for result in self.update(results)]

    def follow(self, plans: Mapping[str, Plan]) -> set[str]:
        """Forget the results of queries that have changed, and return those queries' names."""
        texts = {name: plan.text for name, plan in plans.items()}
        changed = {name for name, _ in texts.items() ^ self._texts.items()}
        self._texts = texts
        self._instant = {name for name, plan in plans.items() if isinstance(plan.window, Instant)}
        if changed:
            self.newest = {
                key: each for key, each in self.newest.items() if key.query not in changed
            }
        return changed

    def rename(self, old: str, new: str, plans: Mapping[str, Plan]) -> None:
        """A query whose text has only followed the rename keeps its results."""
        self._texts = {name: plan.text for name, plan in plans.items()}
        for series in [each for each in self.newest if each.group.source == old]:
            result = replace(self.newest.pop(series), source=new)
            self.newest[Series.of(result)] = result

    def update(self, results: Iterable[Result]) -> Iterator[Result]:
        """Keep and yield each result that is the newest of its series, one at a time."""
        return filter(self.keep, results)

    def keep(self, result: Result) -> bool:
        """Keep the result, and return True, if it is the newest of its series."""
        series = Series.of(result)
        is_newest = result.query in self._texts and self._replaces(result, self.newest.get(series))
        if is_newest:
            self.newest[series] = result
        return is_newest

    def _replaces(self, result: Result, newest: Result | None) -> bool:
        # A rule on single readings is never revised: each of its results is a change of state.
        if newest is None or result.query in self._instant:
            return True
        # The window that saw the clock step back ends later than those that follow it.
        follows_step = "clock_step" in newest.flags and not result.revision
        return follows_step or result.end_ms >= newest.end_ms


def has_sources_left(engine: EngineView, plan: Plan, result: Result) -> bool:
    """Whether this result's group could ever give another, so that it is still a present state."""
    if result.source is not None:
        source = engine.sources.get(result.source)
        return source is not None and plan.reads(source)
    tags = (result.tags or {}).items()
    return any(
        all(each.tags.get(key) == value for key, value in tags) and plan.reads(each)
        for each in engine.sources.values()
    )
