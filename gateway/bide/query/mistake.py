"""Errors in a query, with their place."""

from bide.errors import UsageError


class OffsetError(Exception):
    """A mistake at an offset in the text. The parser turns it into a QueryError."""

    def __init__(self, at: int | None, problem: str) -> None:
        self.at = at or 0
        self.problem = problem


class QueryError(UsageError):
    """A mistake in a query. The message shows the line, with a mark under the place."""

    def __init__(self, text: str, at: int, problem: str, name: str = "") -> None:
        self._arguments = text, at, problem, name
        self.line = text.count("\n", 0, at) + 1
        self.column = at - text.rfind("\n", 0, at)
        self.problem = problem
        shown = text.split("\n")[self.line - 1].replace("\t", " ")
        skipped = max(0, self.column - 70)
        super().__init__(
            f"query{name and f' {name!r}'}, line {self.line}, column {self.column}: {problem}\n"
            f"  {shown[skipped : skipped + 100]}\n  {' ' * (self.column - 1 - skipped)}^"
        )

    def __reduce__(self) -> tuple[object, ...]:
        """It may be raised in another process."""
        return QueryError, self._arguments
