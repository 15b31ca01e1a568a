"""From a node's file and its board's profile to the settings that the firmware takes."""

import ast
from pathlib import Path
from typing import Any, NamedTuple

from bide.config.validation import load_toml
from bide.errors import UsageError
from bide_tools.flash.broker_access import BrokerAccess, arrange_access
from bide_tools.flash.node_file import NodeFile, Serial, duration_ms
from bide_tools.flash.profiles import Profile, UartPins
from bide_tools.flash.sensors import own_files, sensor_settings
from bide_tools.flash.wiring import Wiring

_SPILL_FOLDER = "outbox"


class Node(NamedTuple):
    """A node whose file has been checked, ready to be compiled."""

    name: str
    board: Profile
    # For `bide_node.port.board.main`.
    settings: dict[str, Any]
    own_drivers: list[Path]
    # None on a serial line.
    access: BrokerAccess | None
    # Whether the board's MicroPython image has the firmware in it.
    frozen: bool = False


def load_node(path: Path, board: Profile) -> Node:
    file = load_toml(path, NodeFile)
    try:
        settings = {"name": file.name} | _sampling_settings(file, board)
        if file.wifi:
            settings["wifi"] = file.wifi.settings
        _check_literal(settings)
        drivers = own_files(file.sensors, path.parent)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    access = None
    if file.broker:
        try:
            access = arrange_access(file.name, file.broker, path.parent, file.camera is not None)
        except UsageError as error:
            raise UsageError(f"{path}: broker: {str(error).removeprefix('broker.')}") from None
        settings |= access.settings
    return Node(file.name, board, settings, drivers, access, file.frozen)


def _sampling_settings(file: NodeFile, board: Profile) -> dict[str, Any]:
    watchdog = {"watchdog_ms": board.limits.watchdog_ms if file.watchdog else 0}
    if file.camera is not None:
        if not board.limits.camera:
            raise UsageError(f"camera: the {board.title} has none; try --board esp32-cam")
        return {"camera": file.camera_settings, **watchdog}
    if file.sleep == "deep" != board.limits.deepest_sleep:
        raise UsageError(f"sleep: the {board.title} keeps nothing through 'deep'; use 'light'")
    wiring = Wiring(board, sleeps=file.sleep != "none")
    settings = {
        "every_ms": file.every_ms,
        "sleep": _sleep(file, board),
        "spill": _SPILL_FOLDER if file.spill else "",
        **watchdog,
    }
    if file.radio_budget is not None:
        settings["radio_ms"] = duration_ms("radio_budget", file.radio_budget)
    if file.traits:
        settings["traits"] = file.traits
    if file.serial:
        settings["serial"] = _uart(file.serial, wiring)
    return settings | {"sensors": sensor_settings(file.sensors, wiring, file.every_ms)}


def _sleep(file: NodeFile, board: Profile) -> object:
    """A boot costs a fixed charge, so deep sleep pays only from some period on."""
    if file.sleep != "auto":
        return file.sleep
    limits = board.limits
    from_s = limits.frozen_deep_sleep_from_s if file.frozen else limits.deep_sleep_from_s
    return limits.deepest_sleep if file.every_ms >= 1000 * from_s else "light"


def _uart(serial: Serial, wiring: Wiring) -> dict[str, int]:
    try:
        if serial.uart not in (free := wiring.board.limits.uarts):
            raise UsageError(f"uart: choose from {', '.join(map(str, free))}")
        if fixed := wiring.board.pins.uart:
            _check_uart_pins(serial, fixed)
        wiring.uart(serial.tx, serial.rx)
    except UsageError as error:
        raise UsageError(f"serial: {error}") from None
    return {"id": serial.uart, "baudrate": serial.baud, "tx": serial.tx, "rx": serial.rx}


def _check_uart_pins(serial: Serial, fixed: tuple[UartPins, ...]) -> None:
    if not any(
        serial.uart == each.id and serial.tx in each.tx and serial.rx in each.rx for each in fixed
    ):
        choices = "; ".join(
            f"uart = {each.id} has tx in {list(each.tx)} and rx in {list(each.rx)}"
            for each in fixed
        )
        raise UsageError(f"UART {serial.uart} cannot use these pins: {choices}")


def _check_literal(settings: dict[str, Any]) -> None:
    for key, value in settings.items():
        try:
            ast.literal_eval(repr(value))
        except ValueError:
            raise UsageError(f"{key}: a node takes no dates, times, inf or nan") from None
