"""Questions about the past, and their answers. The API serves them: fields may only be added."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from bide.records import Result

MAX_POINTS = 5000
MAX_RESULTS = 100_000

# Milliseconds since 1970, or anything that `parse_time` reads.
Time = Annotated[int, Meta(ge=0, le=2**47)] | str
Points = Annotated[int, Meta(ge=10, le=MAX_POINTS)]


class SpanQuestion(Struct, kw_only=True, forbid_unknown_fields=True, rename={"from_": "from"}):
    from_: Time | None = None
    to: Time | None = None


class QueryQuestion(SpanQuestion, kw_only=True):
    """About a query's text, or about a running query by its name."""

    text: str | None = None
    name: str | None = None


class ResultsQuestion(QueryQuestion, kw_only=True):
    count: Annotated[int, Meta(ge=1, le=MAX_RESULTS)] = 5000


class DraftChartQuestion(QueryQuestion, kw_only=True):
    points: Points = 1000


class ResultsChartQuestion(SpanQuestion, kw_only=True):
    points: Points = 1000
    group: str | None = None


class ReadingsChartQuestion(SpanQuestion, kw_only=True):
    source: str
    field: str | None = None
    points: Points = 1000


class ReportQuestion(SpanQuestion, kw_only=True):
    month: str | None = None
    source: str = "*"
    # Such as "temperature=2..8,humidity=..80".
    range: str = ""
    format: Literal["html", "csv", "json"] = "html"


class PastResults(Struct):
    """If `complete` is false there were more results than were asked for, and these came first."""

    from_ms: int
    to_ms: int
    results: list[Result]
    complete: bool
    notes: list[str]


class Firing(Struct):
    group: str
    start: str
    # When the rule was next false. None if it never was, and for a pattern.
    end: str | None = None


class Trial(Struct):
    """What a rule would have done. `firings` has the first few."""

    from_ms: int
    to_ms: int
    summary: str
    count: int
    # For how long it was true, summed over its groups.
    true_ms: int
    firings: list[Firing]
    notes: list[str]


class Series(Struct):
    """One line of a chart, as columns. Each point stands for `count` values."""

    group: str
    name: str
    unit: str
    start_ms: list[int]
    end_ms: list[int]
    mean: list[float]
    low: list[float]
    high: list[float]
    # The value that still holds after the point, for a rule or a source that reports on change.
    last: list[float]
    count: list[int]
    gaps: list[tuple[int, int]]


class Chart(Struct):
    """If nothing was thinned, `bucket_ms` is 0, and a query's chart has the results themselves."""

    from_ms: int
    to_ms: int
    bucket_ms: int
    series: list[Series]
    results: list[Result] | None = None
    notes: list[str] = []
    # For a running query: the nearest result of each series on either side of the span.
    neighbours: list[Result] = []


class Backfill(Struct):
    """How far a query's past has been filled. It is stored too."""

    from_ms: int
    to_ms: int
    done_ms: int
    state: Literal["running", "done", "failed"] = "running"
    results: int = 0
    error: str | None = None
    notes: list[str] = []

    @property
    def share_done(self) -> float:
        return (self.done_ms - self.from_ms) / max(1, self.to_ms - self.from_ms)
