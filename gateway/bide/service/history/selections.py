"""The part of a store that an export's filters pick."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from bide.core.archive import ArchivedSource
from bide.core.globs import matches
from bide.errors import UsageError, suggest
from bide.past import described, is_needed
from bide.query.parser import parse
from bide.records import Result, Sample
from bide.service.store.archive import StoredArchive
from bide.service.store.reader import StoreReader
from bide.settings import Settings


class Selection:
    """A filter that matches nothing known is refused, since it is likely a slip."""

    def __init__(
        self,
        store: StoreReader,
        settings: Settings,
        span: tuple[int, int],
        glob: str | None,
        query: str | None,
    ) -> None:
        self._store = store
        self._archive = StoredArchive(store)
        self._settings = settings
        self._span = span
        self._glob = glob
        self._query = query
        if glob is not None and not any(matches(name, glob) for name in self._archive.sources):
            hint = suggest(glob, self._archive.sources)
            raise UsageError(f"--source: no source matches {glob[:80]!r}; {hint}")
        # A query that has been removed still has its results.
        if query is not None and not (query in store.queries() or store.latest_results(query, 1)):
            hint = suggest(query, store.queries())
            raise UsageError(f"--query: there is no query {query[:80]!r}; {hint}")

    @cached_property
    def sources(self) -> dict[str, ArchivedSource]:
        """With the tags and traits of the configuration, so that a replay does not need it."""
        picked = described(self._archive, self._settings)
        if self._query is not None:
            if (text := self._store.queries().get(self._query)) is None:
                raise UsageError(f"--query: {self._query!r} has been removed, and reads nothing")
            plan = parse(text, self._query)
            picked = [source for source in picked if is_needed(plan, source)]
        found = {}
        for source in (each for each in picked if matches(each.name, self._glob or "*")):
            known = self._archive.sources[source.name]
            first_ms = known.first_ms if (known.first_ms or 0) >= self._from_ms else None
            found[source.name] = replace(
                known, tags=source.tags, traits=source.traits, first_ms=first_ms
            )
        return found

    def samples(self) -> Iterator[Sample]:
        return chain.from_iterable(self._archive.in_order(self.sources, *self._span))

    def results(self) -> Iterator[Result]:
        results, glob = self._store.all_results(self._query, *self._span), self._glob
        if glob is None:
            return results
        return (each for each in results if each.source and matches(each.source, glob))

    @property
    def _from_ms(self) -> int:
        return max(self._span[0], self._archive.pruned_ms)
