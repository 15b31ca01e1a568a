"""Decides whether the day, the month or the year comes first in dates such as 04.08.26."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import cached_property

from bide.inputs.dates import WrittenTime, split_time
from bide.inputs.problems import AmbiguousError, quote

_NUMERIC_DATE = re.compile(r"(?<!\d)\d\d?[-/. ] ?\d\d?[-/., ] ?\d{2,4}")
_MAX_DATES = 50_000
# Another order is as likely as the usual one if it makes the file this many times shorter.
_SHORTER = 10
_DAY = timedelta(days=1)


class DateOrder:
    """The order of one file's dates.

    A number above 12 shows which is the day. Failing that, the heading or a convention decides: the
    day comes first between dots. A two-digit year usually comes last. A convention is only a
    guess, so it is checked against the times that it gives.

    `stated` is the order in the heading. `survey` gives all the times of the file, and is called
    only if the order is in question.
    """

    def __init__(
        self,
        stated: str | None = None,
        survey: Callable[[], Iterable[str]] = tuple,
        warn: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._stated = stated
        self._survey = survey
        self._warn = warn
        self._settled: str | None = None

    def of(self, written: WrittenTime, text: str) -> str:
        first, second, last = written.numbers
        if self._stated == "ymd" and last <= 31:
            return "ymd"
        proven = _proven_order(written)
        if proven and self._settled not in (None, proven):
            raise AmbiguousError(
                f"{quote(text)} has day and month the other way round from other dates here; "
                "pass --date-order dmy or --date-order mdy, and dates that do not fit are skipped"
            )
        if self._settled is None:
            if max(first, second) > 31:
                return "dmy"  # It is no date in either order, and will be skipped.
            self._settled = self._settle(written, text, proven)
        return self._settled or "dmy"

    def _settle(self, written: WrittenTime, text: str, proven: str | None) -> str | None:
        """None if day and month are equal in this date, and nothing else shows their order."""
        first, second, last = written.numbers
        if proven and last > 31:
            return proven
        proofs = filter(None, map(_proven_order, self._dates))
        order = proven or next(proofs, None) or self._stated
        guess = order or ("dmy" if written.dotted or first == second else None)
        if guess is None:
            raise AmbiguousError(
                f"{quote(text)} is ambiguous, and no other date shows whether the day or the "
                "month comes first; pass --date-order dmy or --date-order mdy"
            )
        if guess != self._stated:
            rivals = ("ymd",) if order or not written.dotted else ("ymd", "mdy")
            for rival in rivals:
                self._check(guess, rival, text)
        return order or (guess if written.dotted else None)

    @cached_property
    def _dates(self) -> list[WrittenTime]:
        """The first and the last time of each date in the file."""
        ends: dict[str, list[str]] = {}
        for text in self._survey():
            if found := _NUMERIC_DATE.search(text):
                ends.setdefault(found[0], [text, text])[1] = text
                if len(ends) == _MAX_DATES:
                    break
        times = (split_time(text) for pair in ends.values() for text in pair)
        return [each for each in times if each and each.order is None]

    def _check(self, guess: str, rival: str, text: str) -> None:
        """Refuse a guess that spreads out what another order reads as one unbroken log."""
        guessed, other = _moments(self._dates, guess), _moments(self._dates, rival)
        if not guessed or len(other) < len(guessed):
            return
        span, other_span = max(guessed) - min(guessed), max(other) - min(other)
        is_shorter = span > _SHORTER * max(other_span, _DAY)
        # A meter that is read once a month, or on each New Year's Day, really is spread out.
        is_daily_or_rarer = len(set(guessed)) == len({each.date() for each in guessed})
        may_be_spread = rival == "mdy" or all(each.day == 1 for each in guessed)
        if is_shorter and not (may_be_spread and is_daily_or_rarer and other_span >= _DAY):
            raise AmbiguousError(
                f"{quote(text)} is ambiguous: the times run {_extent(guessed)} with "
                f"--date-order {guess}, and {_extent(other)} with --date-order {rival}; "
                "pass the one that is right"
            )
        is_newer = rival == "ymd" and max(guessed) < max(other) < datetime.now() + _DAY
        if is_shorter or (is_newer and other_span <= span):
            self._warn(
                f"the dates were read as running {_extent(guessed)}; "
                f"if they run {_extent(other)}, pass --date-order {rival}"
            )


def _proven_order(written: WrittenTime) -> str | None:
    first, second, _ = written.numbers
    if min(first, second) <= 12 < max(first, second) <= 31:
        return "dmy" if first > second else "mdy"
    return None


def _moments(times: list[WrittenTime], order: str) -> list[datetime]:
    """Those of the times that exist in this order."""
    moments = []
    for written in times:
        try:
            moments.append(written.wall_time(order))
        except (ValueError, OverflowError):
            continue
    return moments


def _extent(moments: list[datetime]) -> str:
    first, last = (each.date() for each in (min(moments), max(moments)))
    return f"from {first} to {last}"
