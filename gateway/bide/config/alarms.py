"""The [alarms] table of the configuration."""

from msgspec import Struct

from bide.alarms.alarm import HEALTH_KINDS, Kind
from bide.core.times import MINUTE_MS, NEVER, table_duration
from bide.errors import suggest


class AlarmsConfig(Struct, frozen=True):
    """Which alarms need no rule, and how often an open alarm is repeated."""

    # True for every kind of health alarm, or a list of kinds.
    health: bool | tuple[str, ...] = False
    # Globs of the sources that raise no health alarm.
    ignore: tuple[str, ...] = ()
    gather: str = "30s"
    remind: str = "1h"

    def __post_init__(self) -> None:
        known = [kind.value for kind in HEALTH_KINDS]
        for name in () if isinstance(self.health, bool) else self.health:
            if name not in known:
                raise ValueError(f"health: there is no kind {name!r}; {suggest(name, known)}")
        table_duration("gather", self.gather)
        if self.remind_ms < MINUTE_MS:
            raise ValueError("remind: the shortest is '1m'")

    @property
    def health_kinds(self) -> tuple[Kind, ...]:
        if isinstance(self.health, bool):
            return HEALTH_KINDS if self.health else ()
        return tuple(map(Kind, self.health))

    @property
    def gather_ms(self) -> int:
        return table_duration("gather", self.gather)

    @property
    def remind_ms(self) -> int:
        is_off = self.remind.lower() == "never"
        return NEVER if is_off else table_duration("remind", self.remind, ", or 'never'")
