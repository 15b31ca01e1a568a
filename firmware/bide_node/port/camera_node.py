"""A camera node on a board: it keeps Wi-Fi up, and feeds a watchdog."""

import machine

from bide_node.camera.node import CameraNode
from bide_node.limits import RETRY_FIRST_MS
from bide_node.port.clock import Clock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.wifi import Wifi


def run(settings: "dict[str, Any]", wifi: "Wifi") -> None:
    timeout_ms = settings.get("watchdog_ms")
    feed = machine.WDT(timeout=timeout_ms).feed if timeout_ms else lambda: None
    clock, node = Clock(), None
    while True:
        feed()
        try:
            broker = wifi.join(clock.now_ms())
        except OSError as error:
            print("bide:", settings["name"], "has no link:", error)
            clock.sleep(5 * RETRY_FIRST_MS)
            continue
        if broker:
            node = node or CameraNode(settings["name"], broker, settings["camera"])
            node.broker = broker
            node.turn()
        else:
            clock.sleep(RETRY_FIRST_MS // 10)
