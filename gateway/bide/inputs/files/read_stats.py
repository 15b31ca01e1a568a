"""Counts of what was read and what was skipped, so that nothing is dropped silently."""

from collections import Counter

from bide.core.text import counted


class ReadStats:
    """The counts and notes that are printed after files have been read."""

    def __init__(self) -> None:
        self.rows = 0
        self.skipped: Counter[str] = Counter()
        self.unreadable_values = 0
        self._first_skipped: dict[str, str] = {}
        self._first_unreadable = ""
        self.notes: dict[str, None] = {}

    def skip(self, reason: str, example: str = "", count: int = 1) -> None:
        if count:
            self.skipped[reason] += count
            self._first_skipped.setdefault(reason, example)

    def unreadable_value(self, example: str) -> None:
        self.unreadable_values += 1
        self._first_unreadable = self._first_unreadable or example

    def note(self, text: str) -> None:
        self.notes[text] = None

    def add(self, other: "ReadStats") -> None:
        self.rows += other.rows
        for reason, count in other.skipped.items():
            self.skip(reason, other._first_skipped[reason], count)
        self.unreadable_values += other.unreadable_values
        self._first_unreadable = self._first_unreadable or other._first_unreadable
        self.notes |= other.notes

    def reasons(self) -> str:
        return "; ".join(
            f"{count:,} {reason}"
            + (f" (first at {at})" if (at := self._first_skipped[reason]) else "")
            for reason, count in self.skipped.most_common()
        )

    def summary(self, sources: int) -> str:
        """Any notes, a line each, and then the closing line."""
        line = f"Read {counted(self.rows, 'row')} from {counted(sources, 'source')}"
        line += f"; skipped {self.skipped.total():,}"
        line += f": {self.reasons()}." if self.skipped else "."
        if self.unreadable_values:
            values = counted(self.unreadable_values, "unreadable value")
            line += f" Took {values} as missing (first at {self._first_unreadable})."
        return "\n".join([*self.notes, line])
