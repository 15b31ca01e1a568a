"""A camera node: thumbnails go out unasked, and finer tiles on request.

See docs/reference/cameras.md.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.mqtt import Broker


def run(name: str, broker: "Broker", settings: "dict[str, Any]") -> None:
    """Run the camera node for ever. A wrong name or setting raises ValueError at once."""
    # The gateway imports this package too, and needs none of what touches a board.
    from bide_node.camera.node import CameraNode

    node = CameraNode(name, broker, settings)
    while True:
        node.turn()
