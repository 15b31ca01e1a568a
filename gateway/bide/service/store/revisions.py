"""Records which of the results under a query's name came from its earlier texts.

A result does not name its text, and neither does a rollup, so the texts are told apart by time.
"""

import sqlite3

import msgspec

from bide.core.times import NEVER
from bide.service.store.failures import checked
from bide.service.store.results import EARLIER

_NOTE = "earlier texts of "
# Beyond so many, the oldest are merged into one whose text is unknown.
_KEPT_TEXTS = 20


class EarlierText(msgspec.Struct):
    """A text that has been revised or removed, and has left results. The API serves it too."""

    # None if it is unknown, as for a query that an earlier release removed.
    text: str | None
    # The end of its last result, and the time at which it stopped running.
    until_ms: int
    replaced_ms: int


_decode = checked(msgspec.json.Decoder(list[EarlierText]).decode)


class Revisions:
    """The earlier texts of each name, oldest first. Write pending results before you change it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def of(self, query: str) -> list[EarlierText]:
        row = self._execute("SELECT value FROM notes WHERE key = ?", (_NOTE + query,)).fetchone()
        return _decode(row[0]) if row else []

    def end_text(self, query: str, text: str | None, now_ms: int) -> None:
        self._save(query, [*self.of(query), EarlierText(text, NEVER, now_ms)])

    def set_aside(self, query: str, after_ms: int) -> None:
        """Move the results after this time to a name that only a full export reads."""
        self._execute(
            "UPDATE results SET query = query || ? || id WHERE query = ? AND end_ms > ?",
            (EARLIER, query, after_ms),
        )
        texts = self.of(query)
        for each in texts:
            each.replaced_ms = min(each.replaced_ms, after_ms)
        self._save(query, texts)

    def _save(self, query: str, texts: list[EarlierText]) -> None:
        """Each text's time is cut back to its last result, and one with no result is dropped."""
        kept: list[EarlierText] = []
        for each in texts:
            (until_ms,) = self._execute(
                "SELECT max(end_ms) FROM results WHERE query = ? AND end_ms <= ?",
                (query, each.until_ms),
            ).fetchone()
            if until_ms is not None and not (kept and until_ms <= kept[-1].until_ms):
                kept.append(EarlierText(each.text, until_ms, each.replaced_ms))
        if len(kept) > _KEPT_TEXTS:
            kept = kept[-_KEPT_TEXTS:]
            kept[0].text = None
        if kept:
            value = msgspec.json.encode(kept).decode()
            self._execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (_NOTE + query, value))
        else:
            self._execute("DELETE FROM notes WHERE key = ?", (_NOTE + query,))
