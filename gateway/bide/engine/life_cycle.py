"""Moves each source through its life cycle, and tells the windows and the controller."""

import heapq
from dataclasses import dataclass

from bide.control.controller import Controller
from bide.core import limits
from bide.core.life import TRANSITIONS, UNLISTED, Stage, Trigger
from bide.core.timers import Timers
from bide.core.times import NEVER
from bide.engine.effects import Effects, StageChanged
from bide.engine.queries import Queries
from bide.engine.sources import SourceRegistry
from bide.records import Source
from bide.settings import Settings


@dataclass(eq=False, slots=True)
class _Deadline:
    source: Source
    due_ms: int = NEVER


class LifeCycle:
    """Fires the triggers of `bide.core.life`. Only it writes a source's `life`.

    A message that puts a deadline off does not touch the timer. The timer fires at the old
    deadline, finds nothing due, and is set again. In a replay of a file there are no timers.
    """

    # These are worked out from the sources.
    UNSAVED = ("timers", "_deadlines", "_dormant")

    def __init__(
        self,
        settings: Settings,
        registry: SourceRegistry,
        queries: Queries,
        controller: Controller,
        effects: Effects,
    ) -> None:
        self._settings = settings
        self._registry = registry
        self._queries = queries
        self._controller = controller
        self._effects = effects
        # Since when the gateway has had no broker.
        self._cut_off_ms: int | None = None
        self.reschedule()

    def save(self) -> int | None:
        return self._cut_off_ms

    def load(self, state: int | None) -> None:
        self._cut_off_ms = state

    def reschedule(self) -> None:
        """Set all timers afresh, after the sources' times have changed."""
        self.timers: Timers[_Deadline] = Timers()
        self._deadlines: dict[str, _Deadline] = {}
        # A heap of the dormant sources, longest dormant first. Entries may be out of date.
        self._dormant: list[tuple[int, str]] = []
        for source in self._registry.sources.values():
            self._schedule(source)
            if source.life.stage is Stage.DORMANT:
                self._note_dormant(source)

    def last_news_ms(self) -> int:
        """The last time at which the sources show that the gateway was running."""
        sources = self._registry.sources.values()
        times_ms = ((each.heard_ms, each.life.lost_ms, each.life.dormant_ms) for each in sources)
        return max((time_ms or 0 for each in times_ms for time_ms in each), default=0)

    def excuse_downtime(self, stopped_ms: int, now_ms: int) -> None:
        """The gateway was not listening between these times, so that silence is nobody's fault."""
        away_ms = now_ms - stopped_ms
        for source in self._registry.sources.values():
            # A pause of less than a period hides one message at most, which loses no source.
            period_ms = 0 if source.on_change else source.every_ms or 0
            is_brief = away_ms <= max(period_ms, self._settings.lost_after_ms)
            if is_brief or not stopped_ms < self.next_change_ms(source) < NEVER:
                continue
            if source.life.stage is Stage.HEARD:
                source.life.watched_from_ms = now_ms
            else:
                source.life.unwatched_ms += away_ms
            self._registry.note_change(source)
        self.reschedule()

    def lose_broker(self, now_ms: int) -> None:
        """Sources are still lost, since nothing is known of them. But none goes dormant."""
        if self._cut_off_ms is None:
            self._cut_off_ms = now_ms

    def regain_broker(self, now_ms: int) -> None:
        cut_off_ms, self._cut_off_ms = self._cut_off_ms, None
        if cut_off_ms is None:
            return
        for source in self._registry.sources.values():
            life = source.life
            if life.stage is Stage.LOST:
                life.unwatched_ms += max(0, now_ms - max(cut_off_ms, life.lost_ms or 0))
                self._registry.note_change(source)
                self._schedule(source)

    def step_clock(self, by_ms: int) -> None:
        if self._cut_off_ms is not None:
            self._cut_off_ms += by_ms
        self.reschedule()

    def advance(self, now_ms: int) -> None:
        due = [deadline.source for deadline in self.timers.pop_due(now_ms)]
        for source in sorted(due, key=lambda each: each.name):
            self._catch_up(source, now_ms)

    def hear(self, source: Source, now_ms: int) -> None:
        """A message has come from the source. Call this before its samples are saved."""
        self.apply(source, Trigger.SIGN_OF_LIFE, now_ms, now_ms)

    def review(self, source: Source, now_ms: int) -> None:
        """Follow a change that may have brought the source's deadline forward, or put it off."""
        if source.is_lost and now_ms < self._overdue_ms(source):
            self.hear(source, now_ms)
        self._catch_up(source, now_ms)

    def make_room(self, now_ms: int) -> Source | None:
        """Forget the source that has been dormant for longest, and return it, if there is one."""
        passed_over, forgotten = [], None
        while self._dormant and forgotten is None:
            dormant_ms, name = entry = heapq.heappop(self._dormant)
            source = self._registry.sources.get(name)
            if not source or (source.life.dormant_ms, source.life.back_ms) != (dormant_ms, None):
                continue
            if self._controller.refers_to(name):
                passed_over.append(entry)
            else:
                forgotten = source
                self.apply(source, Trigger.ROOM_NEEDED, now_ms, now_ms)
        for entry in passed_over:
            heapq.heappush(self._dormant, entry)
        return forgotten

    def retire(self, source: Source, now_ms: int) -> None:
        while source.life.stage is not Stage.RETIRED:
            self.apply(source, Trigger.RETIREMENT, now_ms, now_ms)

    def apply(self, source: Source, trigger: Trigger, time_ms: int, now_ms: int) -> None:
        """`time_ms` is when the trigger happened. A timer may fire later than it was due."""
        before = source.life.stage
        if (after := TRANSITIONS.get((before, trigger))) is None:
            return
        source.life.enter(after, time_ms)
        self._effects.add(StageChanged(source.name, before, after, time_ms))
        self._queries.follow_stage(source, before, now_ms)
        if after in UNLISTED:
            if deadline := self._deadlines.pop(source.name, None):
                self.timers.cancel(deadline)
            self._controller.forget(source.name, now_ms)
            self._registry.unlist(source)
            return
        if after is Stage.DORMANT:
            self._note_dormant(source)
            self._queries.admit_left_out(self._registry.sources, now_ms)
        self._registry.note_change(source)
        self._controller.admit(source, now_ms)

    def _catch_up(self, source: Source, now_ms: int) -> None:
        """Make the changes that are due, and set the timer for the next."""
        life = source.life
        while (due_ms := self.next_change_ms(source)) <= now_ms:
            if life.stage is Stage.LOST:
                self.apply(source, Trigger.STAYED_LOST, due_ms, now_ms)
            else:
                # A last will has no time of its own.
                time_ms = now_ms if due_ms == -NEVER else max(due_ms, life.back_ms or due_ms)
                self.apply(source, Trigger.OVERDUE, time_ms, now_ms)
        self._schedule(source)

    def _schedule(self, source: Source) -> None:
        if (due_ms := self.next_change_ms(source)) < NEVER:
            deadline = self._deadlines.setdefault(source.name, _Deadline(source))
            deadline.due_ms = due_ms
            self.timers.set(deadline)

    def next_change_ms(self, source: Source) -> int:
        if source.life.stage is Stage.HEARD:
            return self._overdue_ms(source)
        is_watched = self._settings.times_out and self._cut_off_ms is None
        if source.life.stage is Stage.LOST and is_watched:
            return self._dormant_ms(source)
        return NEVER

    def _overdue_ms(self, source: Source) -> int:
        if self._settings.times_out:
            return source.lost_from_ms(self._settings.lost_after_ms)
        return NEVER if source.online else -NEVER

    def _dormant_ms(self, source: Source) -> int:
        """By default a source may be lost for as long as it had been heard."""
        life, patience_ms = source.life, self._settings.dormant_after_ms
        assert life.lost_ms is not None
        if patience_ms is None:
            heard_ms = source.heard_ms or 0
            age_ms = heard_ms - (life.woken_ms or source.first_ms or heard_ms)
            patience_ms = min(max(age_ms, limits.SOONEST_DORMANT_MS), limits.LATEST_DORMANT_MS)
        return min(life.lost_ms + life.unwatched_ms + patience_ms, NEVER)

    def _note_dormant(self, source: Source) -> None:
        heapq.heappush(self._dormant, (source.life.dormant_ms or 0, source.name))
        if len(self._dormant) > 2 * len(self._registry.sources):
            self._dormant = sorted(
                (each.life.dormant_ms or 0, name)
                for name, each in self._registry.sources.items()
                if each.life.stage is Stage.DORMANT
            )
