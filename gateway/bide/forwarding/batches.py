"""Packs what a site has stored, and says when the next batch is due."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from bide.events import Description
from bide.forwarding import limits
from bide.forwarding.messages import Position, SiteBatch, State, frames_reach_ms
from bide.forwarding.needs import Needs
from bide.forwarding.summaries import summarise
from bide.records import Sample, Source
from bide.windows.schedule import Schedule


class Stretch(NamedTuple):
    """The samples between two positions in the site's store."""

    after: int
    until: Position
    samples: list[Sample]
    has_more: bool


class Packer:
    """Builds batches, leaving out the descriptions and states that the gateway above has."""

    def __init__(
        self, sources: Mapping[str, Source], grace_ms: int, every_ms: int, sends_readings: bool
    ) -> None:
        self._every_ms = every_ms
        self._sends_readings = sends_readings
        self._sources = sources
        self._grace_ms = grace_ms
        self._descriptions: dict[str, Description] = {}
        self._states: dict[str, State] = {}
        self._packed_census = 0

    @property
    def has_newcomers(self) -> bool:
        """Whether a query above may now read more, and want the next batch sooner."""
        return self._census() != self._packed_census

    def note_taken(self, batch: SiteBatch) -> None:
        self._descriptions |= {each.source: each for each in batch.descriptions}
        self._states |= batch.states

    def forget_told(self) -> None:
        self._descriptions.clear()
        self._states.clear()

    def pack(self, stretch: Stretch, needs: Needs, digest: int, now_ms: int) -> SiteBatch:
        self._packed_census = self._census()
        named = dict.fromkeys(sample.source for sample in stretch.samples)
        others = (name for name in self._sources if name not in named and self._has_news(name))
        unnamed = list(islice(others, limits.BATCH_SOURCES))
        sources = ChainMap(self._stand_ins(stretch.samples), self._sources)  # type: ignore[arg-type]
        told = [sources[name] for name in (*named, *unnamed)]
        has_more = stretch.has_more or len(unnamed) == limits.BATCH_SOURCES
        samples = stretch.samples
        return SiteBatch(
            stretch.after,
            stretch.until,
            digest,
            clock_ms=min(stretch.until[1], now_ms) if stretch.has_more else now_ms,
            grace_ms=self._grace_ms,
            next_in_ms=0 if has_more else self._next_ms(needs, now_ms) - now_ms,
            is_backlog=stretch.has_more,
            descriptions=[
                each for each in map(_describe, told) if each != self._descriptions.get(each.source)
            ],
            states=self._states_of(told, stretch),
            samples=samples if self._sends_readings else summarise(samples, sources, needs),
        )

    def _stand_ins(self, samples: list[Sample]) -> dict[str, Source]:
        """A source may be forgotten before its last samples have been sent."""
        found: dict[str, Source] = {}
        for sample in (each for each in samples if each.source not in self._sources):
            source = found.setdefault(sample.source, Source(sample.source))
            digests = sample.block.digests if sample.block else ()
            source.units |= dict.fromkeys((*sample.values, *sample.rejected, *digests), "")
        return found

    def _census(self) -> int:
        return sum(len(each.units) + (each.first_ms is not None) for each in self._sources.values())

    def _has_news(self, name: str) -> bool:
        source = self._sources[name]
        is_as_told = _state(source) == self._states.get(name)
        return not is_as_told or _describe(source) != self._descriptions.get(name)

    def _states_of(self, sources: Iterable[Source], stretch: Stretch) -> dict[str, State]:
        states = {source.name: _state(source) for source in sources}
        if not stretch.has_more:
            return states
        # A node has got further than this batch shows. It was at most one frame behind the clock.
        sent_ms = {sample.source: sample.time_ms + 1 for sample in stretch.samples}
        for name, state in states.items():
            if state.frames:
                complete_ms, due_ms = state.frames
                least_ms = stretch.until[1] - max(0, due_ms - complete_ms) - limits.RETRY_MS
                reached_ms = min(complete_ms, sent_ms.get(name, least_ms))
                states[name] = replace(state, frames=(reached_ms, due_ms))
        return states

    def _next_ms(self, needs: Needs, now_ms: int) -> int:
        soon_ms, reached_ms = now_ms + limits.PROMPT_MS, now_ms - self._grace_ms
        # By schedule, how far its slowest source has got.
        slowest_ms: dict[Schedule, int] = {}
        for source in self._sources.values():
            need, mark = needs.of(source), source.watermark
            if need.at_once:
                return soon_ms
            own_ms = frames_reach_ms(mark.complete_ms, mark.due_ms, now_ms) if mark else reached_ms
            for schedule in need.schedules:
                slowest_ms[schedule] = min(own_ms, slowest_ms.get(schedule, reached_ms))
        cuts_ms = (each.cut_after(time_ms) + self._grace_ms for each, time_ms in slowest_ms.items())
        return max(soon_ms, min([now_ms + self._every_ms, *cuts_ms]))


def _describe(source: Source) -> Description:
    units, tags = dict(source.units), dict(source.tags)
    return Description(source.name, source.every_ms, source.on_change, units, tags, source.traits)


def _state(source: Source) -> State:
    mark = source.watermark
    frames = (mark.complete_ms, mark.due_ms) if mark else None
    return State(source.online, source.first_ms, source.heard_ms, source.beta, frames)
