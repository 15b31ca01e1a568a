"""Keeps Home Assistant's entities, and their states, in step with the queries and sources."""

import logging
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import msgspec

from bide.config.outputs import HomeAssistantConfig
from bide.query.plan import Instant
from bide.records import Result
from bide.service.outputs.base import Output, OutputHost
from bide.service.outputs.homeassistant.announcements import Announcements, RetainedTopics
from bide.service.outputs.homeassistant.layout import Layout
from bide.service.outputs.homeassistant.pictures import CameraPictures
from bide.service.outputs.latest import LatestResults, Series
from bide.service.quiet_log import QuietLog

if TYPE_CHECKING:
    from bide.vision.analysis import View

log = logging.getLogger(__name__)

# A match has no duration, so its binary sensor is turned off again after this time.
_MATCH_SHOWN_SECONDS = 30
_QUALITY = (
    "margin", "used", "expected", "rejected", "closed_by", "revision", "flags", "start", "end",
)  # fmt: skip


class HomeAssistant(Output):
    """Publishes each entity and its newest state, as retained messages.

    With no configuration, it only withdraws what an earlier run announced.
    """

    def __init__(self, config: HomeAssistantConfig | None, host: OutputHost) -> None:
        self.subscriptions = (config.status_topic,) if config else ()
        self._config = config
        self._engine = host.engine
        self._topics = RetainedTopics(host.connection)
        self._announcements = Announcements(host.store, self._topics)
        self._camera_views = host.camera_views if config and config.cameras else dict
        self._pictures = CameraPictures(host.connection)
        self._latest = LatestResults()
        self._latest.load(host.store)
        self._layout = Layout("", {}, ())
        self._laid_out_for: object = None
        self._patterns: set[str] = set()
        self._match_seconds_left: dict[Series, int] = {}
        self._quiet = QuietLog(log)

    def send(self, results: Sequence[Result]) -> None:
        self._follow_queries()
        for result in self._latest.update(results):
            series = Series.of(result)
            if series.query in self._patterns:
                self._match_seconds_left[series] = _MATCH_SHOWN_SECONDS
            if topic := self._layout.result_topics.get(series):
                self._topics.put(topic, self._state(series))
                # Send it now, or a later result of the same commit could hide a short alarm.
                self._topics.send(topic)

    def on_connect(self) -> None:
        self._topics.put_all_again()
        self._pictures.send_again()

    def on_message(self, topic: str, payload: bytes) -> None:
        if payload == b"online":
            self.on_connect()

    def on_queries_changed(self) -> None:
        self._follow_queries()
        self._laid_out_for = None

    def on_source_renamed(self, old: str, new: str) -> None:
        self._latest.rename(old, new, self._engine.plans)
        self._lay_out(self._views())

    def on_second(self, now_ms: int) -> None:
        sources = self._engine.sources
        facts = [(name, dict(each.units), dict(each.tags)) for name, each in sources.items()]
        views = self._views()
        if self._announcements.finish_withdrawing() or (facts, set(views)) != self._laid_out_for:
            self._laid_out_for = facts, set(views)
            self._lay_out(views)
        for name, topic in self._layout.status_topics.items():
            state = sources[name].state(now_ms, self._engine.settings.lost_after_ms)
            self._topics.put(topic, state.encode())
        self._age_matches()
        self._topics.send_some()
        topics = self._layout.picture_topics
        self._pictures.send({topic: views[name] for name, topic in topics.items()}, now_ms)

    def counters(self) -> dict[str, int]:
        return {
            "homeassistant_waiting": self._topics.waiting,
            "homeassistant_left_out": self._layout.left_out,
        }

    def _views(self) -> "dict[str, View]":
        views = self._camera_views()
        return {name: views[name] for name in views if name in self._engine.sources}

    def _follow_queries(self) -> None:
        plans = self._engine.plans
        self._latest.follow(plans)
        self._patterns = {
            name
            for name, plan in plans.items()
            if isinstance(plan.window, Instant) and plan.window.followed_by
        }

    def _lay_out(self, cameras: Collection[str]) -> None:
        if self._config:
            plans, sources = self._engine.plans, self._engine.sources.values()
            self._layout = Layout(self._config.discovery_prefix, plans, sources, cameras)
        if left_out := self._layout.left_out:
            self._quiet.warn("full", f"too many entities; Home Assistant will lack {left_out:,}")
        for series, topic in self._layout.result_topics.items():
            self._topics.put(topic, self._state(series))
        self._announcements.announce(self._layout)

    def _age_matches(self) -> None:
        shown = self._match_seconds_left
        self._match_seconds_left = {series: left - 1 for series, left in shown.items() if left}
        for series in shown.keys() - self._match_seconds_left.keys():
            if topic := self._layout.result_topics.get(series):
                self._topics.put(topic, self._state(series))

    def _state(self, series: Series) -> bytes:
        result = self._latest.newest.get(series)
        value = result.value if result else None
        if series.query in self._patterns:
            value = series in self._match_seconds_left
        quality = {key: getattr(result, key) for key in _QUALITY} if result else {}
        if result and (unit := self._layout.units.get(series)):
            # Home Assistant converts a state to the unit that its user prefers, but no attribute.
            quality["margin_unit"] = unit
        return msgspec.json.encode({"value": value, "quality": quality})
