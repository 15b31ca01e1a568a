"""Updates from the gateway. A node loads the modules in here only once an update is offered."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from bide_node.update.trial import Trial
    from bide_node.update.updater import Updater

    class Updatable(Protocol):
        """What an updater needs of its node."""

        trial: Trial | None

        def has_delivered(self) -> bool:
            """Whether this version has sent readings to the gateway."""

        def wind_up(self) -> bool:
            """Start to deliver all that the node holds, and say whether that is done."""


# The kind of every message of an update, in either direction, and the byte with which it starts.
UPDATE = 13
UPDATE_START = b"\x1d"
# The stage of a report that only gives a version. A camera has no announcement to put that in.
RUNNING = 4


def load_updater(node: "Updatable", boot: int) -> "Updater | None":
    """The offer comes again after a restart, so a lack of memory must not crash the node."""
    try:
        from bide_node.update.updater import Updater
    except MemoryError:
        print("bide: there is not enough memory for an update")
        return None
    return Updater(node, boot)
