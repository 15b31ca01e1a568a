"""Receives the nodes' announcements and frames, and answers each with a configuration."""

from bide.core import limits
from bide.core.traits import read_traits
from bide.engine.coordinator import Coordinator
from bide.engine.effects import Effects
from bide.engine.nodes import frames, twins
from bide.engine.nodes.configs import NodeConfigs
from bide.engine.sources import SourceRegistry
from bide.events import NodeFrame
from bide_node.codec import WireError
from bide_node.gateway_side import Announcement, Delivery, decode
from bide_node.limits import MAX_TEXT_BYTES
from bide_node.wire import DEADLINE, ENOUGH


class NodeSessions:
    """The receiving half of the conversation with nodes. `NodeConfigs` is the sending half."""

    def __init__(
        self,
        registry: SourceRegistry,
        configs: NodeConfigs,
        coordinator: Coordinator,
        effects: Effects,
    ) -> None:
        self._registry = registry
        self._configs = configs
        self._coordinator = coordinator
        self._effects = effects

    def await_return(self, since_ms: int, now_ms: int) -> None:
        """Give nodes time to reconnect, unless they were overdue before the gateway went away."""
        for source in self._registry.sources.values():
            if (node := source.node) and node.due_ms + limits.NODE_GRACE_MS >= since_ms:
                node.watermark.due_ms = max(node.due_ms, now_ms + limits.NODE_RETURN_MS)

    def receive(self, event: NodeFrame, sender: str, now_ms: int) -> None:
        """`sender` is the name in the node's topic. The event has its source's name."""
        name = event.source
        if not (sender.isprintable() and 0 < len(sender.encode()) <= MAX_TEXT_BYTES):
            shown = repr(sender[:MAX_TEXT_BYTES])
            self._effects.drop(shown, "bad node name", "a name has 1 to 64 printable bytes")
            return
        try:
            message = decode(event.payload)
        except WireError as error:
            self._effects.drop(name, *error.args)
            return
        try:
            self._turn_away_twin(name, message, now_ms)
            if isinstance(message, Announcement):
                self._on_announcement(name, sender, message, now_ms)
            else:
                self._on_delivery(name, message, now_ms)
        except WireError as error:
            self._effects.drop(name, *error.args)
        self._coordinator.answer_node(name, now_ms, sender)

    def _turn_away_twin(self, name: str, message: Announcement | Delivery, now_ms: int) -> None:
        """Its frames are not acknowledged, so they wait on the board."""
        source = self._registry.sources.get(name)
        if source and source.node and twins.is_twin(source, source.node, message.boot, now_ms):
            source.node.twin_ms = now_ms
            self._registry.note_change(source)
            raise WireError(
                "two boards", "only one is listened to; flash the other with a new name"
            )

    def _on_announcement(
        self, name: str, sender: str, announcement: Announcement, now_ms: int
    ) -> None:
        registry = self._registry
        old_tags = registry.tags_in_use(name)
        source = registry.get(name)
        node = frames.open_session(source.node, announcement, now_ms)
        node.sender = None if sender == name else sender
        source.node, source.watermark = node, node.watermark
        units = {channel.name.lower(): channel.unit for channel in announcement.channels}
        traits, tags, problems = read_traits(announcement.traits or {})
        registry.describe_node(source, announcement.every_ms, units, traits, tags)
        self._configs.replan(source, now_ms)
        node.new_rules = []
        node.watermark.due_ms = now_ms + (node.silence_ticks + 1) * source.tick_ms
        registry.count_frame(source, now_ms, source.beta)
        self._coordinator.hear(source, now_ms)
        for problem in problems:
            self._effects.warn(name, "bad trait", problem)
        self._coordinator.readmit(source, old_tags, now_ms)

    def _on_delivery(self, name: str, delivery: Delivery, now_ms: int) -> None:
        registry = self._registry
        source = registry.sources.get(name)
        if source is None or source.node is None or source.node.boot != delivery.boot:
            raise WireError("unannounced frame", "the node will be asked to announce itself")
        node, samples, beta = source.node, [], source.beta
        is_duplicate = delivery.seq <= node.acknowledged
        if not is_duplicate:
            samples = frames.unpack(source, node, registry.screens[name], delivery, now_ms)
            beta = frames.estimate_beta(beta, delivery)
            self._configs.follow_screening(source, samples[-1], now_ms)
        if delivery.frame.closed_by in (ENOUGH, DEADLINE) or not node.ends_window_first:
            # The answer to this frame carries the plan.
            node.new_rules = []
        silence_ticks = self._configs.current(source, now_ms).silence_ticks
        if samples and node.confirmed_id == node.duty_id:
            node.silence_ticks = silence_ticks
            node.may_rest = node.duty == "standby"
        node.watermark.due_ms = now_ms + node.silence_ticks * source.tick_ms
        registry.count_frame(source, now_ms, beta, is_duplicate)
        self._coordinator.hear(source, now_ms)
        registry.record(source, samples, now_ms)
        self._coordinator.take_frame(source, samples, now_ms)
