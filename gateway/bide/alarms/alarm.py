"""An alarm, and its life.

A new alarm is PENDING. A rule's is confirmed at once. A health alarm first gathers other sources
with the same trouble, and is DISMISSED unseen if the trouble passes meanwhile. An OPEN alarm sends
reminders until it is ACKNOWLEDGED, or while it is not SNOOZED. It is CLEARED, with an all-clear,
only when the trouble is known to be over. If its rule or source goes away, it has ENDED.

`bide.alarms.book` decides when each trigger happens.
"""

from enum import StrEnum, auto

from msgspec import Struct

from bide.core.notifications import AlarmReading, Transition
from bide.core.times import NEVER
from bide.records import Result


class Kind(StrEnum):
    RULE = auto()
    LOST = auto()
    REJECTED = auto()
    MISSING = auto()
    BATTERY = auto()
    TWIN = auto()
    CLOCK = auto()
    OUTPUT = auto()
    DISK = auto()
    BROKER = auto()


HEALTH_KINDS = tuple(kind for kind in Kind if kind is not Kind.RULE)
_OF_THE_GATEWAY = (Kind.OUTPUT, Kind.DISK, Kind.BROKER)


class State(StrEnum):
    PENDING = auto()
    OPEN = auto()
    ACKNOWLEDGED = auto()
    SNOOZED = auto()
    CLEARED = auto()
    ENDED = auto()
    DISMISSED = auto()


class Trigger(StrEnum):
    CONFIRMED = auto()
    # A pattern's match is an event, which no later result could clear.
    MATCHED = auto()
    # It is time for a reminder, or a snooze is over.
    TIME_UP = auto()
    ACKNOWLEDGE = auto()
    SNOOZE = auto()
    # Its rule is true again, after it was unknown.
    TRUE_AGAIN = auto()
    # Most sources of an outage are back, so those that are still lost have some other fault.
    LEFT_BEHIND = auto()
    RECOVERED = auto()
    # Nothing can clear it any more.
    WITHDRAWN = auto()


# The next state, and the message that is sent. A pair that is not listed changes nothing.
TRANSITIONS: dict[tuple[State, Trigger], tuple[State, Transition | None]] = {
    (State.PENDING, Trigger.CONFIRMED): (State.OPEN, "opened"),
    (State.PENDING, Trigger.MATCHED): (State.ENDED, "opened"),
    (State.PENDING, Trigger.RECOVERED): (State.DISMISSED, None),
    (State.PENDING, Trigger.WITHDRAWN): (State.DISMISSED, None),
    (State.OPEN, Trigger.TIME_UP): (State.OPEN, "reminder"),
    (State.OPEN, Trigger.ACKNOWLEDGE): (State.ACKNOWLEDGED, None),
    (State.OPEN, Trigger.SNOOZE): (State.SNOOZED, None),
    (State.OPEN, Trigger.TRUE_AGAIN): (State.OPEN, "opened"),
    (State.OPEN, Trigger.LEFT_BEHIND): (State.OPEN, "opened"),
    (State.OPEN, Trigger.RECOVERED): (State.CLEARED, "cleared"),
    (State.OPEN, Trigger.WITHDRAWN): (State.ENDED, None),
    (State.ACKNOWLEDGED, Trigger.SNOOZE): (State.SNOOZED, None),
    (State.ACKNOWLEDGED, Trigger.LEFT_BEHIND): (State.OPEN, "opened"),
    (State.ACKNOWLEDGED, Trigger.RECOVERED): (State.CLEARED, "cleared"),
    (State.ACKNOWLEDGED, Trigger.WITHDRAWN): (State.ENDED, None),
    (State.SNOOZED, Trigger.TIME_UP): (State.OPEN, "reminder"),
    (State.SNOOZED, Trigger.ACKNOWLEDGE): (State.ACKNOWLEDGED, None),
    (State.SNOOZED, Trigger.SNOOZE): (State.SNOOZED, None),
    (State.SNOOZED, Trigger.RECOVERED): (State.CLEARED, "cleared"),
    (State.SNOOZED, Trigger.WITHDRAWN): (State.ENDED, None),
}
FINAL_STATES = frozenset(State) - {state for state, _ in TRANSITIONS}


class Trouble(Struct, omit_defaults=True):
    """What is wrong with one source or other thing. It is stored, so fields may only be added."""

    name: str
    # It follows the name, as in "shed: last heard at 03:10 on 5 Jan".
    detail: str = ""
    reading: AlarmReading | None = None
    # For a lost source, when it was last heard and when it was lost.
    silence_ms: tuple[int, int] | None = None
    recovered_ms: int | None = None


class Alarm(Struct, omit_defaults=True):
    """One spell of trouble, from start to end. It is stored, so fields may only be added."""

    id: int
    kind: Kind
    # The same each time that this trouble recurs.
    subject: str
    raised_ms: int
    state: State
    # By name. A rule's alarm has the source of its reading here, if that is known.
    troubles: dict[str, Trouble] = {}
    # Its one timer: when that was set, and when it runs out.
    timer_set_ms: int = 0
    due_ms: int = NEVER
    acknowledged_ms: int | None = None
    closed_ms: int | None = None
    # How many troubles were present at its last message.
    announced: int = 0

    # Only for a rule: its text, and the result and the reading that raised the alarm.
    rule_text: str = ""
    result: Result | None = None
    rule_reading: AlarmReading | None = None
    unknown_since_ms: int | None = None
    # The newest window's result, while late readings have revised that to false.
    revised: Result | None = None

    @property
    def rule(self) -> str | None:
        return self.result.query if self.result else None

    @property
    def present(self) -> list[Trouble]:
        return [each for each in self.troubles.values() if each.recovered_ms is None]

    @property
    def sources(self) -> tuple[str, ...]:
        """All that it has been about, also those that have recovered."""
        return () if self.kind in _OF_THE_GATEWAY else tuple(self.troubles)

    @property
    def reading(self) -> AlarmReading | None:
        """The reading that raised it. An alarm about several sources has none."""
        if self.rule_reading or len(self.troubles) != 1:
            return self.rule_reading
        return next(iter(self.troubles.values())).reading

    def set_timer(self, now_ms: int, length_ms: int) -> None:
        self.timer_set_ms, self.due_ms = now_ms, min(now_ms + length_ms, NEVER)
