"""The alarms that are open, and every change to them."""

from collections.abc import Iterable
from datetime import tzinfo
from typing import NamedTuple

from bide.alarms import limits
from bide.alarms.alarm import FINAL_STATES, TRANSITIONS, Alarm, Kind, State, Trigger
from bide.alarms.wording import notification_of
from bide.core.notifications import AlarmReading, Notification
from bide.core.times import NEVER
from bide.records import Result


class Changes(NamedTuple):
    """What must be stored together, in one commit."""

    alarms: list[Alarm]
    notifications: list[Notification]


class AlarmBook:
    """Holds the alarms that have not closed, and is the only part that changes their states."""

    def __init__(self, alarms: Iterable[Alarm], last_id: int, remind_ms: int, zone: tzinfo) -> None:
        self.alarms = {alarm.id: alarm for alarm in alarms}
        self._last_id = last_id
        self._remind_ms = remind_ms
        self._zone = zone
        self._changed: dict[int, Alarm] = {}
        self._notifications: list[Notification] = []
        for alarm in self.alarms.values():
            if alarm.state is State.OPEN:
                # The interval may have been changed in the configuration.
                alarm.set_timer(alarm.timer_set_ms, self._reminder_ms(alarm))

    def of_kind(self, kind: Kind) -> list[Alarm]:
        return [alarm for alarm in self.alarms.values() if alarm.kind is kind]

    def add(self, kind: Kind, subject: str, raised_ms: int) -> Alarm:
        self._last_id += 1
        alarm = self.alarms[self._last_id] = Alarm(
            self._last_id, kind, subject, raised_ms, State.PENDING
        )
        self.note_change(alarm)
        return alarm

    def note_change(self, alarm: Alarm) -> None:
        self._changed[alarm.id] = alarm

    def apply(
        self,
        alarm: Alarm,
        trigger: Trigger,
        now_ms: int,
        result: Result | None = None,
        reading: AlarmReading | None = None,
    ) -> None:
        """`result` and `reading` are those that caused the trigger, if a rule did."""
        if (alarm.state, trigger) not in TRANSITIONS:
            return
        alarm.state, transition = TRANSITIONS[alarm.state, trigger]
        alarm.set_timer(now_ms, self._reminder_ms(alarm) if alarm.state is State.OPEN else NEVER)
        # After an outage of the gateway, a result can be much older than the present.
        time_ms = min(result.end_ms, now_ms) if result else now_ms
        if alarm.state is State.ACKNOWLEDGED:
            alarm.acknowledged_ms = now_ms
        elif alarm.state in FINAL_STATES:
            alarm.closed_ms = max(time_ms, alarm.raised_ms)
            del self.alarms[alarm.id]
        if transition:
            alarm.announced = len(alarm.present)
            self._notifications.append(
                notification_of(alarm, transition, time_ms, self._zone, result, reading)
            )
        self.note_change(alarm)

    def snooze(self, alarm: Alarm, length_ms: int, now_ms: int) -> None:
        self.apply(alarm, Trigger.SNOOZE, now_ms)
        alarm.set_timer(now_ms, length_ms)

    def advance(self, now_ms: int) -> None:
        """Send the reminders that are due. However long the gateway was down, each goes once."""
        for alarm in self.alarms.values():
            if now_ms < alarm.timer_set_ms and alarm.due_ms < NEVER:
                # The clock has been set back, which must not silence the alarm for that long.
                alarm.set_timer(now_ms, alarm.due_ms - alarm.timer_set_ms)
                self.note_change(alarm)
            elif now_ms >= alarm.due_ms:
                self.apply(alarm, Trigger.TIME_UP, now_ms)

    def take_changes(self) -> Changes:
        changes = Changes(list(self._changed.values()), self._notifications)
        self._changed, self._notifications = {}, []
        return changes

    def _reminder_ms(self, alarm: Alarm) -> int:
        if alarm.kind in (Kind.RULE, Kind.LOST, Kind.BROKER):
            return self._remind_ms
        return max(self._remind_ms, limits.SLOW_REMINDER_MS)
