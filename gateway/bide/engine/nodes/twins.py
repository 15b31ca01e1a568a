"""Tells two boards with one name from one board that has rebooted.

A board draws a new boot id when it starts, and never goes back to an old one. So with two boards,
the ids take turns: A, B, A, B. A stale copy of a message can look like the first three of those,
but it cannot go on to deliver new frames. A board that has done so keeps the name for as long as
it is on time, and any other is turned away.
"""

from bide.core.limits import NODE_GRACE_MS
from bide.records import NodeState, Source


def is_twin(source: Source, node: NodeState, boot: int, now_ms: int) -> bool:
    """Whether a message with this boot id is from a second board."""
    if boot == node.boot or now_ms > node.due_ms + NODE_GRACE_MS:
        return False
    has_proved_itself = node.came_back is not None and node.acknowledged > node.came_back[0]
    return source.has_twin(now_ms) or (has_proved_itself and boot in dict(node.past_boots))
