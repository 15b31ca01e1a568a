"""Takes the parcels of sites that forward here, once each and in order.

A site's source gets a node's state, so that windows wait for it as they wait for a node.
"""

import re
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from bide.control.controller import Controller
from bide.core import limits
from bide.engine.queries import Queries
from bide.engine.sources import Fleet
from bide.events import Description, SiteParcel, Upstream, UpstreamQuery
from bide.forwarding import limits as bounds
from bide.forwarding.checks import is_sound_description, is_sound_sample
from bide.forwarding.messages import (
    START,
    Answer,
    Position,
    SiteBatch,
    SiteMessage,
    State,
    check_site_name,
    decode_parcel,
    digest_of,
    frames_reach_ms,
)
from bide.forwarding.needs import Needs
from bide.query.plan import Plan
from bide.records import NodeState, Sample, Site, Source
from bide.windows.group import WindowGroup


class Sites:
    """Also knows what the gateways above this one ask, if it is a site itself."""

    def __init__(
        self,
        fleet: Fleet,
        queries: Queries,
        zone: str,
        describe: Callable[[Description], None],
        drop: Callable[[str, str, str], None],
        now_ms: int,
    ) -> None:
        self.upstream = Upstream("")
        self.needs = Needs()
        # The latest for each site, until the driver takes it to send after the commit.
        self.answers: dict[str, Answer] = {}
        self.known: dict[str, Site] = {}
        self._members: dict[str, list[Source]] = {}
        self._fleet = fleet
        self._queries = queries
        self._zone = zone
        self._describe = describe
        self._drop = drop
        stored = [(source.site, source) for source in fleet.sources.values() if source.site]
        # Each source is stored with its site as that stood when the source last changed.
        for site, _ in sorted(stored, key=lambda pair: pair[0].parcels):
            self.known[site.name] = site
        for site, source in stored:
            source.site = self.known[site.name]
            self._members.setdefault(site.name, []).append(source)
            # Progress is not stored with each parcel, so what is there cannot be relied on.
            source.site.clock_ms, source.site.due_ms = 0, now_ms + limits.NODE_RETURN_MS
            if source.node:
                source.node.complete_ms, source.node.due_ms = 0, source.site.due_ms

    def follow(self, upstream: Upstream) -> list[str]:
        """Gives the nodes, whose plans may change."""
        self.upstream, self.needs = upstream, Needs(upstream.site, upstream.asked)
        return [name for name, source in self._fleet.sources.items() if source.node]

    def plain_plans_reading(self, source: Source) -> list[Plan]:
        """This gateway's own, and those from above."""
        return self._queries.plain_plans_reading(source) + self.needs.plans_reading(source)

    def turns_away(self, name: str) -> bool:
        """For a message that came here directly."""
        source = self._fleet.sources.get(name)
        if source and source.site:
            self._drop(name, "name taken", f"it is a source of the site {source.site.name}")
        return bool(source and source.site)

    def news(self, site: str) -> Answer:
        upstream = self.upstream
        own = (plan for plan in self._queries.plans.values() if _may_read(plan, site))
        asked = [UpstreamQuery(plan.text, self._zone) for plan in own]
        above = (upstream.site, *upstream.above) if upstream.site else ()
        if len(above) < bounds.MAX_LEVELS:
            asked += [
                replace(each, prefix=f"{each.prefix}{upstream.site}/") for each in upstream.asked
            ]
        ordered = sorted(set(asked), key=lambda each: (each.prefix, each.text))
        return Answer(1, tuple(ordered), above[: bounds.MAX_LEVELS])

    def receive(self, event: SiteParcel, controller: Controller, now_ms: int) -> None:
        try:
            check_site_name(event.site)
            parcel = decode_parcel(event.payload)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            self._drop(event.site[:80], "bad parcel", str(error)[:200])
            return
        site = self.known.get(event.site) or Site(event.site)
        load, news = parcel.load, self.news(site.name)
        if load and (lead_ms := load.clock_ms - now_ms) > bounds.MAX_CLOCK_LEAD_MS:
            problem = f"it is {lead_ms // 1000} s ahead of this one, so the site keeps its data"
            self._drop(site.name, "site's clock", problem)
            return
        expected = site.positions.get(parcel.store, START)[0], digest_of(news.asked)
        is_taken = load is not None and (load.after, load.digest) == expected
        if load and (is_taken := is_taken and self._knows_all_of(site, load)):
            self._take(site, parcel, load, controller, now_ms)
        self.answers[site.name] = replace(
            news,
            number=parcel.number,
            position=site.positions.get(parcel.store, START),
            is_taken=is_taken,
        )

    def _knows_all_of(self, site: Site, load: SiteBatch) -> bool:
        """If not, this store is older than the site believes, and it will describe them again."""
        unknown = load.states.keys() - {each.source for each in load.descriptions}
        return all(f"{site.name}/{name}" in self._fleet.sources for name in unknown)

    def _take(
        self, site: Site, parcel: SiteMessage, load: SiteBatch, controller: Controller, now_ms: int
    ) -> None:
        self.known[site.name] = site
        site.clock_ms = load.clock_ms
        site.due_ms = now_ms + load.next_in_ms + bounds.PROMPT_MS
        if not load.is_backlog and abs(now_ms - load.clock_ms) > bounds.CLOCK_TOLERANCE_MS:
            off = f"it is {(load.clock_ms - now_ms) / 1000:+.0f} s from this one; nothing is lost"
            self._drop(site.name, "site's clock", off)
        # First of all, so that nothing below lets a window go on without the site.
        for source in self._members.get(site.name, ()):
            if source.node:
                source.node.due_ms = site.due_ms
        for description in load.descriptions:
            self._take_description(site, description)
        taken: dict[str, list[Sample]] = {}
        for name, state in load.states.items():
            if member := self._member(site, name):
                self._take_state(member, state, now_ms)
        for sample in load.samples:
            self._take_sample(site, sample, taken, now_ms)
        members = self._members.get(site.name, [])
        if site.positions.get(parcel.store, START) != load.until:
            self._move_on(site, parcel.store, load.until)
        for source in members:
            self._follow_progress(site, source, load, now_ms)
        self._queries.advance(self._scopes_of(members), now_ms)
        if controller.queries:
            for name, samples in taken.items():
                controller.observe(self._fleet.sources[name], samples, now_ms)

    def _move_on(self, site: Site, store: int, position: Position) -> None:
        others = [each for each in site.positions.items() if each[0] != store]
        site.positions = dict([*others[-limits.REMEMBERED_BOOTS :], (store, position)])
        site.parcels += 1
        if members := self._members.get(site.name):
            self._fleet.keep(members[0])

    def _member(self, site: Site, name: str) -> Source | None:
        source = self._fleet.sources.get(f"{site.name}/{name}")
        return source if source and source.site is site else None

    def _take_description(self, site: Site, description: Description) -> None:
        name, sources = f"{site.name}/{description.source}", self._fleet.sources
        if not is_sound_description(description):
            self._drop(name[:80], "bad parcel", "a source's description is out of bounds")
        elif name in sources and sources[name].site is not site:
            self._drop(name, "name taken", "this gateway has a source of its own by that name")
        elif name not in sources and len(sources) >= limits.MAX_SOURCES:
            self._drop(name, "too many sources", f"a gateway has at most {limits.MAX_SOURCES:,}")
        else:
            if name not in sources:
                self._fleet.get(name).site = site
                self._members.setdefault(site.name, []).append(sources[name])
            tags = {"site": site.name} | description.tags
            self._describe(replace(description, source=name, tags=tags))

    def _take_state(self, source: Source, state: State, now_ms: int) -> None:
        source.online, source.heard_ms, source.beta = state.online, state.heard_ms, state.beta
        source.frames = state.frames
        self._fleet.keep(source)
        if state.frames:
            self._await(source)
        first_ms = state.first_ms
        is_recent = first_ms is not None and 0 <= now_ms - first_ms <= bounds.LONGEST_SILENCE_MS
        if source.first_ms is None and first_ms is not None and is_recent:
            # A first tick that was empty is not stored, but the source's first window starts there.
            self._offer(source, Sample(source.name, first_ms, {}), now_ms)

    def _take_sample(
        self, site: Site, sample: Sample, taken: dict[str, list[Sample]], now_ms: int
    ) -> None:
        source = self._member(site, sample.source)
        if source is None:
            self._drop(f"{site.name}/{sample.source[:80]}", "unknown source", "it was turned away")
        elif not is_sound_sample(sample, source.units, now_ms + bounds.MAX_SAMPLE_LEAD_MS):
            self._drop(source.name, "bad parcel", "a sample's time or values are out of bounds")
        else:
            sample.source = source.name
            source.messages += 1
            if "too_late" in sample.rejected.values():
                self._fleet.record(source, sample, now_ms)
            else:
                self._offer(source, sample, now_ms)
                taken.setdefault(source.name, []).append(sample)

    def _offer(self, source: Source, sample: Sample, now_ms: int) -> None:
        self._await(source)
        self._fleet.record(source, sample, now_ms)
        for scope in self._scopes_of([source]):
            scope.offer(sample, now_ms)

    def _await(self, source: Source) -> None:
        if source.node is None and source.site:
            source.node = NodeState(0, 0, [], complete_ms=0, due_ms=source.site.due_ms)
            self._describe(Description(source.name))

    def _follow_progress(self, site: Site, source: Source, load: SiteBatch, now_ms: int) -> None:
        node = source.node
        if node is None:
            return
        clock_ms = min(load.clock_ms, now_ms)
        if not load.is_backlog:
            clock_ms = max(clock_ms, now_ms - bounds.CLOCK_TOLERANCE_MS)
        reached_ms = clock_ms - load.grace_ms
        if source.frames:
            reached_ms = frames_reach_ms(*source.frames, clock_ms)
        node.complete_ms = min(reached_ms, now_ms + source.tick_ms)
        is_lost = source.state(now_ms, limits.NODE_GRACE_MS) == "lost"
        if is_lost and not load.is_backlog and load.next_in_ms <= bounds.PROMPT_MS:
            # The controller knows a node's failure by this alone.
            node.due_ms = min(source.heard_ms or 0, now_ms)

    def _scopes_of(self, sources: list[Source]) -> list[WindowGroup]:
        plain = (each for each in self._queries.running.values() if not each.context.plan.selection)
        found = (query.scope_of.get(source.name) for query in plain for source in sources)
        return list(dict.fromkeys(filter(None, found)))


def _may_read(plan: Plan, site: str) -> bool:
    """A site is not told of the queries that cannot concern it."""
    context = plan.selection.context_fields if plan.selection else ()
    globs = (*plan.sources, *(field.sources for field in context))
    starts = (re.split(r"[*?]", glob)[0] for glob in globs)
    return any(each.startswith(f"{site}/") or f"{site}/".startswith(each) for each in starts)
