"""Turns the times of one file or feed into instants, and refuses to guess."""

import re
from collections.abc import Hashable, Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from itertools import repeat
from operator import floordiv, itemgetter, mul, sub

from bide.core.times import DAY_MS, HOUR_MS, to_ms
from bide.inputs.date_order import DateOrder
from bide.inputs.dates import WrittenTime, split_time
from bide.inputs.problems import AmbiguousError, UnreadableError, quote

EARLIEST_MS = to_ms(datetime(1900, 1, 1, tzinfo=UTC))
LATEST_MS = to_ms(datetime(2201, 1, 1, tzinfo=UTC))

# For each way of writing a time as a number: the milliseconds in one unit, and the instant of 0.
COUNTS = {
    "s": (Decimal(1000), 0),
    "ms": (Decimal(1), 0),
    "us": (Decimal("1e-3"), 0),
    "ns": (Decimal("1e-6"), 0),
    "excel": (Decimal(DAY_MS), to_ms(datetime(1899, 12, 30, tzinfo=UTC))),
}
_NUMBER = re.compile(r"[-+]?\d{1,20}(?:[.,]\d{0,20})?(?:[eE][-+]?\d{1,2})?", re.ASCII)
_WALL_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Timestamps:
    """Reads the times of one file or feed.

    `style` is a key of COUNTS, "compact" for 20250314, or a strptime pattern.

    `order` is the order of the dates if the user has given it. If not, `date_order` finds it.
    """

    def __init__(
        self,
        zone: tzinfo,
        order: str | None = None,
        style: str | None = None,
        date_order: DateOrder | None = None,
    ) -> None:
        self._zone = zone
        self._given_order = order
        self._date_order = date_order or DateOrder()
        self._style = style
        self._last_wall = datetime.min
        # For each series within an hour that the clocks repeat: its last time, and which pass.
        self._passes: dict[Hashable, tuple[datetime, int]] = {}

    def read(self, stamp: object, series: Hashable = None) -> int:
        """`series` tells rows apart that may rightly share a time, such as those of two sources."""
        try:
            time_ms = self._read(stamp if isinstance(stamp, str) else _spell(stamp), series)
        except (ValueError, OverflowError, re.error):  # The last is from a bad strptime pattern.
            raise UnreadableError("unreadable time", quote(stamp)) from None
        if not EARLIEST_MS <= time_ms < LATEST_MS:
            raise UnreadableError("unreadable time", quote(stamp))
        return time_ms

    def read_all(self, texts: Sequence[str]) -> list[int] | None:
        """Read a block of epoch numbers or of ISO 8601 times at once. None for any other block."""
        if self._style is not None:
            return None
        distinct = list(set(texts))
        try:
            times = list(self._plain_times(distinct))
        except (ValueError, TypeError, IndexError, OverflowError):
            return None
        if min(times) < EARLIEST_MS or max(times) >= LATEST_MS:
            return None
        return list(map(dict(zip(distinct, times, strict=True)).__getitem__, texts))

    def _plain_times(self, texts: list[str]) -> Iterable[int]:
        digits = "".join(texts)
        if digits.isascii() and digits.isdigit():
            counts = list(map(int, texts))
            if max(counts) < 10**11:
                return map(mul, counts, repeat(1000))
            if min(counts) >= 10**11 and max(counts) < 10**14:
                return counts
        if set(map(itemgetter(4, 13), texts)) != {("-", ":")}:
            raise ValueError("not all ISO 8601")
        moments = list(map(datetime.fromisoformat, texts))
        # Taking a time with a zone from one without, or the reverse, raises TypeError.
        epoch = _WALL_EPOCH if moments[0].tzinfo is None and self._zone is UTC else _UTC_EPOCH
        return map(floordiv, map(sub, moments, repeat(epoch)), repeat(_MILLISECOND))

    def _read(self, text: str, series: Hashable) -> int:
        style = self._style
        # fromisoformat is quick but lenient: it would take 10.30 as just after ten o'clock.
        if style is None and text[13:14] == ":" and text[4] == "-":
            try:
                moment = datetime.fromisoformat(text)
            except ValueError:
                pass
            else:
                return self._instant(moment, series)
        text = text.strip()
        if not text:
            raise UnreadableError("no time")
        if style and "%" in style:
            return self._instant(datetime.strptime(text, style), series)
        if style == "excel" and " " in text:  # A day number, and a time of day from another column.
            day, clock = text.split(" ", 1)
            date = _WALL_EPOCH + COUNTS[style][1] * _MILLISECOND + timedelta(int(day))
            text = f"{date.date()} {clock}"
        if style != "compact" and _NUMBER.fullmatch(text):
            return self._count(text, series)
        if written := split_time(text):
            return self._written(written, text, series)
        raise ValueError(text)

    def _count(self, text: str, series: Hashable) -> int:
        count = int(text) if text.isdigit() else Decimal(text.replace(",", "."))
        # Any date from 1973 on has a different number of digits in each unit.
        size = abs(int(count))
        unit = "s" if size < 10**11 else "ms" if size < 10**14 else "us" if size < 10**17 else "ns"
        unit_ms, zero_ms = COUNTS[self._style or unit]
        if self._style == "excel":
            wall_ms = round(count * unit_ms) + zero_ms
            return self._instant(_WALL_EPOCH + wall_ms * _MILLISECOND, series)
        return int(count * unit_ms)

    def _written(self, written: WrittenTime, text: str, series: Hashable) -> int:
        order = written.order or self._given_order or self._date_order.of(written, text)
        wall = written.wall_time(order)
        if written.offset is not None:
            return (wall - written.offset - _WALL_EPOCH) // _MILLISECOND
        if written.zone_name is None:
            return self._instant(wall, series)
        for fold in (0, 1):
            moment = wall.replace(tzinfo=self._zone, fold=fold)
            if moment.tzname() == written.zone_name:
                return to_ms(moment)
        raise AmbiguousError(
            f"{quote(text)} is in {written.zone_name}, which is not a name of {self._zone}; "
            "pass the zone with --tz, such as --tz Europe/Berlin"
        )

    def _instant(self, moment: datetime, series: Hashable) -> int:
        if moment.tzinfo is not None:
            return (moment - _UTC_EPOCH) // _MILLISECOND
        if self._zone is UTC:
            return (moment - _WALL_EPOCH) // _MILLISECOND
        first = self._zone.utcoffset(moment) or timedelta()
        second = self._zone.utcoffset(moment.replace(fold=1)) or timedelta()
        if first <= second:
            self._last_wall = moment
        elif self._pass(moment, series):
            first = second
        return (moment - first - _WALL_EPOCH) // _MILLISECOND

    def _pass(self, wall: datetime, series: Hashable) -> int:
        """Which pass, 0 or 1, of the hour that repeats when summer time ends.

        A series enters the other pass where its times turn back.
        """
        newest_first = self._last_wall > wall
        last, fold = self._passes.get(series, (datetime.min, 0))
        if abs(wall - last) > 2 * HOUR_MS * _MILLISECOND:
            fold = int(newest_first)
        elif wall >= last if newest_first else wall <= last:
            fold = int(not newest_first)
        self._passes[series] = wall, fold
        return fold


def _spell(stamp: object) -> str:
    if stamp is None:
        return ""
    if isinstance(stamp, bool) or not isinstance(stamp, int | float):
        raise ValueError("neither text nor a number")
    return repr(stamp)
