"""Notices a device that goes on reporting, but without a measurement that a rule depends on.

Many devices send null for a probe that has died, or leave it out. The source is then not lost,
nothing is rejected, and the rule would rest on the last value for ever.
"""

from collections.abc import Collection, Iterable, Mapping

from bide.alarms import limits
from bide.alarms.alarm import Trouble
from bide.alarms.checks import Moment
from bide.alarms.wording import clock_time
from bide.core.globs import matches
from bide.core.limits import OVERDUE_PERIODS
from bide.query.plan import Plan
from bide.records import Source


class MissingFields:
    """A field's age is not enough, since it is also old just after an outage, or in a backlog.

    So this waits while the source is heard and the field stays as it is. A restart begins the wait
    again, but clears no alarm.
    """

    def __init__(self) -> None:
        # By source, field and the time of its value: when the source was first heard without it.
        self._noticed_ms: dict[tuple[str, str, int], int] = {}
        # By source, the overdue fields that rules need, with the times of their values.
        self._overdue: dict[str, dict[str, int]] = {}

    def suspects(
        self, sources: Mapping[str, Source], plans: Iterable[Plan], raised: Collection[str]
    ) -> dict[str, Source]:
        """Look the sources over, and return those that `check` should be asked about."""
        rules = [plan for plan in plans if plan.is_rule]
        before, self._noticed_ms, self._overdue = self._noticed_ms, {}, {}
        for name, source in sources.items():
            overdue = _overdue_fields(source)
            if not (overdue or name in raised) or not (needed := _needed_fields(source, rules)):
                continue
            self._overdue[name] = {field: overdue[field] for field in overdue if field in needed}
            for field, read_ms in () if source.is_lost else self._overdue[name].items():
                key = name, field, read_ms
                self._noticed_ms[key] = before.get(key, source.heard_ms or read_ms)
        return {name: sources[name] for name in self._overdue}

    def check(self, source: Source, is_raised: bool, moment: Moment) -> Trouble | None:
        for field, read_ms in self._overdue[source.name].items():
            waited_ms = (source.heard_ms or 0) - self._noticed_ms[source.name, field, read_ms]
            is_rejected = field in source.counters.strikes
            if is_raised or (waited_ms >= limits.MISSING_FIELD_MS and not is_rejected):
                since = clock_time(read_ms, moment.zone)
                return Trouble(source.name, f"it still reports, but with no {field} since {since}")
        return None


def _overdue_fields(source: Source) -> dict[str, int]:
    """A node reports its failed readings, and a site forwards only what is asked for."""
    if source.node or source.site or source.on_change or not source.every_ms:
        return {}
    counters, due_ms = source.counters, (source.heard_ms or 0) - OVERDUE_PERIODS * source.every_ms
    times = ((field, counters.time_of(field)) for field in counters.latest)
    return {field: read_ms for field, read_ms in times if read_ms and read_ms < due_ms}


def _needed_fields(source: Source, rules: Iterable[Plan]) -> set[str]:
    """A field with no unit may be a button or a door, which is sent only when it changes."""
    fields = (field for rule in rules if rule.selects(source.name) for field in rule.fields)
    names = (field.name for field in fields if matches(source.name, field.sources))
    return {name for name in names if source.units.get(name)}
