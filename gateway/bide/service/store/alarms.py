"""The table of alarms: a row for each, which is rewritten whenever the alarm changes."""

import sqlite3
from collections.abc import Iterable

import msgspec

from bide.alarms.alarm import Alarm, State
from bide.alarms.limits import KEPT_CLOSED_ALARMS
from bide.core.times import NEVER
from bide.service.store.failures import checked
from bide.service.store.schema import mark, set_mark

_decode = checked(msgspec.json.Decoder(Alarm).decode)
_LAST_ID = "last alarm"


class AlarmFilter(msgspec.Struct, frozen=True):
    """Picks the alarms that were open at some time in [from_ms, to_ms)."""

    from_ms: int = 0
    to_ms: int = NEVER
    source: str | None = None
    rule: str | None = None
    kind: str | None = None
    # For paging: only alarms with a lower id.
    before_id: int = NEVER
    # The newest so many. A negative count means all.
    count: int = -1


class StoredAlarms:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @property
    def last_id(self) -> int:
        """It outlasts the alarm's own row, so that no id is used twice."""
        return mark(self._connection, _LAST_ID)

    def unclosed(self) -> list[Alarm]:
        """The oldest first, with those that are pending."""
        select = "SELECT alarm FROM alarms WHERE closed_ms IS NULL ORDER BY id"
        return [_decode(text) for (text,) in self._connection.execute(select)]

    def get(self, alarm_id: int) -> Alarm | None:
        rows = self._connection.execute("SELECT alarm FROM alarms WHERE id = ?", (alarm_id,))
        return next((_decode(text) for (text,) in rows), None)

    def history(self, wanted: AlarmFilter) -> list[Alarm]:
        """The newest first. Open alarms are among them, and pending ones are not."""
        rows = self._connection.execute(
            """SELECT alarm FROM alarms
            WHERE id < :before_id AND raised_ms < :to_ms AND coalesce(closed_ms >= :from_ms, 1)
                AND rule IS coalesce(:rule, rule) AND kind = coalesce(:kind, kind)
                AND json_extract(alarm, '$.state') != 'pending'
                AND (:source IS NULL OR EXISTS (
                    SELECT 1 FROM json_each(alarm, '$.troubles') WHERE key = :source))
            ORDER BY id DESC LIMIT :count""",
            msgspec.structs.asdict(wanted),
        )
        return [_decode(text) for (text,) in rows]

    def save(self, alarms: Iterable[Alarm]) -> None:
        execute, last_id = self._connection.execute, self.last_id
        for alarm in alarms:
            if alarm.id > last_id:
                last_id = alarm.id
                set_mark(self._connection, _LAST_ID, last_id)
            if alarm.state is State.DISMISSED:
                execute("DELETE FROM alarms WHERE id = ?", (alarm.id,))
                continue
            text = msgspec.json.encode(alarm).decode()
            row = alarm.id, alarm.kind, alarm.rule, alarm.raised_ms, alarm.closed_ms, text
            execute("INSERT OR REPLACE INTO alarms VALUES (?, ?, ?, ?, ?, ?)", row)
        execute(
            "DELETE FROM alarms WHERE id <= ? AND closed_ms IS NOT NULL",
            (last_id - KEPT_CLOSED_ALARMS,),
        )

    def forget_closed(self, before_ms: int) -> None:
        self._connection.execute("DELETE FROM alarms WHERE closed_ms < ?", (before_ms,))
