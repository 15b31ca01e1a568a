"""The gateway's side of the conversation with its nodes."""

from collections.abc import Callable

from bide.control.controller import Controller
from bide.core import limits
from bide.core.times import parse_zone
from bide.core.traits import read_traits
from bide.engine.effects import Configure
from bide.engine.nodes import commands, frames
from bide.engine.nodes.plans import plan_for_node, silence_ticks
from bide.engine.sources import Fleet
from bide.query.plan import Plan
from bide.records import NodeState, Sample, Source
from bide.settings import Settings
from bide_node.codec import WireError
from bide_node.duty import Command, Standby
from bide_node.gateway_side import (
    UNKNOWN_BOOT,
    Announcement,
    Delivery,
    append_command,
    encode_config,
    encode_plan,
)
from bide_node.plan import Plan as NodePlan


class Nodes:
    def __init__(
        self,
        fleet: Fleet,
        settings: Settings,
        controller: Controller,
        plain_queries_reading: Callable[[Source], list[Plan]],
        now_ms: int,
    ) -> None:
        self._fleet = fleet
        self._config = settings.control
        self._zone = parse_zone(settings.zone)
        self._controller = controller
        self._plain_queries_reading = plain_queries_reading
        self._plans: dict[str, tuple[bytes, int]] = {}
        for source in fleet.sources.values():
            if source.node:
                source.node.due_ms = max(source.node.due_ms, now_ms + limits.NODE_RETURN_MS)

    def greet(self, name: str, announcement: Announcement, now_ms: int) -> tuple[Source, list[str]]:
        """Also gives what is wrong with its traits, for which it is not turned away."""
        source = self._fleet.get(name)
        node = frames.announce(source, announcement, now_ms)
        source.own_traits, source.own_tags, problems = read_traits(announcement.traits or {})
        self._fleet.label(source)
        self.replan(source, now_ms)
        node.due_ms = now_ms + (node.silence_ticks + 1) * source.tick_ms
        self._heard(source, now_ms)
        return source, problems

    def receive(self, name: str, delivery: Delivery, now_ms: int) -> list[Sample]:
        """Screen, count and keep a frame's samples."""
        source = self._fleet.sources.get(name)
        if source is None or source.node is None or source.node.boot != delivery.boot:
            raise WireError("unannounced frame", "the node will be asked to announce itself")
        node = source.node
        samples = frames.unpack(source, node, self._fleet.screens[name], delivery, now_ms)
        if name not in self._plans:
            self.replan(source, now_ms)
        if samples and node.confirmed_id == node.duty_id:
            node.silence_ticks = self._plans[name][1]
            node.may_rest = node.duty == "standby"
        node.due_ms = now_ms + node.silence_ticks * source.tick_ms
        self._heard(source, now_ms)
        for sample in samples:
            self._fleet.record(source, sample, now_ms)
        return samples

    def replan(self, source: Source, now_ms: int) -> bool:
        """Say whether the source is a node whose plan has changed."""
        node = source.node
        if node is None:
            return False
        plan, command = self._orders(source, node, now_ms)
        duty_id, encoded = 0, encode_plan(plan)
        node.duty = "awake"
        if command:
            duty_id, encoded = append_command(encoded, command)
            is_standby = isinstance(command, Standby)
            node.duty = "standby" if is_standby else "paced" if command.rest else "awake"
        # Until a command is confirmed, the node may be going by the one before.
        is_unconfirmed = duty_id != node.confirmed_id
        node.silence_ticks = max(silence_ticks(plan), node.silence_ticks * is_unconfirmed)
        node.duty_id = duty_id
        if command is None and source.heard_ms and now_ms <= node.due_ms:
            # No frame confirms a plan without a command, so the next may take all of its silence.
            node.due_ms = max(node.due_ms, source.heard_ms + node.silence_ticks * source.tick_ms)
        node.may_rest |= node.duty == "standby"
        before = self._plans.get(source.name)
        self._plans[source.name] = encoded, silence_ticks(plan)
        if self._plans[source.name] == before:
            return False
        self._fleet.keep(source)
        return True

    def _orders(
        self, source: Source, node: NodeState, now_ms: int
    ) -> tuple[NodePlan, Command | None]:
        controller, config = self._controller, self._config
        plain = self._plain_queries_reading(source)
        candidacies = controller.groups_of(source.name)
        groups = [group for group in candidacies if group.keeps_awake(source.name, now_ms)]
        informs = controller.is_listened_to(source.name)
        may_rest = not (plain or informs or source.pinned)
        if node.takes_commands and candidacies and may_rest and not groups:
            return commands.standby(source, config, controller.strategy.probes)
        plan = plan_for_node(
            source.name,
            node.channels,
            source.tick_ms,
            [*plain, *(group.context.plan for group in groups)],
            filtered=informs or self._fleet.screens[source.name].filters,
            zone=self._zone,
            now_ms=now_ms,
        )
        if informs:
            plan.flush_ticks = 1
        if not groups:
            return plan, None
        commands.limit_silence(plan, source, groups, config)
        if not node.takes_commands:
            return plan, None
        return plan, commands.serving(plan, source, groups, config, may_rest)

    def configuration(self, name: str, now_ms: int) -> Configure:
        source = self._fleet.sources.get(name)
        if source is None or source.node is None:
            return Configure(name, encode_config(UNKNOWN_BOOT, 0, b""))
        if name not in self._plans:
            self.replan(source, now_ms)
        node = source.node
        return Configure(name, encode_config(node.boot, node.acknowledged, self._plans[name][0]))

    def _heard(self, source: Source, now_ms: int) -> None:
        source.messages += 1
        source.heard_ms = now_ms
        self._fleet.keep(source)
