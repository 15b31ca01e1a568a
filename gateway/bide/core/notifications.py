"""What people are told about an alarm. The outbox stores it, so fields may only be added."""

from typing import Literal

from msgspec import Struct

from bide.records import Result

Transition = Literal["opened", "reminder", "cleared"]


class AlarmReading(Struct, frozen=True):
    """The value that raised an alarm."""

    field: str
    value: float
    unit: str = ""
    # None if it comes from several sources.
    source: str | None = None
    # For a rule over windows, the operator that gave it, such as MIN.
    operator: str | None = None

    def __str__(self) -> str:
        return f"{float(f'{self.value:.6g}'):.10g} {self.unit}".rstrip()


class Notification(Struct, frozen=True, kw_only=True):
    """One step in an alarm's life. All of its text is plain, and each output escapes it."""

    # The same from the opening to the all-clear.
    alarm_id: str
    # The same each time that this trouble recurs. Rate limits apply to each subject.
    subject: str
    # "rule", "test", or the kind of a health alarm.
    kind: str
    transition: Transition
    # ISO 8601, in the configured zone.
    time: str
    title: str
    text: str
    sources: tuple[str, ...] = ()
    rule: str | None = None
    reading: AlarmReading | None = None
    # The rule's result that caused it.
    result: Result | None = None
