"""Keeps each node's configuration: its plan, the controller's command and the acknowledgement."""

from typing import NamedTuple

from bide.control.controller import Controller
from bide.core.times import parse_zone
from bide.engine.effects import Configure
from bide.engine.nodes import commands
from bide.engine.nodes.plans import ask_to_check_in, check_in_ticks, plan_for_node, silence_ticks
from bide.engine.nodes.triggers import NodeTraits
from bide.engine.queries import Queries
from bide.engine.screening import LONGEST_SPIKE_READINGS
from bide.engine.sources import SourceRegistry
from bide.query.plan import Plan
from bide.records import NodeState, Sample, Source
from bide.settings import Settings
from bide_node.duty import Command, Standby
from bide_node.gateway_side import UNKNOWN_BOOT, append_command, encode_config, encode_plan
from bide_node.plan import DEFAULT_READINGS
from bide_node.plan import Plan as NodePlan


class EncodedPlan(NamedTuple):
    """A node's plan and command, as they are sent."""

    payload: bytes
    # The longest that the node goes without a frame under this plan.
    silence_ticks: int
    # The longest window that released firmware would finish before it takes the next plan.
    window_ticks: int
    # The texts of the rules that it serves.
    rules: list[str]


class NodeConfigs:
    """Works out what each node should do, from the queries and the controller's choices."""

    def __init__(
        self, settings: Settings, registry: SourceRegistry, queries: Queries, controller: Controller
    ) -> None:
        self._settings = settings
        self._config = settings.control
        self._zone = parse_zone(settings.zone)
        self._registry = registry
        self._queries = queries
        self._controller = controller
        self._plans: dict[str, EncodedPlan] = {}

    def save(self) -> dict[str, EncodedPlan]:
        return self._plans

    def load(self, state: dict[str, EncodedPlan]) -> None:
        self._plans = state

    def configuration(self, name: str, now_ms: int, sender: str | None = None) -> Configure:
        """A sender that is not known as this node gets one that asks it to announce itself."""
        source = self._registry.sources.get(name)
        node = source.node if source else None
        if source is None or node is None or sender not in (None, node.sender or name):
            return Configure(sender or name, encode_config(UNKNOWN_BOOT, 0, b""))
        plan = self.current(source, now_ms)
        return Configure(
            node.sender or name, encode_config(node.boot, node.acknowledged, plan.payload)
        )

    def current(self, source: Source, now_ms: int) -> EncodedPlan:
        """A node's plan. After a rebuild, the first call works it out."""
        if source.name not in self._plans:
            self.replan(source, now_ms)
        return self._plans[source.name]

    def follow_screening(self, source: Source, last: Sample, now_ms: int) -> None:
        """Take note of whether the last reading of a node's new frame was rejected."""
        node = source.node
        assert node
        before = node.rejected_frames
        node.rejected_frames = (
            min(before, LONGEST_SPIKE_READINGS) + 1 if last.rejected_values else 0
        )
        if node.rejected_frames != before:
            self.replan(source, now_ms)

    def forget(self, name: str) -> None:
        self._plans.pop(name, None)

    def replan(self, source: Source, now_ms: int) -> bool:
        """Work the plan out again. Returns whether the source is a node whose plan has changed."""
        node = source.node
        if node is None:
            return False
        plan, command, queries = self._plan_and_command(source, node, now_ms)
        due_ms = node.due_ms
        duty_id, encoded = 0, encode_plan(plan)
        node.duty = "awake"
        if command:
            duty_id, encoded = append_command(encoded, command)
            is_standby = isinstance(command, Standby)
            node.duty = "standby" if is_standby else "paced" if command.rest else "awake"
        silent_ticks = silence_ticks(plan, command.send_ticks if command else 1)
        # Until it confirms a command, the node may still be following the one before.
        is_unconfirmed = duty_id != node.confirmed_id
        node.silence_ticks = max(silent_ticks, node.silence_ticks * is_unconfirmed)
        node.duty_id, node.planned_silence_ticks = duty_id, silent_ticks
        if command is None and source.heard_ms and now_ms <= node.due_ms:
            # A plan without a command is never confirmed, so the node may be following it already.
            silence_ms = node.silence_ticks * source.tick_ms
            node.watermark.due_ms = max(node.due_ms, source.heard_ms + silence_ms)
        node.may_rest |= node.duty == "standby"
        before = self._plans.get(source.name)
        window_ticks = plan.deadline_ticks if plan.watched and not command else 0
        rules = [query.text for query in queries if query.is_rule]
        after = self._plans[source.name] = EncodedPlan(encoded, silent_ticks, window_ticks, rules)
        is_same = before is not None and before.payload == encoded
        if before and (node.new_rules or not is_same):
            _note_new_rules(source, node, before, after, due_ms)
        if is_same:
            return False
        self._registry.note_change(source)
        return True

    def _plan_and_command(
        self, source: Source, node: NodeState, now_ms: int
    ) -> tuple[NodePlan, Command | None, list[Plan]]:
        controller, config = self._controller, self._config
        plain = self._queries.plain_plans_reading(source)
        candidacies = controller.groups_of(source.name)
        groups = [group for group in candidacies if group.keeps_awake(source.name, now_ms)]
        informs = controller.is_listened_to(source.name)
        may_rest = not (plain or informs or source.pinned)
        if node.takes_commands and candidacies and may_rest and not groups:
            return *commands.standby(source, config, controller.strategy.probes), []
        queries = [*plain, *(group.context.plan for group in groups)]
        traits = NodeTraits.of(source, self._settings)
        plan = plan_for_node(
            traits,
            queries,
            filtered=informs or bool(traits.screened),
            zone=self._zone,
            now_ms=now_ms,
        )
        if informs:
            plan.flush_ticks = 1
        if plan.triggers and node.rejected_frames:
            # The node may have latched on the rejected value, and would not report a true one.
            may_be_a_step = node.rejected_frames <= LONGEST_SPIKE_READINGS
            ask_to_check_in(plan, traits, 1 if may_be_a_step else DEFAULT_READINGS)
        check_in_ms, send_ticks = self._settings.check_in_ms, 1
        may_wait = bool(groups) and may_rest and node.holds_frames
        if groups:
            send_ticks = commands.limit_silence(plan, source, groups, config, may_wait, check_in_ms)
        if check_in_ms or not (may_wait and all(commands.ages_ms(groups))):
            ask_to_check_in(plan, traits, check_in_ticks(self._settings, traits))
        if not (groups and node.takes_commands):
            return plan, None, queries
        command = commands.serving(
            plan, source, groups, config, may_rest, send_ticks, traits.calibration
        )
        return plan, command, queries


def _note_new_rules(
    source: Source, node: NodeState, before: EncodedPlan, after: EncodedPlan, due_ms: int
) -> None:
    """A sleeping node hears of a new plan only in the answer to its next frame."""
    if not node.new_rules:
        node.ends_window_first = bool(before.window_ticks) and not node.takes_extended_plans
        window_end_ms = (source.heard_ms or 0) + before.window_ticks * source.tick_ms
        node.plan_due_ms = max(due_ms, window_end_ms) if node.ends_window_first else due_ms
    had = set(before.rules) - set(node.new_rules)
    node.new_rules = [] if node.is_listening else [each for each in after.rules if each not in had]
