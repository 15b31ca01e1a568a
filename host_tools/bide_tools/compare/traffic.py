"""What a node would send, counted from the frames of the real agent."""

from collections.abc import Iterable
from datetime import UTC
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.engine.nodes.plans import plan_for_node
from bide.engine.nodes.triggers import NodeTraits
from bide.query.parser import parse
from bide_node.agent import Agent
from bide_node.channel import MISSING, Channel
from bide_node.gateway_side import encode_config, encode_plan
from bide_node.limits import MAX_EVERY_MS, MAX_VALUE, MAX_WINDOW_TICKS
from bide_node.plan import Plan
from bide_node.stopping import Policy
from bide_tools.compare.hiding import Trial

_BOOT = 0xB1DE_B007
_MOST_DECIMALS = 4


class Traffic(NamedTuple):
    """The messages and bytes that a node sends."""

    messages: int
    bytes: int


def plan_of(query: str) -> Plan:
    """Give the plan that a node would get if this query, over the field x, were the only one."""
    queries = [parse(query, "trial")]
    return plan_for_node(
        NodeTraits("node", [("x", 0)], 1), queries, filtered=False, zone=UTC, now_ms=0
    )


def plan_for_each_reading() -> Plan:
    plan = Plan([0], Policy(1))
    plan.deadline_ticks = MAX_WINDOW_TICKS
    return plan


def plan_for_batches(ticks: int) -> Plan:
    plan = Plan([])
    plan.deadline_ticks = min(ticks, MAX_WINDOW_TICKS)
    return plan


def traffic(trials: Iterable[Trial], plan: Plan) -> Traffic:
    sizes = [len(frame) for trial in trials for frame in frames(trial, plan)]
    return Traffic(len(sizes), sum(sizes))


def frames(trial: Trial, plan: Plan) -> list[bytes]:
    """Run the agent against a gateway that knows it already and acknowledges at once."""
    every_ms = min(trial.series.every_ms, MAX_EVERY_MS)
    start_ms = max(0, int(trial.series.times_ms[0])) // every_ms * every_ms
    agent, encoded_plan = Agent([Channel("x")], every_ms, _BOOT, start_ms), encode_plan(plan)
    agent.configure(encode_config(_BOOT, 0, encoded_plan))
    sent: list[bytes] = []
    readings = np.where(trial.shown, _scaled(trial.series.values), MISSING)
    for tick, reading in enumerate(readings.tolist()):
        if agent.step((reading,)) and (frame := agent.next_message(start_ms + tick * every_ms)):
            sent.append(frame)
            agent.configure(encode_config(_BOOT, len(sent), encoded_plan))
    return sent


def _scaled(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Turn readings into whole numbers, keeping as many decimals as a channel has room for."""
    exact = (at for at in range(_MOST_DECIMALS) if np.array_equal(values.round(at), values))
    scale = 10.0 ** next(exact, _MOST_DECIMALS)
    while np.abs(values).max() * scale > MAX_VALUE:
        scale /= 10
    return np.rint(values * scale).astype(np.int64)
