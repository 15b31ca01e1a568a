"""What the page needs to know about the whole fleet, which is too slow to work out at each poll."""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from bide.core.battery import battery_of
from bide.core.life import Stage
from bide.records import Source
from bide.service.web.fleet_shapes import Column, Selection
from bide.service.web.link import Link
from bide.service.web.snapshot import Snapshot
from bide.service.web.views import (
    TROUBLES,
    fleet_summary,
    kind_of_source,
    query_views,
    shown_state,
    troubles_of,
)

# A survey is kept this long for each source, so it takes the same small share of time in any fleet.
_KEPT_MS_A_SOURCE = 5
_DIGITS = re.compile(r"\d+")


class Row(NamedTuple):
    """What a source is sorted and found by."""

    name: str
    troubles: list[str]
    heard_ms: int
    beta: float
    messages: int
    rejected: int
    charge: float
    # In lower case: its tags as key=value, and all the words that the filter finds it by.
    tags: frozenset[str]
    text: str


_ORDERS: dict[Column, Callable[[Row], float | tuple[int, int]]] = {
    "trouble": lambda row: (
        min(map(TROUBLES.index, row.troubles), default=len(TROUBLES)),
        -len(row.troubles),
    ),
    "name": lambda row: 0,
    "heard": lambda row: row.heard_ms,
    "beta": lambda row: row.beta,
    "messages": lambda row: -row.messages,
    "rejected": lambda row: -row.rejected,
    "battery": lambda row: row.charge,
}


class Survey:
    """The whole fleet at one moment. Build it on a thread, not on the loop."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.taken_ms = snapshot.now_ms
        self.known_queries = snapshot.plans, snapshot.suspended
        self.queries = query_views(snapshot)
        self.summary = fleet_summary(snapshot)
        by_name = sorted(snapshot.sources, key=lambda source: _in_natural_order(source.name))
        self.rows = [_row(snapshot, source) for source in by_name]
        self.troubles = Counter(trouble for row in self.rows for trouble in row.troubles)
        self._sorted: dict[Column, list[Row]] = {}

    def matching(self, selection: Selection) -> list[str]:
        """The names of the rows that pass the filter, in order."""
        if selection.sort not in self._sorted:
            self._sorted[selection.sort] = sorted(self.rows, key=_ORDERS[selection.sort])
        rows, wanted = self._sorted[selection.sort], selection.filter.strip().lower()
        # A tag's value may have spaces in it.
        is_one_tag = "=" in wanted and any(wanted in row.tags for row in rows)
        for word in [wanted] if is_one_tag else wanted.split():
            if word in self.troubles:
                rows = [row for row in rows if word in row.troubles]
            else:
                # Otherwise floor=1 would also find floor=10.
                exact = [row for row in rows if word in row.tags]
                rows = exact or [row for row in rows if word in row.text]
        return [row.name for row in (reversed(rows) if selection.reverse else rows)]


class Surveyor:
    """Keeps the latest survey, and takes a new one once that is out of date."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._survey: Survey | None = None
        self._lock = asyncio.Lock()

    async def survey(self, now: Snapshot | None = None) -> Survey:
        """With `now`, its queries are those of that snapshot, or newer."""
        async with self._lock:
            if self._survey is None or self._is_stale(self._survey, now):
                self._survey = await asyncio.to_thread(Survey, await self._link.snapshot())
            return self._survey

    async def forget(self) -> None:
        async with self._lock:
            self._survey = None

    def _is_stale(self, survey: Survey, now: Snapshot | None) -> bool:
        age_ms = self._link.gateway.clock.time_ms() - survey.taken_ms
        is_young = 0 <= age_ms < _KEPT_MS_A_SOURCE * len(survey.rows)
        has_changed = now is not None and (now.plans, now.suspended) != survey.known_queries
        return has_changed or not is_young


def _row(snapshot: Snapshot, source: Source) -> Row:
    state, battery = snapshot.state_of(source), battery_of(source)
    troubles = troubles_of(source, state, battery, snapshot.now_ms)
    tags = frozenset(f"{key}={value}".lower() for key, value in source.tags.items())
    firmware = snapshot.firmware[source.name]
    words = [
        *(source.name, *source.names.former, *source.names.senders, *tags),
        *(kind_of_source(source), shown_state(source, state)),
        *(reason.replace("_", " ") for reason in source.rejections),
        *([firmware.version] if firmware and firmware.version else ()),
        "dormant" * (source.life.stage is Stage.DORMANT),
    ]
    beta, charge = source.present_beta(state), math.inf
    if battery:
        # One whose scale is unknown comes after those that are known, and a low one before them.
        charge = (1 if battery.charge is None else battery.charge) - 2 * battery.is_low
    return Row(
        source.name,
        troubles,
        source.heard_ms or 0,
        math.inf if beta is None else beta,
        source.messages,
        sum(source.rejections.values()),
        charge,
        tags,
        "\n".join(words).lower(),
    )


def _in_natural_order(name: str) -> str:
    """Puts lab/2 before lab/10, and an underscore before other signs."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.casefold().replace("_", " "))
