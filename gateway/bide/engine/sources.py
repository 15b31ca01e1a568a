"""Every source that the engine knows, and the count of what each has sent."""

from collections.abc import Sequence
from copy import copy
from hashlib import blake2b

from msgspec import Struct

from bide.core.history import History
from bide.core.life import TRANSITIONS, Stage, Trigger
from bide.core.limits import (
    LARGE_CLOCK_STEP_MS,
    MAX_SOURCES,
    REMEMBERED_IDENTITIES,
)
from bide.core.rows import Rows, by_source
from bide.core.stored_source import StoredSource, from_stored, to_stored
from bide.core.traits import Traits
from bide.engine import device_clocks
from bide.engine.counting import count_samples, estimate_beta
from bide.engine.directory import Directory
from bide.engine.effects import Effects, Warn
from bide.engine.identities import Identities
from bide.engine.screening import FieldState, Neighbourhood, NeighbourhoodState, Screen, screen_rows
from bide.events import Description, Reading
from bide.forwarding.messages import State
from bide.records import Names, Sample, Site, Source
from bide.settings import Settings


class RegistryState(Struct):
    sources: list[StoredSource]
    # By source, for those that have a preset.
    screens: dict[str, dict[str, FieldState]]
    neighbourhood: NeighbourhoodState
    identities: dict[int, bytearray]


class ListedSources(dict[str, Source]):
    """The listed sources. Indexing also finds a retired one, to which a slot may still refer."""

    def __init__(self, retired: dict[str, Source]) -> None:
        super().__init__()
        self._retired = retired

    def __missing__(self, name: str) -> Source:
        return self._retired[name]


