"""Every source that the engine knows, and the count of what each has sent."""

from collections import OrderedDict
from collections.abc import Iterable
from hashlib import blake2b

from bide.core.history import History
from bide.core.limits import LARGE_CLOCK_STEP_MS, MAX_MAGNITUDE, REMEMBERED_IDENTITIES
from bide.core.rows import Rows, Series
from bide.engine.screening import Neighbourhood, Screen
from bide.events import Description, Reading
from bide.records import Sample, Source
from bide.settings import Settings

_BETA_MEMORY_READINGS = 16


class Fleet:
    def __init__(self, settings: Settings, history: History, now_ms: int) -> None:
        self.sources: dict[str, Source] = {}
        self.screens: dict[str, Screen] = {}
        self._settings = settings
        self._history = history
        self._samples = history.samples()
        self._neighbourhood = Neighbourhood()
        self._identities = OrderedDict(history.identities(REMEMBERED_IDENTITIES))
        for source in history.sources():
            self._add(source)
            if (source.heard_ms or 0) > now_ms + LARGE_CLOCK_STEP_MS:
                # The clock was set back while the gateway was away.
                self._follow_clock(source, now_ms - (source.heard_ms or 0), now_ms)

    def get(self, name: str) -> Source:
        return self.sources.get(name) or self._add(Source(name))

    def keep(self, source: Source) -> None:
        self._history.save_source(source)

    def describe(self, description: Description) -> Source:
        source = self.get(description.source)
        source.every_ms = description.every_ms or source.every_ms
        if description.on_change is not None:
            source.on_change = description.on_change
        for field, unit in description.units.items():
            source.units[field] = unit or source.units.get(field, "")
        source.own_tags |= {key.lower(): value for key, value in description.tags.items()}
        source.own_traits = source.own_traits.overridden_by(description.traits)
        self.label(source)
        self.keep(source)
        return source

    def label(self, source: Source) -> None:
        """The configuration has the last word on tags and traits."""
        source.traits = self._settings.traits_of(source.name, source.own_traits)
        kind = {"type": source.traits.type} if source.traits.type else {}
        source.tags = kind | source.own_tags | self._settings.tags_of(source.name)

    def take(self, source: Source, reading: Reading, now_ms: int) -> Sample | None:
        """Screen, count and keep a device's reading. Gives None if no window should see it."""
        source.messages += 1
        source.heard_ms = now_ms
        source.online = True
        identity = None
        if reading.identity is not None:
            identity = _fingerprint(reading.source, reading.identity)
            if self._is_repeat(identity, now_ms, reading.repeat_ms):
                source.duplicates += 1
                self.keep(source)
                return None
        time_ms = reading.time_ms
        sample = self.screens[source.name].sort(time_ms, reading.values, now_ms - time_ms)
        too_late = (
            source.last_ms is not None and time_ms < source.last_ms - self._settings.lateness_ms
        )
        if too_late:
            for field in list(sample.values):
                sample.reject(field, "too_late", sample.values.pop(field))
        elif self._settings.live and sample.values:
            _estimate_beta(source, time_ms)
        self.record(source, sample, now_ms, identity)
        return None if too_late else sample

    def passes(self, names: Iterable[str], rows: Rows) -> bool:
        """Whether these sources' rows need only be counted: none is new, late, screened or kept."""
        if self._settings.live or self._history.remembers:
            return False
        for name in names:
            source = self.sources.get(name)
            if source is None or source.last_ms is None or source.last_ms > rows.times_ms[0]:
                return False
            if source.site or self.screens[name].filters or rows.columns.keys() - source.units:
                return False
        # Unlike a maximum, a sum cannot overlook NaN.
        sizes = (sum(map(abs, filter(None, column))) for column in rows.columns.values())
        return sum(sizes) <= MAX_MAGNITUDE

    def take_series(self, source: Source, series: Series) -> None:
        """What `take` would do, for rows that pass."""
        source.messages += len(series.times_ms)
        source.heard_ms = series.times_ms[-1]
        source.online = True
        source.usable_ticks += len(series.usable_ms)
        if series.usable_ms:
            source.last_ms = series.usable_ms[-1]
        for field, (_, values) in series.fields.items():
            source.readings += len(values)
            source.latest[field] = values[-1]

    def record(
        self, source: Source, sample: Sample, now_ms: int, identity: int | None = None
    ) -> None:
        values, rejections = sample.values, source.rejections
        if block := sample.block:
            values = {field: digest.last[1] for field, digest in block.digests.items()}
            counts = [digest.count for digest in block.digests.values()]
            source.readings += sum(counts)
            source.usable_ticks += max(counts, default=0)
            for reasons in block.rejected.values():
                for reason, count in reasons.items():
                    rejections[reason] = rejections.get(reason, 0) + count
        elif values:
            source.readings += len(values)
            source.usable_ticks += 1
        for reason in sample.rejected.values():
            rejections[reason] = rejections.get(reason, 0) + 1
        if source.first_ms is None or sample.time_ms < source.first_ms:
            source.first_ms = sample.start_ms
        if values and (source.last_ms is None or sample.time_ms >= source.last_ms):
            source.last_ms = sample.time_ms
            source.latest |= values
        if self._history.remembers:
            self.keep(source)
            if not sample.is_blank:
                self._samples.keep(sample, now_ms, identity)

    def step_clock(self, by_ms: int, now_ms: int) -> None:
        for source in self.sources.values():
            self._follow_clock(source, by_ms, now_ms)

    def _follow_clock(self, source: Source, by_ms: int, now_ms: int) -> None:
        if source.heard_ms is not None:
            source.heard_ms += by_ms
        if source.last_ms is not None and by_ms < 0:
            source.last_ms = min(source.last_ms, now_ms)
        if source.node:
            source.node.complete_ms += min(0, by_ms)
            source.node.due_ms += by_ms
        self.keep(source)

    def _add(self, source: Source) -> Source:
        self.label(source)
        self.sources[source.name] = source
        self.screens[source.name] = Screen(source, self._settings, self._neighbourhood)
        return source

    def _is_repeat(self, identity: int, now_ms: int, within_ms: int | None) -> bool:
        first_ms = self._identities.get(identity)
        repeat = first_ms is not None and (within_ms is None or now_ms - first_ms <= within_ms)
        if not repeat:
            self._identities[identity] = now_ms
        self._identities.move_to_end(identity)
        if len(self._identities) > REMEMBERED_IDENTITIES:
            self._identities.popitem(last=False)
        return repeat


def _fingerprint(source: str, identity: str) -> int:
    text = f"{source}\0{identity}".encode(errors="replace")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)


def _estimate_beta(source: Source, time_ms: int) -> None:
    if source.every_ms and source.last_ms is not None and not source.on_change:
        gap = max(1, round((time_ms - source.last_ms) / source.every_ms))
        mean_gap = 1 / (source.beta or 1)
        source.beta = 1 / (mean_gap + (gap - mean_gap) / _BETA_MEMORY_READINGS)
