"""Opens a gateway's store from outside it, for the command line and for Python."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bide.config import Config
from bide.core.text import is_one_word
from bide.core.times import WEEK_MS, parse_span, parse_zone
from bide.errors import UsageError, suggest
from bide.past import Past
from bide.service.history.shapes import Trial
from bide.service.history.trials import try_rule
from bide.service.store.archive import StoredArchive
from bide.service.store.failures import explain
from bide.service.store.reader import StoreReader


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@contextmanager
def open_store(config: Config) -> Iterator[StoreReader]:
    try:
        with StoreReader.open(Path(config.store.path)) as store:
            yield store
    except sqlite3.Error as error:
        raise explain(error, config.store.path) from None


@contextmanager
def open_past(
    config: Config, queries: Mapping[str, str], start: int | str | None, end: int | str | None
) -> Iterator[Past]:
    """A text may be the name of one of the gateway's queries. With none, it takes them all."""
    span = parse_span(start, end, parse_zone(config.timezone), now_ms())
    with open_store(config) as store:
        known = store.queries() | config.queries
        if not (queries or known):
            example = "SELECT AVG(temperature) FROM * [RANGE 1 DAY] GROUP BY source"
            raise UsageError(f"give a query, such as {example!r}")
        texts = dict(_resolve(name, text, known) for name, text in queries.items())
        yield Past(StoredArchive(store), config.settings(live=True), texts or known, *span)


def try_stored(config: Config, rule: str, start: str | None, end: str | None) -> Trial:
    span = parse_span(start, end, parse_zone(config.timezone), now_ms(), WEEK_MS)
    with open_store(config) as store:
        name, text = _resolve("", rule, store.queries() | config.queries)
        return try_rule(store, config.settings(live=True), name, text, span)


def _resolve(name: str, text: str, known: Mapping[str, str]) -> tuple[str, str]:
    if text in known:
        return text, known[text]
    if is_one_word(text):
        raise UsageError(f"there is no query {text[:80]!r}; {suggest(text[:80], known)}")
    return name, text
