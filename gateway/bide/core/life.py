"""A source's life cycle: its stages, and every change between them.

A source is HEARD while its messages come in time. It is LOST once it is overdue, or its last will
arrives. If it stays lost it goes DORMANT: windows let go of it, but it is still listed. At the
limit on sources, a dormant source is FORGOTTEN to make room. Any message brings a source back.

A source that its user retires goes through the stages that it has yet to pass, all at once, and
ends RETIRED: it is no longer listed, but its record is kept in case it is heard again.

`bide.engine.life_cycle` decides when each trigger happens.
"""

from enum import StrEnum, auto

from msgspec import Struct

from bide.core.times import NEVER


class Stage(StrEnum):
    HEARD = auto()
    LOST = auto()
    DORMANT = auto()
    FORGOTTEN = auto()
    RETIRED = auto()


class Trigger(StrEnum):
    SIGN_OF_LIFE = auto()
    OVERDUE = auto()
    STAYED_LOST = auto()
    ROOM_NEEDED = auto()
    RETIREMENT = auto()


# A pair that is not listed changes nothing.
TRANSITIONS: dict[tuple[Stage, Trigger], Stage] = {
    (Stage.HEARD, Trigger.OVERDUE): Stage.LOST,
    (Stage.LOST, Trigger.SIGN_OF_LIFE): Stage.HEARD,
    (Stage.LOST, Trigger.STAYED_LOST): Stage.DORMANT,
    (Stage.DORMANT, Trigger.SIGN_OF_LIFE): Stage.HEARD,
    (Stage.DORMANT, Trigger.ROOM_NEEDED): Stage.FORGOTTEN,
    (Stage.HEARD, Trigger.RETIREMENT): Stage.LOST,
    (Stage.LOST, Trigger.RETIREMENT): Stage.DORMANT,
    (Stage.DORMANT, Trigger.RETIREMENT): Stage.RETIRED,
    # It is listed again, and the message then wakes it as it would any dormant source.
    (Stage.RETIRED, Trigger.SIGN_OF_LIFE): Stage.DORMANT,
}
# The stages in which the engine no longer lists a source.
UNLISTED = (Stage.FORGOTTEN, Stage.RETIRED)


class Life(Struct, omit_defaults=True):
    """Where a source is in its life cycle, with the times of its current or last outage."""

    stage: Stage = Stage.HEARD
    # When the outage began, when the source went dormant, and when it was heard again.
    lost_ms: int | None = None
    dormant_ms: int | None = None
    back_ms: int | None = None
    # When it last came back from being dormant. Its age as a source is counted from there.
    woken_ms: int | None = None
    # Its silence counts only from this time, because the gateway was not listening before.
    watched_from_ms: int | None = None
    # For how much of the outage the gateway was down or had no broker. It puts off going dormant.
    unwatched_ms: int = 0

    def enter(self, stage: Stage, time_ms: int) -> None:
        if stage is Stage.HEARD:
            self.back_ms = time_ms
            if self.stage is Stage.DORMANT:
                self.woken_ms = time_ms
        elif stage is Stage.LOST:
            self.lost_ms, self.dormant_ms, self.back_ms, self.unwatched_ms = time_ms, None, None, 0
        elif stage is Stage.DORMANT:
            self.dormant_ms = time_ms
        self.stage = stage

    def was_lost(self, time_ms: int) -> bool:
        """Whether it was lost or dormant at this time. Earlier outages are not remembered."""
        return self.lost_ms is not None and self.lost_ms <= time_ms < (self.back_ms or NEVER)

    def was_dormant(self, time_ms: int) -> bool:
        """Whether a window that ends at this time expects nothing of it."""
        return self.dormant_ms is not None and self.dormant_ms <= time_ms <= (self.back_ms or NEVER)

    def step_clock(self, by_ms: int) -> None:
        for name in ("lost_ms", "dormant_ms", "back_ms", "woken_ms", "watched_from_ms"):
            if (time_ms := getattr(self, name)) is not None:
                setattr(self, name, time_ms + by_ms)
