"""Takes the batches of the sites that forward to this gateway, once each and in order."""

import re

import msgspec
from msgspec.structs import replace

from bide.core import limits
from bide.core.life import UNLISTED
from bide.core.times import NEVER
from bide.engine.coordinator import Coordinator
from bide.engine.effects import AnswerSite, Effects
from bide.engine.queries import Queries
from bide.engine.sources import SourceRegistry
from bide.events import Description, SiteParcel, UpstreamQuery
from bide.forwarding import limits as bounds
from bide.forwarding.checks import is_sound_description, is_sound_sample
from bide.forwarding.messages import (
    START,
    Answer,
    Position,
    SiteBatch,
    State,
    check_site_name,
    decode_message,
    digest_of,
    encode,
    frames_reach_ms,
)
from bide.query.plan import Plan
from bide.records import Sample, Site, Source, SourceWatermark

# Users see this reason in the status and in the metrics, so its spelling is fixed.
_BAD_MESSAGE = "bad parcel"


class Sites:
    """The receiving end of forwarding. It owns the sites, and the watermarks of their sources.

    A site's source is named `site/source`. Windows wait for its watermark as for a node's.
    """

    def __init__(
        self,
        zone: str,
        registry: SourceRegistry,
        queries: Queries,
        coordinator: Coordinator,
        effects: Effects,
    ) -> None:
        self._zone = zone
        self._registry = registry
        self._queries = queries
        self._coordinator = coordinator
        self._effects = effects
        self._sites: dict[str, Site] = {}
        self._members: dict[str, list[Source]] = {}

    def save(self) -> list[Site]:
        return list(self._sites.values())

    def load(self, state: list[Site]) -> None:
        self._sites = {site.name: site for site in state}
        self._members = {name: [] for name in self._sites}
        for source in self._registry.sources.values():
            if source.site:
                source.site = self._sites[source.site.name]
                self._members[source.site.name].append(source)

    def rebuild(self, now_ms: int) -> None:
        """Take the sites from their stored sources, where there is no saved state."""
        copies = filter(None, (source.site for source in self._registry.sources.values()))
        # Each source is stored with a copy of its site. The one with most batches is the newest.
        self.load(sorted(copies, key=lambda site: site.batches))
        # These times are not saved with every batch, so the stored ones may be stale.
        for site in self._sites.values():
            site.clock_ms = site.due_ms = 0
            for watermark in self._watermarks(site):
                watermark.complete_ms = 0
        self.await_return(-NEVER, now_ms)

    def await_return(self, since_ms: int, now_ms: int) -> None:
        """Give sites time to reconnect, unless they were overdue before the gateway went away."""
        for site in self._sites.values():
            if site.due_ms + limits.NODE_GRACE_MS >= since_ms:
                site.due_ms = max(site.due_ms, now_ms + limits.NODE_RETURN_MS)
                for watermark in self._watermarks(site):
                    watermark.due_ms = site.due_ms

    def news(self) -> list[AnswerSite]:
        return [AnswerSite(name, encode(self._news_for(name))) for name in self._sites]

    def receive(self, event: SiteParcel, now_ms: int) -> None:
        """Take the message's batch if it is the next one, and tell the site where to go on from."""
        try:
            check_site_name(event.site)
            message = decode_message(event.payload)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            self._effects.drop(event.site[:80], _BAD_MESSAGE, str(error)[:200])
            return
        site = self._sites.get(event.site) or Site(event.site)
        batch, news = message.batch, self._news_for(site.name)
        if batch and (lead_ms := batch.clock_ms - now_ms) > bounds.MAX_CLOCK_LEAD_MS:
            problem = f"it is {lead_ms // 1000} s ahead of this one, so the site keeps its data"
            self._effects.drop(site.name, "site's clock", problem)
            return
        expected = site.positions.get(message.store, START)[0], digest_of(news.asked)
        is_taken = False
        if batch and (batch.after, batch.digest) == expected and self._knows_sources(site, batch):
            self._take(site, message.store, batch, now_ms)
            is_taken = True
        position = site.positions.get(message.store, START)
        answer = replace(news, number=message.number, position=position, is_taken=is_taken)
        self._effects.add(AnswerSite(site.name, encode(answer)))

    def _news_for(self, site: str) -> Answer:
        """The queries that a site should serve: this gateway's own, and those from above."""
        upstream = self._queries.upstream
        own = (plan for plan in self._queries.plans.values() if _may_read(plan, site))
        asked = [UpstreamQuery(plan.text, self._zone) for plan in own]
        above = (upstream.site, *upstream.above) if upstream.site else ()
        if len(above) < bounds.MAX_LEVELS:
            asked += [
                replace(each, prefix=f"{each.prefix}{upstream.site}/") for each in upstream.asked
            ]
        ordered = sorted(set(asked), key=lambda each: (each.prefix, each.text))
        return Answer(1, tuple(ordered), above[: bounds.MAX_LEVELS])

    def _knows_sources(self, site: Site, batch: SiteBatch) -> bool:
        """False if this store was restored from a backup. The site then describes them again."""
        undescribed = batch.states.keys() - {each.source for each in batch.descriptions}
        return all(f"{site.name}/{name}" in self._registry.sources for name in undescribed)

    def _take(self, site: Site, store: int, batch: SiteBatch, now_ms: int) -> None:
        self._sites[site.name] = site
        site.clock_ms = batch.clock_ms
        site.due_ms = now_ms + batch.next_in_ms + bounds.PROMPT_MS
        if not batch.is_backlog and abs(now_ms - batch.clock_ms) > bounds.CLOCK_TOLERANCE_MS:
            off = f"it is {(batch.clock_ms - now_ms) / 1000:+.0f} s from this one; nothing is lost"
            self._effects.warn(site.name, "site's clock", off)
        # This comes first, so that no step below closes a window because the site looks overdue.
        for watermark in self._watermarks(site):
            watermark.due_ms = site.due_ms
        self._listed_members(site)
        for description in batch.descriptions:
            self._take_description(site, description, now_ms)
        for name, state in batch.states.items():
            if member := self._member(site, name):
                self._take_state(site, member, state, now_ms)
        taken: dict[str, list[Sample]] = {}
        for sample in batch.samples:
            if self._take_sample(site, sample, now_ms):
                taken.setdefault(sample.source, []).append(sample)
        members = self._listed_members(site)
        if site.positions.get(store, START) != batch.until:
            self._save_position(site, store, batch.until)
        for source in members:
            _advance_watermark(source, batch, now_ms)
            self._coordinator.review(source, now_ms)
        self._queries.advance(self._queries.plain_groups_of(members), now_ms)
        for name, samples in taken.items():
            self._coordinator.observe(self._registry.sources[name], samples, now_ms)

    def _listed_members(self, site: Site) -> list[Source]:
        """Lets go of the members that have been forgotten or retired."""
        known = self._members.get(site.name, ())
        self._members[site.name] = [each for each in known if each.life.stage not in UNLISTED]
        return self._members[site.name]

    def _save_position(self, site: Site, store: int, position: Position) -> None:
        others = [each for each in site.positions.items() if each[0] != store]
        site.positions = dict([*others[-limits.REMEMBERED_BOOTS :], (store, position)])
        site.batches += 1
        # A site is stored as a part of its sources, and one of them is enough.
        if members := self._members.get(site.name):
            self._registry.note_change(members[0])

    def _watermarks(self, site: Site) -> list[SourceWatermark]:
        return [each.watermark for each in self._members.get(site.name, ()) if each.watermark]

    def _member(self, site: Site, name: str) -> Source | None:
        source = self._registry.sources.get(f"{site.name}/{name}")
        return source if source and source.site is site else None

    def _take_description(self, site: Site, description: Description, now_ms: int) -> None:
        name = f"{site.name}/{description.source}"
        if not is_sound_description(description):
            self._effects.drop(name[:80], _BAD_MESSAGE, "a source's description is out of bounds")
            return
        self._coordinator.make_room_for(name, now_ms)
        if not self._registry.rejects(name, site):
            if name not in self._registry.sources:
                self._members.setdefault(site.name, []).append(self._registry.get(name, site))
            tags = {"site": site.name} | description.tags
            self._coordinator.describe(replace(description, source=name, tags=tags), now_ms)

    def _take_state(self, site: Site, source: Source, state: State, now_ms: int) -> None:
        self._registry.take_site_state(source, state)
        if source.watermark:
            source.watermark.at_site = state.frames
        elif state.frames:
            self._start_waiting(source, SourceWatermark(0, site.due_ms, state.frames), now_ms)
        first_ms = state.first_ms
        is_recent = first_ms is not None and 0 <= now_ms - first_ms <= bounds.LONGEST_SILENCE_MS
        if source.first_ms is None and first_ms is not None and is_recent:
            # A first tick that was empty is not stored, but the source's first window starts there.
            self._offer(site, source, Sample(source.name, first_ms, {}), now_ms)

    def _take_sample(self, site: Site, sample: Sample, now_ms: int) -> bool:
        """Give the sample its source's full name. Returns whether it was offered to windows."""
        source = self._member(site, sample.source)
        if source is None:
            name = f"{site.name}/{sample.source[:80]}"
            self._effects.drop(name, "unknown source", "its description was refused")
            return False
        if not is_sound_sample(sample, source.units, now_ms + bounds.MAX_SAMPLE_LEAD_MS):
            problem = "a sample's time or values are out of bounds"
            self._effects.drop(source.name, _BAD_MESSAGE, problem)
            return False
        sample.source = source.name
        self._registry.screens[source.name].calibrate_forwarded(sample)
        self._registry.count_forwarded(source)
        self._coordinator.hear(source, now_ms)
        if sample.is_too_late:
            self._registry.record(source, (sample,), now_ms)
            return False
        self._offer(site, source, sample, now_ms)
        return True

    def _offer(self, site: Site, source: Source, sample: Sample, now_ms: int) -> None:
        if source.watermark is None:
            self._start_waiting(source, SourceWatermark(0, site.due_ms), now_ms)
        self._registry.record(source, (sample,), now_ms)
        for group in self._queries.plain_groups_of([source]):
            group.offer((sample,), now_ms)

    def _start_waiting(self, source: Source, watermark: SourceWatermark, now_ms: int) -> None:
        """Give the source a watermark, and admit it again so that windows wait for that."""
        source.watermark = watermark
        self._coordinator.describe(Description(source.name), now_ms)


