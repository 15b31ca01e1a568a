"""Opens and closes health alarms, and puts troubles that come together into one alarm.

It compares what is wrong now with what the alarms say. So it needs no events, and a restart
cannot make it miss one.
"""

from collections.abc import Callable, Iterable, Mapping

from bide.alarms import limits
from bide.alarms.alarm import Alarm, Kind, State, Trigger, Trouble
from bide.alarms.book import AlarmBook
from bide.alarms.checks import Moment, SourceCheck, is_established, is_late
from bide.alarms.wording import is_outage
from bide.core.times import NEVER
from bide.records import Source


class HealthAlarms:
    """Keeps the alarms of each kind of trouble in step with the troubles that are found."""

    def __init__(self, book: AlarmBook, gather_ms: int) -> None:
        self._book = book
        self._gather_ms = gather_ms

    def raised(self, kind: Kind) -> dict[str, Trouble]:
        """The troubles of this kind that some alarm holds, by name."""
        return {each.name: each for alarm in self._book.of_kind(kind) for each in alarm.present}

    def survey(
        self, kind: Kind, check: SourceCheck, sources: Mapping[str, Source], moment: Moment
    ) -> None:
        """Check each source that is watched. The troubles of any other source are withdrawn."""
        raised, found = self.raised(kind), []
        for name, source in sources.items():
            if source.is_lost and name in raised:
                # Nothing new is known of it.
                found.append(raised[name])
            elif source.is_lost and not (kind is Kind.LOST and is_established(source)):
                continue
            elif (trouble := check(source, name in raised, moment)) and (
                name in raised or is_established(source)
            ):
                found.append(trouble)
        self.withdraw(kind, lambda name: name not in sources, moment.now_ms)
        is_gathering = any(each.state is State.PENDING for each in self._book.of_kind(kind))
        late_ms = NEVER
        if kind is Kind.LOST and is_gathering:
            late_ms = _earliest_heard_ms(sources.values(), moment.now_ms)
        self.follow(kind, found, moment.now_ms, late_ms)

    def follow(
        self, kind: Kind, found: Iterable[Trouble], now_ms: int, late_since_ms: int = NEVER
    ) -> None:
        """Take all the troubles of one kind that there are now.

        `late_since_ms` is since when some source that may soon be lost has been silent.
        """
        new = {each.name: each for each in found}
        for alarm in self._book.of_kind(kind):
            self._note_recoveries(alarm, new, now_ms)
        for name in self.raised(kind):
            del new[name]
        pending = self._place(kind, new.values(), now_ms)
        if pending and self._has_gathered(pending, now_ms, late_since_ms):
            self._book.apply(pending, Trigger.CONFIRMED, now_ms)

    def withdraw(self, kind: Kind, is_gone: Callable[[str], bool], now_ms: int) -> None:
        """Drop the troubles of what is no longer watched, with no all-clear for them."""
        for alarm in self._book.of_kind(kind):
            gone = [each.name for each in alarm.present if is_gone(each.name)]
            if not gone:
                continue
            if len(gone) == len(alarm.present):
                self._book.apply(alarm, Trigger.WITHDRAWN, now_ms)
                continue
            for name in gone:
                del alarm.troubles[name]
            alarm.announced -= len(gone)
            self._book.note_change(alarm)

    def _place(self, kind: Kind, troubles: Iterable[Trouble], now_ms: int) -> Alarm | None:
        """Put each new trouble into an alarm. Returns the alarm that is pending, if one is."""
        alarms = self._book.of_kind(kind)
        outages = [each for each in alarms if each.state is State.OPEN and is_outage(each)]
        pending = next((each for each in alarms if each.state is State.PENDING), None)
        for trouble in troubles:
            alarm = _outage_of(trouble, outages)
            if alarm is None:
                alarm = pending = pending or self._book.add(kind, f"{kind}/{trouble.name}", now_ms)
                alarm.set_timer(now_ms, self._gather_ms)
            alarm.troubles[trouble.name] = trouble
            alarm.announced += 1
            self._book.note_change(alarm)
        return pending

    def _note_recoveries(self, alarm: Alarm, found: Mapping[str, Trouble], now_ms: int) -> None:
        for trouble in alarm.present:
            if trouble.name not in found:
                trouble.recovered_ms = now_ms
                if alarm.state is State.PENDING:
                    del alarm.troubles[trouble.name]
                self._book.note_change(alarm)
        if not alarm.present:
            self._book.apply(alarm, Trigger.RECOVERED, now_ms)
        elif _has_left_some_behind(alarm, now_ms):
            self._book.apply(alarm, Trigger.LEFT_BEHIND, now_ms)

    def _has_gathered(self, alarm: Alarm, now_ms: int, late_since_ms: int) -> bool:
        if abs(now_ms - alarm.raised_ms) >= max(limits.LONGEST_GATHER_MS, self._gather_ms):
            return True
        return now_ms >= alarm.due_ms and late_since_ms > alarm.raised_ms


def _earliest_heard_ms(sources: Iterable[Source], now_ms: int) -> int:
    """Among the sources that are late, but not lost yet."""
    late = (each for each in sources if not each.is_lost and is_late(each, now_ms))
    return min((each.heard_ms or NEVER for each in late if is_established(each)), default=NEVER)


def _outage_of(trouble: Trouble, outages: Iterable[Alarm]) -> Alarm | None:
    """A source that reports seldom is lost later than others. It was silent all along, though."""
    heard_ms = trouble.silence_ms[0] if trouble.silence_ms else NEVER
    return next((alarm for alarm in outages if heard_ms <= alarm.raised_ms), None)


def _has_left_some_behind(alarm: Alarm, now_ms: int) -> bool:
    """Whether half of the lost sources are back, and the rest have had their time to return."""
    silences = [each.silence_ms for each in alarm.present if each.silence_ms]
    if not silences or 2 * len(silences) > alarm.announced:
        return False
    slowest_ms = max(lost_ms - heard_ms for heard_ms, lost_ms in silences)
    patience_ms = min(max(slowest_ms, limits.SHORTEST_RETURN_MS), limits.LONGEST_RETURN_MS)
    return now_ms - max(each.recovered_ms or 0 for each in alarm.troubles.values()) > patience_ms
