"""Opens and closes the alarms of rules, of which each group of each rule has one at most."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from bide.alarms import limits
from bide.alarms.alarm import Alarm, Kind, Trigger, Trouble
from bide.alarms.book import AlarmBook
from bide.core.notifications import AlarmReading
from bide.query.plan import Instant, Plan
from bide.records import Result


class RuleAlarms:
    """Follows rules' results. Only a false result clears an alarm, and never an unknown one."""

    def __init__(self, book: AlarmBook) -> None:
        self._book = book
        self._open = {alarm.subject: alarm for alarm in book.of_kind(Kind.RULE)}

    def follow(self, result: Result, reading: AlarmReading | None, plan: Plan, now_ms: int) -> None:
        """Take the newest result of one group. That of an older window must not be passed."""
        alarm = self._open.get(subject_of(result))
        if alarm is None:
            if result.value is True:
                self._raise(result, reading, plan, now_ms)
            return
        # One more late reading might turn a revised window true again. So it clears the alarm
        # only when the next window has closed, and has nothing to say against it.
        revised, is_false = alarm.revised, result.value is False
        alarm.revised = result if result.revision and is_false else None
        if alarm.revised is not revised:
            self._book.note_change(alarm)
        if result.value is True:
            self._note_true(alarm, result, reading, plan, now_ms)
        elif result.revision:
            return
        elif is_false or revised:
            del self._open[alarm.subject]
            cause = result if is_false else revised
            self._book.apply(alarm, Trigger.RECOVERED, now_ms, cause, reading)
        elif alarm.unknown_since_ms is None:
            alarm.unknown_since_ms = result.start_ms
            self._book.note_change(alarm)

    def end_orphans(
        self, plans: Mapping[str, Plan], has_sources: Callable[[Plan, Result], bool], now_ms: int
    ) -> None:
        """End the alarms that no result can clear. A revised rule takes over those that it can."""
        for alarm in list(self._open.values()):
            assert alarm.result
            plan = plans.get(alarm.result.query)
            if not (plan and _can_answer_for(plan, alarm) and has_sources(plan, alarm.result)):
                del self._open[alarm.subject]
                self._book.apply(alarm, Trigger.WITHDRAWN, now_ms)
            elif plan.text != alarm.rule_text:
                alarm.rule_text, alarm.revised = plan.text, None
                self._book.note_change(alarm)

    def follow_renames(self, plans: Mapping[str, Plan], now_ms: int) -> None:
        """File the alarms under their present subjects. If two now have one, the older stays."""
        self._open.clear()
        for alarm in self._book.of_kind(Kind.RULE):
            if alarm.result and (plan := plans.get(alarm.result.query)):
                # A rule that names the source has a new text, and is the same rule.
                alarm.rule_text = plan.text
                self._book.note_change(alarm)
            if self._open.setdefault(alarm.subject, alarm) is not alarm:
                self._book.apply(alarm, Trigger.WITHDRAWN, now_ms)

    def _raise(self, result: Result, reading: AlarmReading | None, plan: Plan, now_ms: int) -> None:
        alarm = self._book.add(Kind.RULE, subject_of(result), min(result.end_ms, now_ms))
        alarm.rule_text, alarm.result, alarm.rule_reading = plan.text, result, reading
        if source := result.source or (reading and reading.source):
            alarm.troubles[source] = Trouble(source)
        trigger = Trigger.MATCHED if is_pattern(plan) else Trigger.CONFIRMED
        self._book.apply(alarm, trigger, now_ms, result, reading)
        if alarm.closed_ms is None:
            self._open[alarm.subject] = alarm

    def _note_true(
        self, alarm: Alarm, result: Result, reading: AlarmReading | None, plan: Plan, now_ms: int
    ) -> None:
        if (since_ms := alarm.unknown_since_ms) is None:
            return
        alarm.unknown_since_ms = None
        self._book.note_change(alarm)
        if isinstance(plan.window, Instant):
            # Without WITHIN a reading counts until the next, so a source's return is no news.
            is_news = plan.window.within is not None
        else:
            # An empty window now and then is only loss.
            is_news = result.start_ms - since_ms > limits.LONG_UNKNOWN_MS
        if is_news:
            self._book.apply(alarm, Trigger.TRUE_AGAIN, now_ms, result, reading)


def subject_of(result: Result) -> str:
    return f"{result.query}/{result.group}"


def is_pattern(plan: Plan) -> bool:
    return isinstance(plan.window, Instant) and plan.window.followed_by is not None


def _can_answer_for(plan: Plan, alarm: Alarm) -> bool:
    """Whether this text of the alarm's rule still tells if the same trouble is there."""
    if plan.text == alarm.rule_text:
        return True
    if not (alarm.result and plan.is_rule) or is_pattern(plan) or _may_begin_false(plan):
        return False
    grouped_by = {*(alarm.result.tags or ()), *(["source"] if alarm.result.source else [])}
    return plan.outputs[0].name == alarm.result.name and grouped_by == set(plan.group_by)


def _may_begin_false(plan: Plan) -> bool:
    """Whether a revised rule may be false at first though the trouble lasts, which is no all-clear.

    It is false while SUSTAINED waits, and while only a sound one of its sources has been heard.
    """
    has_several = len(plan.sources) > 1 or any(sign in plan.sources[0] for sign in "*?")
    is_pooled = has_several and "source" not in plan.group_by
    return bool(plan.sustained) or (is_pooled and isinstance(plan.window, Instant))


def rename_source(alarm: Alarm, old: str, new: str) -> None:
    """Change an alarm of any kind, open or closed, to use a source's new name."""
    if old not in alarm.sources:
        return
    trouble = alarm.troubles.pop(old)
    if trouble.reading:
        trouble.reading = replace(trouble.reading, source=new)
    alarm.troubles[new] = replace(trouble, name=new)
    if alarm.rule_reading:
        alarm.rule_reading = replace(alarm.rule_reading, source=new)
    if alarm.result and alarm.result.source == old:
        alarm.result = replace(alarm.result, source=new)
        alarm.subject = subject_of(alarm.result)
