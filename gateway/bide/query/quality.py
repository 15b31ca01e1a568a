"""What a query asks of the controller: which sources to choose, and how good they must be."""

from dataclasses import dataclass, field
from functools import cached_property

from bide.query.expressions import Expression, Field, fields_in

# The start and end offsets of something in a query's text.
Place = tuple[int, int]

# Times are in milliseconds, and loss is a share.
METRICS = ("loss", "accuracy", "age", "interval", "resolution", "error")
# The one metric for which higher is better.
AT_LEAST = "resolution"


@dataclass(frozen=True)
class Threshold:
    """A limit on a metric, which may apply only under a condition or at certain hours."""

    value: float
    # Where it stands in the query's text, so that an offer can rewrite it.
    place: Place = field(compare=False)
    when: Expression | None = None
    # From one time of day to another, in milliseconds.
    during: tuple[int, int] | None = None


@dataclass(frozen=True)
class Policy:
    """A metric's thresholds. The first whose condition holds applies; the last has none."""

    metric: str
    thresholds: tuple[Threshold, ...]

    @property
    def at(self) -> int:
        return self.thresholds[0].place[0]


@dataclass(frozen=True)
class Selection:
    """All of a query's clauses for the controller."""

    # How many sources to choose. With no count, all that meet the policies are chosen.
    count: int | None = None
    count_place: Place = field(default=(0, 0), compare=False)
    type: str | None = None
    covering: tuple[Expression, Expression] | None = None
    policies: tuple[Policy, ...] = ()
    priority: int = 0
    lifetime_ms: int | None = None
    # A sequential monitor keeps this many more sources awake; a parallel one has none.
    spares: int = 0
    # Where FOR stands in the query's text.
    lifetime_at: int = field(default=0, compare=False)

    @cached_property
    def context_fields(self) -> list[Field]:
        """The fields on which its COVERING point and its thresholds depend."""
        conditions = (each.when for policy in self.policies for each in policy.thresholds)
        expressions = filter(None, (*conditions, *(self.covering or ())))
        return list(dict.fromkeys(field for each in expressions for field in fields_in(each)))

    @cached_property
    def follows_the_clock(self) -> bool:
        return any(each.during for policy in self.policies for each in policy.thresholds)

    def policy(self, metric: str) -> Policy | None:
        return next((each for each in self.policies if each.metric == metric), None)
