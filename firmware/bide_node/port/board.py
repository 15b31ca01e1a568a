"""What a board's main.py calls.

`bide flash` has checked the settings; see docs/reference/boards.md.
"""

import machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.sensor import Sensor


def main(settings: "dict[str, Any]") -> None:
    """Run the node for ever. After an exception, the watchdog restarts the board."""
    route = _route(settings)
    if "camera" in settings:
        from bide_node.port import camera_node

        camera_node.run(settings, route)
    timeout_ms = settings.get("watchdog_ms")
    feed = machine.WDT(timeout=timeout_ms).feed if timeout_ms else lambda: None
    if settings.get("sleep", "none") == "none":
        from bide_node.port.board_node import BoardNode
    else:
        from bide_node.port.sleeping_node import SleepingNode as BoardNode
    node = BoardNode(settings, _sensors(settings["sensors"]), route, feed)
    node.start()
    while True:
        node.tick()


def _route(settings: "dict[str, Any]") -> "Any":
    if uart := settings.get("serial"):
        from bide_node.port.serial import Line

        tx, rx = machine.Pin(uart["tx"]), machine.Pin(uart["rx"])
        return Line(machine.UART(uart["id"], uart["baudrate"], tx=tx, rx=rx))
    from bide_node.port.wifi import Wifi

    return Wifi(settings)


def _sensors(tables: "list[dict[str, Any]]") -> "list[Sensor]":
    found = []
    for table in tables:
        driver: Any = __import__(table["module"], None, None, ("sensors",))
        for sensor in driver.sensors(**table.get("options", {})):
            channel = sensor.channel
            channel.name = table.get("names", {}).get(channel.name, channel.name)
            found.append(sensor)
    return found
