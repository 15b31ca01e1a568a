"""Three nodes of which a query needs one. Two stand by, until the one that serves is killed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bide.records import Result, Source
from bide.service.gateway import Gateway
from bide.settings import ControlConfig
from bide_tools.demo.nodes import NodeProcess

QUERY_NAME = "mast"
QUERY = "SELECT AVG(temperature) FROM ANY 1 OF 'mast/*' [RANGE 1 SECOND] QUALITY loss <= 50%"
CONTROL = ControlConfig(silence="1s", check_in="3s")
EVERY_MS = 100
# How long the demo may overrun while it waits for the takeover.
PATIENCE_MS = 20_000


@dataclass(frozen=True)
class TakeoverReport:
    killed: str
    successor: str
    # The time from standby to the kill, the active node's messages in it, and the most that a
    # standby node sent.
    watched_ms: int
    active_messages: int
    standby_messages: int
    silence_ms: int
    check_in_ms: int
    # The time from the kill to the first result from the successor's readings, and its bound.
    takeover_ms: int
    bound_ms: int


@dataclass(frozen=True)
class _Kill:
    time_ms: int
    victim: str
    watched_ms: int
    messages: dict[str, int]
    silences_ms: dict[str, int]


class Takeover:
    """Kills the serving node, and measures how long its successor takes."""

    def __init__(self, gateway: Gateway, nodes: Sequence[NodeProcess], play_ms: int) -> None:
        self.report: TakeoverReport | None = None
        self._gateway = gateway
        self._nodes = {node.name: node for node in nodes}
        began_ms = gateway.clock.time_ms()
        self._kill_from_ms = began_ms + play_ms // 3
        self._give_up_ms = began_ms + play_ms + PATIENCE_MS
        # The active node, since when the others have stood by, and each one's messages by then.
        self._settled: tuple[str, int, dict[str, int]] | None = None
        self._kill: _Kill | None = None

    @property
    def is_over(self) -> bool:
        """Also true after a long wait, since a pin or a new query can prevent the takeover."""
        return self.report is not None or self._gateway.clock.time_ms() > self._give_up_ms

    @property
    def news(self) -> str:
        if report := self.report:
            return (
                f"{report.killed} was killed, and {report.successor} gave a result"
                f" {report.takeover_ms / 1000:.1f} s later;"
                f" the bound is {report.bound_ms / 1000:g} s."
            )
        if self.is_over:
            return "No mast node took over." if self._kill else "The mast nodes never stood by."
        if self._kill:
            return f"{self._kill.victim} has just been killed."
        return "One mast node is enough, so two stand by. The one that serves will be killed."

    def follow(self, results: Sequence[Result]) -> None:
        now_ms = self._gateway.clock.time_ms()
        if self.is_over:
            return
        for name, node in self._nodes.items():
            if not (self._kill and name == self._kill.victim):
                node.check()
        if not self._kill:
            self._await_standby(now_ms)
        elif any(self._is_after(self._kill, each) for each in results):
            self.report = self._conclude(self._kill, now_ms)

    def _await_standby(self, now_ms: int) -> None:
        known = self._gateway.engine.sources
        sources = {name: known[name] for name in self._nodes if name in known}
        active = [name for name, source in sources.items() if not _stands_by(source)]
        if len(sources) < len(self._nodes) or len(active) != 1:
            self._settled = None
        elif not self._settled or self._settled[0] != active[0]:
            self._settled = active[0], now_ms, {n: each.messages for n, each in sources.items()}
        else:
            self._kill_when_due(sources, *self._settled, now_ms)

    def _kill_when_due(
        self,
        sources: Mapping[str, Source],
        active: str,
        since_ms: int,
        before: Mapping[str, int],
        now_ms: int,
    ) -> None:
        silences_ms = {name: _silence_ms(source) for name, source in sources.items()}
        # Wait for a whole check-in interval, which shows that the standby nodes are silent.
        if now_ms >= max(self._kill_from_ms, since_ms + max(silences_ms.values())):
            self._nodes[active].child.kill()
            messages = {name: source.messages - before[name] for name, source in sources.items()}
            self._kill = _Kill(now_ms, active, now_ms - since_ms, messages, silences_ms)

    def _is_after(self, kill: _Kill, result: Result) -> bool:
        return result.query == QUERY_NAME and result.used > 0 and result.start_ms > kill.time_ms

    def _conclude(self, kill: _Kill, now_ms: int) -> TakeoverReport | None:
        views = (view for view in self._gateway.engine.control() if view.query == QUERY_NAME)
        candidates = (each for view in views for group in view.groups for each in group.candidates)
        serving = {each.source for each in candidates if each.role == "serving"}
        successor = min((serving & self._nodes.keys()) - {kill.victim}, default=None)
        if successor is None:
            return None
        silence_ms, check_in_ms = kill.silences_ms[kill.victim], kill.silences_ms[successor]
        return TakeoverReport(
            killed=kill.victim,
            successor=successor,
            watched_ms=kill.watched_ms,
            active_messages=kill.messages[kill.victim],
            standby_messages=max(n for name, n in kill.messages.items() if name != kill.victim),
            silence_ms=silence_ms,
            check_in_ms=check_in_ms,
            takeover_ms=now_ms - kill.time_ms,
            bound_ms=3 * silence_ms + check_in_ms,
        )


def _stands_by(source: Source) -> bool:
    node = source.node
    return node is not None and node.duty == "standby" and node.duty_id == node.confirmed_id


def _silence_ms(source: Source) -> int:
    return source.node.silence_ticks * source.tick_ms if source.node else 0
