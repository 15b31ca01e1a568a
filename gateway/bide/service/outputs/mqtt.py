"""Switches a relay from a rule, by publishing commands on an MQTT topic."""

import logging
from collections.abc import Sequence

import msgspec

from bide.alarms.rules import is_pattern
from bide.config.outputs import SwitchConfig
from bide.core.times import NEVER
from bide.errors import suggest
from bide.query.plan import Instant, Plan, Range, Since
from bide.records import Result
from bide.service.broker.subscriptions import MARKER_TOPIC
from bide.service.outputs.base import Failure, Output, OutputHost
from bide.service.outputs.latest import LatestResults, has_sources_left
from bide.service.outputs.marker import BacklogMarker

log = logging.getLogger(__name__)


class _LastSwitch(msgspec.Struct, frozen=True):
    """It is stored, so that `min_interval` also holds across a restart."""

    command: str | None = None
    time_ms: int = 0


class Switch(Output):
    """Keeps a relay in the state that its rule calls for now.

    It queues nothing, since an old command would do harm. Whenever it may send, it works the
    command out from the rule's newest results.
    """

    subscriptions = (MARKER_TOPIC,)

    def __init__(self, config: SwitchConfig, host: OutputHost) -> None:
        self._config = config
        self._host = host
        self._started_ms = host.time_ms()
        self._latest = LatestResults()
        self._latest.load(host.store, only=config.rule)
        self._note = f"switch {config.topic}"
        self._last = msgspec.json.decode(host.store.note(self._note) or "{}", type=_LastSwitch)
        self._marker = BacklogMarker(host.connection)
        # None until a command has been sent on this connection to the broker.
        self._sent_ms: int | None = None
        self._failure: Failure | None = None
        self._commands = 0

    def send(self, results: Sequence[Result]) -> None:
        if own := [each for each in results if each.query == self._config.rule]:
            self._latest.follow(self._host.engine.plans)
            for result in own:
                self._latest.keep(result)
            self.on_second(self._host.time_ms())

    def on_connect(self) -> None:
        self._sent_ms = None
        self._marker.on_connect(self._host.time_ms())

    def on_message(self, topic: str, payload: bytes) -> None:
        self._marker.on_message(payload)

    def on_turn(self) -> None:
        self._marker.on_turn(self._host.time_ms())

    def on_queries_changed(self) -> None:
        config, plans = self._config, self._host.engine.plans
        self._latest.follow(plans)
        rules = [name for name, plan in plans.items() if _has_state(plan)]
        if config.rule not in rules:
            problem = f"which is no rule with a state; {suggest(config.rule, rules)}"
        elif config.source and "source" not in plans[config.rule].group_by:
            problem = "which needs GROUP BY source, since the switch names a source"
        else:
            return
        log.warning("the switch on %s follows %r, %s", config.topic, config.rule, problem)

    def on_source_renamed(self, old: str, new: str) -> None:
        self._latest.rename(old, new, self._host.engine.plans)

    def on_second(self, now_ms: int) -> None:
        config, last = self._config, self._last
        command = self._command() if self._can_send(now_ms) else None
        if command is None:
            return
        if command != last.command and not 0 <= now_ms - last.time_ms < config.min_interval_ms:
            if self._publish(command, now_ms):
                self._last = _LastSwitch(command, now_ms)
                self._host.store.save_note(self._note, msgspec.json.encode(self._last).decode())
        elif self._sent_ms is None:
            # On a new connection the last command is sent again only if it is still the right one.
            if command == last.command:
                self._publish(command, now_ms)
        elif last.command is not None and 0 < config.repeat_ms <= abs(now_ms - self._sent_ms):
            # Also while a switch is held back, or the relay's own timer could cut the wait short.
            self._publish(last.command, now_ms)

    def failure(self) -> Failure | None:
        return self._failure

    def counters(self) -> dict[str, int]:
        return {"switch_commands": self._commands}

    def _can_send(self, now_ms: int) -> bool:
        connection, topic = self._host.connection, self._config.topic
        if not connection.is_blocked(topic):
            self._failure = None
        elif not self._failure:
            self._failure = Failure(f"the switch on {topic}", now_ms, "the broker refuses it", 1)
        # The broker first delivers what it kept for the gateway, which replays old states.
        return not self._failure and connection.is_connected and self._marker.is_caught_up

    def _publish(self, command: str, now_ms: int) -> bool:
        config = self._config
        is_queued = self._host.connection.publish(config.topic, command, retain=config.retain)
        if is_queued:
            self._sent_ms = now_ms
            self._commands += 1
        return is_queued

    def _command(self) -> str | None:
        """Among several groups, any that is true decides, and then any that is false."""
        config = self._config
        plan = self._host.engine.plans.get(config.rule)
        if plan is None or not _has_state(plan):
            return config.on_unknown
        source = config.source and self._host.engine.present_name(config.source)
        values = {
            result.value
            for result in self._latest.newest.values()
            if source in (None, result.source) and not self._is_outdated(result, plan)
        }
        if True in values:
            return config.on_true
        return config.on_false if False in values else config.on_unknown

    def _is_outdated(self, result: Result, plan: Plan) -> bool:
        """Whether its sources are gone, or its window ended long before this start."""
        if not has_sources_left(self._host.engine, plan, result):
            return True
        if isinstance(plan.window, Instant):
            return False
        engine, window = self._host.engine, plan.window
        next_ms = result.end_ms + (result.end_ms - result.start_ms)
        if "early" in result.flags:
            # Its own window is still open, so the result that replaces it comes at that one's end.
            slide = window.slide if isinstance(window, Range | Since) else None
            next_ms = result.end_ms + slide.amount if slide and not slide.in_ticks else NEVER
        for source in engine.sources.values():
            # Later windows wait for a node that watches the rule and has had nothing to report.
            if source.node and result.source in (None, source.name) and plan.reads(source):
                silence_ms = source.node.silence_ticks * source.tick_ms
                next_ms = max(next_ms, (source.heard_ms or 0) + silence_ms)
        return next_ms + engine.settings.lost_after_ms < self._started_ms


def _has_state(plan: Plan) -> bool:
    """A pattern gives only matches, and is never false."""
    return plan.is_rule and not is_pattern(plan)


OUTPUT = Switch
