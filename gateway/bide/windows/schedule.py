"""Where clock windows begin and end, in the user's zone."""

from abc import ABC, abstractmethod
from calendar import monthrange
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import count

from bide.core.times import DAY_MS, HOUR_MS, WEEK_MS, to_datetime, to_ms
from bide.operators.pane import Span
from bide.query.plan import Length, Range, Since

_EPOCH = date(1970, 1, 1)
_FIRST_MONDAY_MS = 4 * DAY_MS


class Schedule(ABC):
    """Both the starts and the ends of a schedule's windows rise from one to the next."""

    def __init__(self, zone: tzinfo, length_ms: int, slide_ms: int) -> None:
        self.length_ms = length_ms
        self.slide_ms = slide_ms
        self._zone = zone

    @abstractmethod
    def window_after(self, time_ms: int) -> Span:
        """The first window that ends after this time."""

    @abstractmethod
    def start_after(self, time_ms: int) -> int:
        """The first start of a window after this time."""

    def cut_before(self, time_ms: int) -> int:
        """The last start or end of a window that is not after this time."""
        cut_ms = time_ms - self.slide_ms - 2 * HOUR_MS * (self.slide_ms > HOUR_MS)
        while (later_ms := self.cut_after(cut_ms)) <= time_ms:
            cut_ms = later_ms
        return cut_ms

    def cut_after(self, time_ms: int) -> int:
        return min(self.window_after(time_ms).end_ms, self.start_after(time_ms))

    def windows_after(self, time_ms: int) -> Iterator[Span]:
        while True:
            yield (span := self.window_after(time_ms))
            time_ms = span.end_ms

    def _to_wall(self, time_ms: int) -> int:
        return to_ms(to_datetime(time_ms, self._zone).replace(tzinfo=UTC))

    def _from_wall(self, wall_ms: int) -> int:
        return to_ms(to_datetime(wall_ms).replace(tzinfo=self._zone))


class EvenSchedule(Schedule):
    """Slides of up to an hour go by elapsed time, so a repeated hour has windows of its own."""

    def window_after(self, time_ms: int) -> Span:
        start_ms = self.start_after(time_ms - self.length_ms)
        return Span(start_ms, start_ms + self.length_ms)

    def start_after(self, time_ms: int) -> int:
        return (
            time_ms + self.slide_ms - (time_ms + self._standard_offset_ms(time_ms)) % self.slide_ms
        )

    def _standard_offset_ms(self, time_ms: int) -> int:
        """Without daylight saving, which would break the step of a slide such as 7 minutes."""
        if self._zone is UTC:
            return 0
        local = to_datetime(time_ms, self._zone)
        saving = local.dst()
        return (
            self._to_wall(time_ms) - time_ms - round(saving.total_seconds() * 1000 if saving else 0)
        )


class WallSchedule(Schedule):
    """Longer slides go by the wall clock, so a day may have 23 or 25 hours."""

    def __init__(self, zone: tzinfo, length_ms: int, slide_ms: int, origin_ms: int) -> None:
        super().__init__(zone, length_ms, slide_ms)
        self._origin_ms = origin_ms

    def window_after(self, time_ms: int) -> Span:
        wall_ms = self._wall_start(time_ms, self.length_ms)
        return Span(self._from_wall(wall_ms), self._from_wall(wall_ms + self.length_ms))

    def start_after(self, time_ms: int) -> int:
        return self._from_wall(self._wall_start(time_ms, 0))

    def _wall_start(self, time_ms: int, reach_ms: int) -> int:
        """The first start which, moved on by `reach_ms`, lies after this time."""
        wall_ms = self._to_wall(time_ms) - reach_ms - HOUR_MS
        wall_ms -= (wall_ms - self._origin_ms) % self.slide_ms
        while self._from_wall(wall_ms + reach_ms) <= time_ms:
            wall_ms += self.slide_ms
        return wall_ms


class LandmarkSchedule(Schedule):
    """Windows that all start at a time of day, and grow by the slide until it comes again."""

    def __init__(self, zone: tzinfo, time_of_day_ms: int, slide_ms: int) -> None:
        super().__init__(zone, DAY_MS, min(slide_ms, DAY_MS))
        self._days = WallSchedule(zone, DAY_MS, DAY_MS, time_of_day_ms)

    def window_after(self, time_ms: int) -> Span:
        start_ms, next_ms = self._days.window_after(time_ms)
        end_ms = time_ms + self.slide_ms - (time_ms - start_ms) % self.slide_ms
        return Span(start_ms, min(end_ms, next_ms) if self.slide_ms < DAY_MS else next_ms)

    def start_after(self, time_ms: int) -> int:
        return self._days.start_after(time_ms)


class CalendarSchedule(Schedule):
    """Windows whose length or slide is in months. They run from one local midnight to another.

    With a slide in months, windows start on the first of a month, counted from January 1970, so
    quarters and years fall where they should. With a slide in days, each reaches back from its end.
    """

    def __init__(self, zone: tzinfo, length: Length, slide: Length) -> None:
        super().__init__(zone, length.amount, slide.amount)
        self._length = length
        self._slide = slide

    def window_after(self, time_ms: int) -> Span:
        return next(span for span in self._ending_near(time_ms) if span.end_ms > time_ms)

    def start_after(self, time_ms: int) -> int:
        end_ms = self._midnight(_shifted(self._date(time_ms), self._length, 1))
        return next(span.start_ms for span in self._ending_near(end_ms) if span.start_ms > time_ms)

    def _ending_near(self, time_ms: int) -> Iterator[Span]:
        """The windows in order, from one that ends no later than this time."""
        day, length, slide = self._date(time_ms), self._length, self._slide
        if slide.months:
            earliest = _shifted(day, length, -1)
            months = (earliest.year - _EPOCH.year) * 12 + earliest.month - 1
            for slides in count(months // slide.months):
                start = _shifted(_EPOCH, slide, slides)
                yield Span(self._midnight(start), self._midnight(_shifted(start, length, 1)))
        else:
            origin = _EPOCH if slide.amount % WEEK_MS else to_datetime(_FIRST_MONDAY_MS).date()
            for slides in count((day - origin).days * DAY_MS // slide.amount):
                end = _shifted(origin, slide, slides)
                yield Span(self._midnight(_shifted(end, length, -1)), self._midnight(end))

    def _date(self, time_ms: int) -> date:
        return to_datetime(time_ms, self._zone).date()

    def _midnight(self, day: date) -> int:
        return to_ms(datetime.combine(day, time(), self._zone))


def _shifted(day: date, length: Length, times: int) -> date:
    """As in SQL, a day that the month does not have becomes the month's last."""
    if not length.months:
        return day + timedelta(milliseconds=times * length.amount)
    year, month = divmod(day.year * 12 + day.month - 1 + times * length.months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def schedule_for(window: Range | Since, zone: tzinfo, tick_ms: int) -> Schedule:
    slide_ms = window.slide.ms(tick_ms)
    if isinstance(window, Since):
        return LandmarkSchedule(zone, window.time_of_day_ms, slide_ms)
    if window.follows_the_calendar:
        return CalendarSchedule(zone, window.length, window.slide)
    length_ms = window.length.ms(tick_ms)
    if slide_ms <= HOUR_MS or window.slide.in_ticks or window.length.in_ticks:
        return EvenSchedule(zone, length_ms, slide_ms)
    return WallSchedule(zone, length_ms, slide_ms, 0 if slide_ms % WEEK_MS else _FIRST_MONDAY_MS)