class SourceRegistry:
    """Owns the sources. It alone writes their descriptions and counters, and it saves samples."""

    def __init__(self, settings: Settings, history: History, effects: Effects) -> None:
        self.retired: dict[str, Source] = {}
        self.sources: dict[str, Source] = ListedSources(self.retired)
        self.directory = Directory(self._all, history)
        self.screens: dict[str, Screen] = {}
        self._settings = settings
        self._history = history
        self._effects = effects
        self._samples = history.samples()
        self._neighbourhood = Neighbourhood()
        self._identities = Identities()

    def save(self) -> RegistryState:
        return RegistryState(
            [to_stored(source) for source in self._all()],
            {name: state for name, screen in self.screens.items() if (state := screen.save())},
            self._neighbourhood.save(),
            self._identities.save(),
        )

    def load(self, state: RegistryState) -> None:
        for source in map(from_stored, state.sources):
            self._add(source)
        self.directory.index()
        for name, fields in state.screens.items():
            self.screens[name].load(fields)
        self._neighbourhood.load(state.neighbourhood)
        self._identities.load(state.identities)

    def rebuild(self, now_ms: int) -> None:
        """Take the sources from the history, where there is no saved state."""
        self._identities.rebuild(self._history.identities(REMEMBERED_IDENTITIES))
        for source in map(from_stored, self._history.sources()):
            self._add(source)
            if (source.heard_ms or 0) > now_ms + LARGE_CLOCK_STEP_MS:
                # The clock was set back while the gateway was stopped.
                self._follow_clock(source, now_ms - (source.heard_ms or 0), now_ms)
        self.directory.index()

    def rejects(self, name: str, site: Site | None = None) -> bool:
        """Whether a message about this source must be dropped, which this then reports.

        `site` is the site that forwarded the message, or None if it came here directly.
        """
        source = self.sources.get(name)
        if source is None:
            if len(self.sources) < MAX_SOURCES:
                return False
            self._effects.drop(name, "too many sources", f"a gateway has at most {MAX_SOURCES:,}")
        elif source.site is site:
            return False
        elif source.site:
            self._effects.drop(name, "name taken", f"it is a source of the site {source.site.name}")
        else:
            self._effects.drop(name, "name taken", "this gateway has its own source by that name")
        return True

    def lacks_room_for(self, name: str) -> bool:
        return len(self.sources) >= MAX_SOURCES and name not in self.sources

    def unlist(self, source: Source) -> None:
        """Remove a source that has been forgotten or retired. A retired one's record is kept."""
        del self.sources[source.name], self.screens[source.name]
        if source.life.stage is Stage.RETIRED:
            if source.site:
                source.site = source.watermark = None
            self.retired[source.name], source.pinned = source, False
            self.note_change(source)
        else:
            self._history.forget_source(source.name)
            if source.names != Names():
                self.directory.index()

    def rename(self, source: Source, name: str, keeps_sender: bool) -> None:
        """A retired source that has the name gives it up, and its history goes with the name."""
        screen = self.screens.pop(source.name)
        if (retired := self.retired.pop(name, None)) and keeps_sender:
            self.directory.shut_out(retired, source)
        before, source.name = copy(self.sources.pop(source.name)), name
        if source.node:
            source.node.sender = source.node.sender or before.name
        self.sources[name] = source
        self.directory.note_rename(before, source, keeps_sender)
        self._add(source)
        self.screens[name].load(screen.save())
        self._history.forget_source(before.name)
        self._history.save_rename(before.name, name)

    def take_over(self, source: Source, successor: Source) -> None:
        """The source goes on with its retired successor's device, and what is known of that."""
        if node := successor.node:
            node.sender = node.sender or successor.name
        source.node, source.watermark, source.clock = node, successor.watermark, successor.clock
        successor.node = successor.watermark = successor.clock = None
        source.every_ms, source.on_change = successor.every_ms, successor.on_change
        source.own_traits, source.own_silence_ms = successor.own_traits, successor.own_silence_ms
        source.own_tags = successor.own_tags if node else source.own_tags | successor.own_tags
        source.units |= successor.units
        source.health = {}
        source.counters.take_over(successor.counters)
        self._apply_settings(source)
        self.screens[source.name] = Screen(source, self._settings, self._neighbourhood)
        self.directory.pass_senders(successor, source)

    def get(self, name: str, site: Site | None = None) -> Source:
        """The source of this name, which is added if it is new, or listed again if retired."""
        if source := self.sources.get(name):
            return source
        if source := self.retired.pop(name, None):
            source.life.stage, source.site = TRANSITIONS[Stage.RETIRED, Trigger.SIGN_OF_LIFE], site
            return self._add(source)
        source = self._add(Source(name, site=site))
        self.directory.note_new(source)
        return source

    def note_change(self, source: Source) -> None:
        self._history.save_source(source)

    def tags_in_use(self, name: str) -> dict[str, str] | None:
        """The tags by which windows have grouped the source; None before its first sample."""
        known = self.sources.get(name)
        return known.tags if known and known.first_ms is not None else None

    def describe(self, description: Description) -> Source:
        return self.update_description(self.get(description.source), description)

    def update_description(self, source: Source, description: Description) -> Source:
        source.own_silence_ms = description.silence_ms or source.own_silence_ms
        source.every_ms = description.every_ms or source.every_ms
        if description.on_change is not None:
            source.on_change = description.on_change
        for field, unit in description.units.items():
            source.units[field] = unit or source.units.get(field, "")
        source.own_tags |= {key.lower(): value for key, value in description.tags.items()}
        source.own_traits = source.own_traits.overridden_by(description.traits)
        self._apply_settings(source)
        self.note_change(source)
        return source

    def describe_node(
        self,
        source: Source,
        every_ms: int,
        units: dict[str, str],
        traits: Traits,
        tags: dict[str, str],
    ) -> None:
        """A node announces all of its traits and tags each time, so they replace the old ones."""
        source.every_ms = every_ms
        source.units |= units
        source.own_traits, source.own_tags = traits, tags
        self._apply_settings(source)

    def set_pinned(self, source: Source, pinned: bool) -> None:
        source.pinned = pinned
        self.note_change(source)

    def set_online(self, name: str, online: bool) -> Source:
        source = self.get(name)
        source.counters.online = online
        self.note_change(source)
        return source

    def take_reading(
        self, source: Source, reading: Reading, now_ms: int
    ) -> tuple[Sample | None, bool]:
        """Screen, count and save a device's reading.

        Returns its sample unless no window should see that, and whether the source is new or has
        a new field.
        """
        counters = source.counters
        has_changed = counters.first_ms is None
        for field in reading.values:
            if field not in source.units:
                source.units[field], has_changed = "", True
        counters.messages += 1
        counters.heard_ms = now_ms
        counters.online = True
        identity = None
        if reading.identity is not None:
            identity = _fingerprint(source.senders[0], reading.identity)
            if self._is_copy(source, reading, identity, now_ms):
                counters.duplicates += 1
                self.note_change(source)
                return None, has_changed
        time_ms, last_ms = reading.time_ms, counters.last_ms
        is_wrong = was_wrong = source.clock_offset_ms is not None
        # A time that comes from a device's clock is always a part of the reading's identity.
        if identity is not None and self._settings.live:
            tolerance_ms = self._settings.clock_tolerance_ms
            source.clock, time_ms = device_clocks.follow(
                source.clock, reading, now_ms, tolerance_ms
            )
            is_wrong = source.clock_offset_ms is not None
        if is_wrong and not was_wrong:
            fault = device_clocks.describe(source.clock)
            detail = f"it is {fault}, so its readings are timed by the gateway's"
            self._effects.add(Warn(source.name, "wrong clock", detail))
        sample = self.screens[source.name].apply(time_ms, reading.values, now_ms - time_ms)
        if is_wrong and identity is not None:
            for field in sample.values:
                sample.flag(field, "clock_estimated")
        too_late = last_ms is not None and time_ms < last_ms - self._settings.lateness_ms
        if too_late:
            for field in list(sample.values):
                sample.reject(field, "too_late", sample.values.pop(field))
        # The jump in time when a clock is first corrected is not loss.
        elif self._settings.live and sample.values and is_wrong == was_wrong:
            estimate_beta(source, time_ms)
        self.record(source, (sample,), now_ms, identity)
        return None if too_late else sample, has_changed

    def is_routine(self, name: str, rows: Rows) -> bool:
        """Whether its rows bring only values: the source is known and heard, and none is late."""
        source = self.sources.get(name)
        if source is None or source.first_ms is None or source.site or source.is_lost:
            return False
        is_late = source.last_ms is not None and rows.times_ms[0] < source.last_ms
        return not is_late and rows.columns.keys() <= source.units.keys()

    def take_rows(self, rows: Rows) -> list[Sample]:
        """Screen and count a recording's routine rows."""
        samples = screen_rows(rows, self.screens)
        for name, run in by_source(samples).items():
            source = self.sources[name]
            source.counters.messages += len(run)
            source.counters.heard_ms = run[-1].time_ms
            self.record(source, run, run[-1].time_ms)
        return samples

    def count_frame(
        self, source: Source, now_ms: int, beta: float | None, is_duplicate: bool = False
    ) -> None:
        """Count a node's message. Its samples go through `record`."""
        counters = source.counters
        counters.messages += 1
        counters.duplicates += is_duplicate
        counters.heard_ms, counters.beta = now_ms, beta
        self.note_change(source)

    def count_forwarded(self, source: Source) -> None:
        """Each sample that a site forwards counts as a message of its source."""
        source.counters.messages += 1

    def take_site_state(self, source: Source, state: State) -> None:
        """Only a source's own site knows when it was last heard."""
        counters = source.counters
        counters.online, counters.heard_ms, counters.beta = state.online, state.heard_ms, state.beta
        self.note_change(source)

    def record(
        self, source: Source, samples: Sequence[Sample], now_ms: int, identity: int | None = None
    ) -> None:
        """Count and save a run of one source's samples, which have been screened."""
        is_remembered = self._history.remembers
        count_samples(source.counters, samples, keeps_health=is_remembered)
        if is_remembered:
            for sample in samples:
                if not sample.is_blank:
                    self._samples.save(sample, now_ms, identity)
            self.note_change(source)

    def note_moved_samples(self, source: Source, start_ms: int) -> None:
        """A clock step has moved samples of this source, which now begin at this time."""
        source.counters.first_ms = min(source.first_ms or start_ms, start_ms)

    def step_clock(self, by_ms: int, now_ms: int) -> None:
        for source in self.sources.values():
            self._follow_clock(source, by_ms, now_ms)

    def _follow_clock(self, source: Source, by_ms: int, now_ms: int) -> None:
        counters = source.counters
        if counters.heard_ms is not None:
            counters.heard_ms += by_ms
        if counters.last_ms is not None and by_ms < 0:
            counters.last_ms = min(counters.last_ms, now_ms)
        source.life.step_clock(by_ms)
        if source.clock:
            source.clock.step_clock(by_ms)
        if source.node and source.node.returned_ms is not None:
            source.node.returned_ms += by_ms
        if source.node and source.node.twin_ms is not None:
            source.node.twin_ms += by_ms
        if source.node and source.node.new_rules:
            source.node.plan_due_ms += by_ms
        if source.watermark:
            source.watermark.step_clock(by_ms)
        self.note_change(source)

    def _all(self) -> list[Source]:
        return [*self.sources.values(), *self.retired.values()]

    def _add(self, source: Source) -> Source:
        self._apply_settings(source)
        if source.life.stage is Stage.RETIRED:
            self.retired[source.name] = source
            return source
        self.sources[source.name] = source
        self.screens[source.name] = Screen(source, self._settings, self._neighbourhood)
        return source

    def _apply_settings(self, source: Source) -> None:
        """Tags and traits in the configuration override the source's own."""
        settings, name, former = self._settings, source.name, source.names.former
        source.traits = settings.traits_of(name, source.own_traits, former)
        kind = {"type": source.traits.type} if source.traits.type else {}
        source.tags = kind | source.own_tags | settings.tags_of(name, former)
        source.silence_ms = settings.silence_ms_of(name, former, source.own_silence_ms)

    def _is_copy(self, source: Source, reading: Reading, identity: int, now_ms: int) -> bool:
        if not self._identities.is_repeat(identity, now_ms, reading.repeat_ms):
            return False
        clock, tick_ms = source.clock, source.tick_ms
        return not (
            clock and device_clocks.is_new_despite_identity(clock, reading, now_ms, tick_ms)
        )


def _fingerprint(source: str, identity: str) -> int:
    text = f"{source}\0{identity}".encode(errors="replace")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)
