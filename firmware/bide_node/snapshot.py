"""Saves an agent's open window, plan and command as bytes, so that they outlast a deep sleep.

A snapshot holds the encoded plans, then the numbers that are listed here, then the open batch. It
has no version, because only the firmware that wrote it ever reads it. The outbox saves itself.
"""

from bide_node.codec import put, zigzag
from bide_node.plan import decode_plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Iterator

    from bide_node.agent import Agent
    from bide_node.codec import Reader


def save(agent: "Agent", out: bytearray) -> None:
    for plan in (agent._plan, agent._next_plan):
        encoded = plan.encoded if plan else b""
        put(out, len(encoded))
        out.extend(encoded)
    for owner, names in _attributes(agent):
        for name in names:
            put(out, zigzag(getattr(owner, name)))
    for numbers in _arrays(agent):
        for number in numbers:
            put(out, zigzag(number))
    out.extend(memoryview(agent._batch._buffer)[: agent._batch._length])


def load(agent: "Agent", reader: "Reader") -> None:
    """Load a snapshot into a new agent that has the same channels and period."""
    for is_current in (True, False):
        if encoded := reader.take(reader.number()):
            agent._encoded_plan = encoded
            agent._next_plan = decode_plan(encoded, len(agent.channels))
            if is_current:
                agent._open_window()
    for owner, names in _attributes(agent):
        for name in names:
            # The type is int or bool.
            setattr(owner, name, type(getattr(owner, name))(reader.signed()))
    for numbers in _arrays(agent):
        for index in range(len(numbers)):
            numbers[index] = reader.signed()
    length = agent._batch._length
    agent._batch._buffer[:length] = reader.take(length)
    for stopper in agent._stoppers:
        stopper._rule = stopper.policy.rule(stopper.streams, stopper._rule_beta)


def _attributes(agent: "Agent") -> "Iterator[tuple[object, tuple[str, ...]]]":
    """Each object that changes from tick to tick, with the names of the attributes that do."""
    plan = agent._plan
    yield agent, ("boot", "known_to_gateway", "refused_configs", "_announce", "_flush_at")
    yield agent, ("_frame_first_tick", "_frame_ticks", "_window_ticks", "_idle_ticks")
    yield agent._batch, ("_length", "_skipped")
    for summariser in agent._summarisers if plan.summary_id else ():
        yield summariser, ("_gap", "_step")
        yield summariser._summary, ("count", "low", "high", "first", "last")
        yield summariser._summary, ("first_tick", "last_tick")
    for stopper in agent._stoppers:
        yield stopper, ("usable", "_ticks", "_aged", "_rule_beta")
        yield stopper.estimate, ("beta", "_ticks")
    for trigger in plan.triggers:
        yield trigger.latch, ("on", "_misses")
    if plan.duty:
        yield plan.duty, plan.duty.STATE
        for _, pacer in plan.duty.pacers:
            yield pacer, ("last", "steps", "direction", "recent", "usual", "turns", "gap")


def _arrays(agent: "Agent") -> "Iterator[array[int] | list[int]]":
    yield agent._batch._previous
    for summariser in agent._summarisers if agent._plan.summary_id else ():
        yield summariser._limbs
        yield summariser._summary.rejected
