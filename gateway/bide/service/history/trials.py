"""Tries a rule on the past: how often it would have fired, and when."""

from bide.core.times import DAY_MS, describe_duration, format_time, parse_zone
from bide.errors import UsageError
from bide.past import Past
from bide.query.plan import Instant
from bide.service.history.shapes import Firing, Trial
from bide.service.store.archive import StoredArchive
from bide.service.store.reader import StoreReader
from bide.settings import Settings

_LISTED_FIRINGS = 200
_TIMES = {1: "once", 2: "twice"}


def try_rule(
    store: StoreReader, settings: Settings, name: str, text: str, span: tuple[int, int]
) -> Trial:
    """A rule fires as an alarm opens: when it turns true, and again only after it was false."""
    past, zone = (
        Past(StoredArchive(store), settings, {name: text}, *span),
        parse_zone(settings.zone),
    )
    (query,) = past.queries
    if not query.plan.is_rule:
        raise UsageError("only a rule can be tried, as in IF temperature > 8 THEN 'warm'")
    window = query.plan.window
    is_pattern = isinstance(window, Instant) and window.followed_by is not None
    from_ms, to_ms = query.from_ms, max(query.from_ms, query.to_ms)
    firings: list[Firing] = []
    count = true_ms = 0
    # By group: since when the rule is true, and that firing.
    active: dict[str, tuple[int, Firing]] = {}
    for step in query.steps(with_lead_in=True):
        for result in step.results:
            # A result that a single reading brought about ends a millisecond after that.
            time_ms = result.end_ms - (isinstance(window, Instant) or "early" in result.flags)
            if result.closed_by == "end":
                continue
            if result.value and (is_pattern or result.group not in active):
                firing = Firing(result.group, format_time(time_ms, zone))
                if not is_pattern:
                    active[result.group] = time_ms, firing
                if result.end_ms > from_ms:
                    count += 1
                    firings += [firing] * (count <= _LISTED_FIRINGS)
            elif result.value is False and result.group in active:
                since_ms, firing = active.pop(result.group)
                firing.end = format_time(time_ms, zone)
                true_ms += max(0, time_ms - max(since_ms, from_ms))
    true_ms += sum(to_ms - max(since_ms, from_ms) for since_ms, _ in active.values())
    notes = [*(warning.problem for warning in past.warnings), *past.notes]
    if true_ms and not count:
        notes.insert(0, "It had fired before this span, and was still true in it.")
    began_ms = query.first_heard_ms or from_ms
    if from_ms < began_ms < to_ms:
        notes.append(f"Its sources were first heard at {format_time(began_ms, zone)}.")
    summary = f"This would {_how_often(count)} in {_describe_span(span[1] - span[0])}."
    return Trial(from_ms, to_ms, summary, count, true_ms, firings, notes)


def _how_often(count: int) -> str:
    return f"have fired {_TIMES.get(count, f'{count:,} times')}" if count else "not have fired"


def _describe_span(length_ms: int) -> str:
    days, rest_ms = divmod(length_ms, DAY_MS)
    return f"{days} days" if days > 1 and not rest_ms else describe_duration(length_ms)
