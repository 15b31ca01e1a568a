"""What a board's main.py calls.

`bide flash` has checked the settings; see docs/reference/boards.md. This module imports the node
only once it is needed, which on most wake-ups from deep sleep it is not.
"""

import machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from bide_node.port.sensor import Sensor
    from bide_node.update.trial import Trial

    Drivers = dict[str, Callable[..., list[Sensor]]]


def main(
    settings: "dict[str, Any]", drivers: "Drivers | None" = None, trial: "Trial | None" = None
) -> None:
    """Run the node for ever. After an exception, the watchdog restarts the board.

    `drivers` has the `sensors` functions of those modules that cannot be imported by name.
    `trial` is given while this version is a new update.
    """
    if trial:
        settings["trial"], settings["watchdog_ms"], feed = trial, trial.watchdog_ms, trial.feed
    else:
        timeout_ms = settings.get("watchdog_ms")
        feed = machine.WDT(timeout=timeout_ms).feed if timeout_ms else lambda: None
    if "camera" in settings:
        from bide_node.port import camera_node
        from bide_node.port.wifi import Wifi

        camera_node.run(settings, Wifi(settings), feed)
    sensors, sleeper = _sensors(settings["sensors"], drivers or {}), None
    if settings.get("sleep", "none") != "none":
        from bide_node.port.sleeper import Sleeper

        sleeper = Sleeper(settings, sensors, feed)
        if settings["sleep"] == "deep":
            sleeper.wake_quickly()
    from bide_node.port.board_node import run

    run(settings, sensors, feed, sleeper)


def _sensors(tables: "list[dict[str, Any]]", drivers: "Drivers") -> "list[Sensor]":
    found = []
    for table in tables:
        module = table["module"]
        make = drivers.get(module) or __import__(module, None, None, ("sensors",)).sensors
        sensors = make(**table.get("options", {}))
        if "power" in table:
            from bide_node.port.power_pin import supply

            supply(sensors[0], *table["power"])
        for sensor in sensors:
            channel = sensor.channel
            channel.name = table.get("names", {}).get(channel.name, channel.name)
            found.append(sensor)
    return found
