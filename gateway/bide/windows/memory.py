"""How much memory a query's windows will come to hold."""

from collections.abc import Iterable, Mapping

from bide.core.life import Stage
from bide.core.limits import MAX_QUERIES, MAX_WINDOW_BYTES
from bide.core.times import DAY_MS
from bide.operators.tallies import Values
from bide.query.mistake import QueryError
from bide.query.plan import Enough, Last, Plan, Range, Since
from bide.records import Source

# As measured for a sliding AVG, with its place in the two stacks. A MAX takes about 950.
_PANE_BYTES = 1600
# A value is held once in its pane, and again while a window is sorted.
_VALUE_BYTES = 48
# When queries start anew, lost sources must leave room for the heard ones of the later queries.
_SHARE_FOR_LOST = 0.9


def bytes_for(plan: Plan, source: Source) -> int:
    tick_ms, panes, readings = source.tick_ms, 1, 0
    match window := plan.window:
        case Range(length, slide):
            panes, readings = length.ms(tick_ms) // slide.ms(tick_ms), length.ms(tick_ms) // tick_ms
        case Since(_, slide):
            panes, readings = DAY_MS // slide.ms(tick_ms), DAY_MS // tick_ms
        case Last():
            panes = readings = window.readings
        case Enough():
            readings = window.readings
    return sum(
        max(1, panes) * _PANE_BYTES + (Values in each.tallies) * readings * _VALUE_BYTES
        for each in plan.inputs_from(source)
    )


def may_hold_readings(plan: Plan, source: Source, since_ms: int) -> bool:
    """Whether a window over time that ends after `since_ms` could hold a reading of this source."""
    match window := plan.window:
        case Range():
            length_ms = window.length.ms(source.tick_ms)
        case Since():
            length_ms = DAY_MS
        case Enough():
            length_ms = window.deadline_ms(source.tick_ms)
        case _:
            return False
    return source.last_ms is not None and source.last_ms + length_ms >= since_ms


def check_room(name: str, plans: Mapping[str, Plan], sources: Iterable[Source]) -> None:
    """Raise QueryError if the query of this name does not fit in beside the others."""
    text = plans[name].text
    if len(plans) > MAX_QUERIES:
        raise QueryError(text, 0, f"a gateway runs at most {MAX_QUERIES:,} queries", name)
    known = [source for source in sources if source.life.stage is not Stage.DORMANT]
    total = sum(_bytes_in_all(plan, known) for plan in plans.values())
    if total > MAX_WINDOW_BYTES:
        problem = (
            f"with this query the windows would hold about {total >> 20:,} MiB, of"
            f" {MAX_WINDOW_BYTES >> 20} allowed; slide less often, or read fewer sources"
        )
        raise QueryError(text, max(0, text.find("[")), problem, name)


def _bytes_in_all(plan: Plan, sources: list[Source]) -> int:
    sizes = [bytes_for(plan, source) for source in sources if plan.reads(source)]
    if plan.selection and plan.pools_slots and not plan.group_by:
        return max(sizes, default=0) * (plan.selection.count or 1)
    return sum(sizes)


class Budget:
    """For sources that turn up once their queries are running."""

    def __init__(self) -> None:
        self._held: dict[str, dict[str, int]] = {}
        self._total = 0

    def save(self) -> dict[str, dict[str, int]]:
        return self._held

    def load(self, state: dict[str, dict[str, int]]) -> None:
        self._held = state
        self._total = sum(sum(held.values()) for held in state.values())

    def grant(self, query: str, plan: Plan, source: Source) -> bool:
        """A source that is already in stays in, though it may now need more."""
        held, wanted = self._held.setdefault(query, {}), bytes_for(plan, source)
        room = MAX_WINDOW_BYTES * (_SHARE_FOR_LOST if source.is_lost else 1)
        if source.name not in held and self._total + wanted > room:
            return False
        self._total += wanted - held.get(source.name, 0)
        held[source.name] = wanted
        return True

    def rename(self, old: str, new: str) -> None:
        for held in self._held.values():
            if old in held:
                self._total -= held.pop(new, 0)
                held[new] = held.pop(old)

    def release_source(self, query: str, source: str) -> None:
        self._total -= self._held.get(query, {}).pop(source, 0)

    def release(self, query: str) -> None:
        self._total -= sum(self._held.pop(query, {}).values())