def _advance_watermark(source: Source, batch: SiteBatch, now_ms: int) -> None:
    watermark = source.watermark
    if watermark is None:
        return
    clock_ms = min(batch.clock_ms, now_ms)
    if not batch.is_backlog:
        clock_ms = max(clock_ms, now_ms - bounds.CLOCK_TOLERANCE_MS)
    reached_ms = clock_ms - batch.grace_ms
    if watermark.at_site:
        reached_ms = frames_reach_ms(*watermark.at_site, clock_ms)
    watermark.complete_ms = min(reached_ms, now_ms + source.tick_ms)
    is_lost = source.state(now_ms, limits.NODE_GRACE_MS) == "lost"
    if is_lost and not batch.is_backlog and batch.next_in_ms <= bounds.PROMPT_MS:
        # An overdue watermark is the controller's only sign that the source has failed.
        watermark.due_ms = min(source.heard_ms or 0, now_ms)


def _may_read(plan: Plan, site: str) -> bool:
    """Whether any of the query's globs could match a source of this site."""
    context = plan.selection.context_fields if plan.selection else ()
    globs = (*plan.sources, *(field.sources for field in context))
    starts = (re.split(r"[*?]", glob)[0] for glob in globs)
    return any(each.startswith(f"{site}/") or f"{site}/".startswith(each) for each in starts)
