"""What the gateway tells a node: how far it has stored, and how to cut the next windows."""

from bide_node.codec import Reader, malformed, unseal
from bide_node.distribution import ONE
from bide_node.limits import MAX_TRIGGERS, MAX_VALUE, MAX_WINDOW_TICKS
from bide_node.stopping import POISSON, Policy
from bide_node.wire import CONFIG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bide_node.duty import Command
    from bide_node.trigger import Trigger

DEFAULT_READINGS = 10
DEADLINE_TICKS_PER_READING = 20


class Plan:
    """How a node cuts its windows, and what it sends for them.

    A window ends once the policy is met on all `watched` channels, or at the deadline.
    """

    def __init__(self, watched: "list[int]", policy: "Policy | None" = None) -> None:
        self.watched = watched
        self.policy = policy or Policy(DEFAULT_READINGS)
        self.deadline_ticks = min(
            DEADLINE_TICKS_PER_READING * self.policy.readings, MAX_WINDOW_TICKS
        )
        # If this is not 0, the node sends summaries that carry this id, in place of batches.
        self.summary_id = 0
        # If this is not 0, a batch also ends at each multiple of this many ticks.
        self.flush_ticks = 0
        self.triggers: list[Trigger] = []
        # If this is not 0, the plan has the extension, and no frame is longer than this.
        self.check_in_ticks = 0
        self.duty: Command | None = None
        # The plan as the gateway sent it. It is empty for the default plan that a node starts with.
        self.encoded = b""


def decode_config(message: bytes) -> "tuple[int, int, bytes]":
    """The boot id, the highest acknowledged sequence number and the encoded plan."""
    kind, boot, reader = unseal(message)
    if kind != CONFIG:
        raise malformed(f"kind {kind} is not a configuration")
    return boot, reader.number(), reader.take()


def decode_plan(encoded: bytes, channels: int) -> Plan:
    reader = Reader(encoded)
    number = reader.number
    policy = Policy(
        number(1, MAX_WINDOW_TICKS),
        number(0, ONE),
        number(0, ONE),
        number(0, POISSON),
        number(0, ONE),
    )
    plan = Plan([number(0, channels - 1) for _ in range(number(0, channels))], policy)
    plan.deadline_ticks = number(1, MAX_WINDOW_TICKS)
    plan.summary_id = number(0, 0xFFFF)
    plan.flush_ticks = number(0, MAX_WINDOW_TICKS)
    for _ in range(number(0, MAX_TRIGGERS)):
        from bide_node.trigger import Trigger

        channel, sign = number(0, channels - 1), 1 - 2 * number(0, 1)
        level, release = reader.signed(), reader.signed()
        if max(abs(level), abs(release)) > MAX_VALUE + 1:
            raise malformed("a trigger's level is out of bounds")
        plan.triggers.append(Trigger(channel, sign, level, release, number(0, MAX_WINDOW_TICKS)))
    # The next number is a command's id, or a 0 that begins the extension.
    duty_id = number(0, 0xFFFF) if reader.more() else None
    if duty_id == 0:
        _read_extension(reader, plan)
        duty_id = number(1, 0xFFFF) if reader.more() else None
    if duty_id:
        from bide_node import duty

        plan.duty = duty.read_command(reader, duty_id, channels, plan.flush_ticks)
    reader.finish()
    plan.encoded = encoded
    return plan


def _read_extension(reader: Reader, plan: Plan) -> None:
    plan.check_in_ticks = reader.number(1, MAX_WINDOW_TICKS)
    for at, trigger in enumerate(plan.triggers):
        if hold_ticks := reader.number(0, MAX_WINDOW_TICKS):
            from bide_node.sustain import SustainedTrigger

            trigger = plan.triggers[at] = SustainedTrigger(trigger, hold_ticks)
        trigger.start_unsure()
