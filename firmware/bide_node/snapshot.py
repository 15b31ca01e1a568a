"""Saves an agent's open window, plan and command as bytes, so that they outlast a deep sleep.

A snapshot holds the encoded plans, then the numbers that are listed here, then the open frame's
buffers. It has no version, because only the firmware that wrote it ever reads it. The outbox saves
itself.
"""

from array import array

from bide_node.codec import put
from bide_node.plan import decode_plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from bide_node.agent import Agent
    from bide_node.codec import Reader
    from bide_node.summary import Summariser


def save(agent: "Agent", out: bytearray) -> None:
    for plan in (agent._plan, agent._next_plan):
        _put_bytes(out, plan.encoded if plan else b"")
    # These two alone do not fit in 32 bits, and the third says which others there are.
    put(out, agent.boot, agent._frame_first_tick, agent._frame_ticks)
    numbers = [getattr(owner, name) for owner, names in _attributes(agent) for name in names]
    _put_bytes(out, bytes(array("i", numbers)))
    _put_bytes(out, bytes(agent._batch._previous))
    for summariser in _open_summarisers(agent):
        _put_bytes(out, bytes(summariser._limbs))
    out.extend(memoryview(agent._batch._buffer)[: agent._batch._length])


def load(agent: "Agent", reader: "Reader") -> None:
    """Load a snapshot into a new agent that has the same channels and period."""
    number = reader.number
    for is_current in (True, False):
        if encoded := reader.take(number()):
            agent._encoded_plan = encoded
            agent._next_plan = decode_plan(encoded, len(agent.channels))
            if is_current:
                agent._open_window()
    agent.boot, agent._frame_first_tick, agent._frame_ticks = number(), number(), number()
    numbers = iter(array("i", reader.take(number())))
    for owner, names in _attributes(agent):
        for name in names:
            # The type is int or bool.
            setattr(owner, name, type(getattr(owner, name))(next(numbers)))
    agent._batch._previous = array("i", reader.take(number()))
    for summariser in _open_summarisers(agent):
        summariser._limbs = array("H", reader.take(number()))
    length = agent._batch._length
    agent._batch._buffer[:length] = reader.take(length)
    for stopper in agent._stoppers:
        stopper.rebuild()


def _put_bytes(out: bytearray, data: bytes) -> None:
    put(out, len(data))
    out.extend(data)


def _attributes(agent: "Agent") -> "Iterator[tuple[object, tuple[str, ...]]]":
    """Each object that changes from tick to tick, with the names of the attributes that do."""
    plan = agent._plan
    yield agent, ("known_to_gateway", "refused_configs", "holds_alarm", "_announce")
    yield agent, ("_flush_at", "_window_ticks", "_idle_ticks")
    yield agent._batch, ("_length", "_skipped")
    for summariser in _open_summarisers(agent):
        yield summariser, ("_gap", "_step")
        yield summariser._summary, ("count", "low", "high", "first", "last")
        yield summariser._summary, ("first_tick", "last_tick")
    for stopper in agent._stoppers:
        yield stopper, ("usable", "_ticks", "_aged", "_rule_beta")
        yield stopper.estimate, ("beta", "_ticks")
    for trigger in plan.triggers:
        yield trigger, trigger.STATE
        yield trigger.latch, ("on", "_misses")
    if plan.duty:
        yield plan.duty, plan.duty.STATE
        for _, pacer in plan.duty.pacers:
            yield pacer, ("last", "steps", "direction", "recent", "usual", "turns", "gap")


def _open_summarisers(agent: "Agent") -> "list[Summariser]":
    """Most snapshots follow the end of a frame, when the summaries are empty."""
    return agent._summarisers if agent._plan.summary_id and agent._frame_ticks else []
