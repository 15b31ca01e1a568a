"""From a node's file and its board's profile to the settings that the firmware takes."""

import ast
import sys
from pathlib import Path
from typing import Any, NamedTuple, cast

from bide.config.validation import load_toml
from bide.errors import UsageError
from bide_node.plan import DEFAULT_READINGS
from bide_tools.battery.model import (
    USUAL_LEASE_MS,
    USUAL_MAH,
    Hardware,
    describe_life,
    sleep_settings,
    steady,
)
from bide_tools.flash.broker_access import BrokerAccess, arrange_access
from bide_tools.flash.node_file import NodeFile, Serial, duration_ms
from bide_tools.flash.profiles import Profile, Sleep, UartPins
from bide_tools.flash.sensors import instruments, own_files, sensor_settings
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
    file: NodeFile | None = None
    # What only `bide flash` puts on the board, if the node is to take updates.
    key_file: bytes = b""


def load_node(path: Path, board: Profile) -> Node:
    return node_of(load_toml(path, NodeFile), path, board)


def node_of(file: NodeFile, path: Path, board: Profile) -> Node:
    """`path` is where the file lies, or lay."""
    wiring = wiring_for(file, board)
    try:
        settings = {"name": file.name} | sampling_settings(file, wiring)
        if file.wifi:
            settings["wifi"] = file.wifi.settings
        _check_literal(settings)
        drivers = own_files(file.sensors, path.parent)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    for warning in wiring.warnings:
        print(f"Warning: {path}: {warning}", file=sys.stderr)
    access = None
    if file.broker:
        try:
            access = arrange_access(file.name, file.broker, path.parent, file.camera is not None)
        except UsageError as error:
            raise UsageError(f"{path}: broker: {str(error).removeprefix('broker.')}") from None
        settings |= access.settings
    return Node(file.name, board, settings, drivers, access, file.frozen, file)


def wiring_for(file: NodeFile, board: Profile) -> Wiring:
    return Wiring(board, sleeps=file.sleep != "none")


def sampling_settings(file: NodeFile, wiring: Wiring) -> dict[str, Any]:
    board = wiring.board
    watchdog = {"watchdog_ms": board.limits.watchdog_ms if file.watchdog else 0}
    if file.camera is not None:
        if not board.limits.camera:
            raise UsageError(f"camera: the {board.title} has none; try --board esp32-cam")
        return {"camera": file.camera_settings, **watchdog}
    if file.sleep == "deep" != board.limits.deepest_sleep:
        raise UsageError(f"sleep: the {board.title} keeps nothing through 'deep'; use 'light'")
    settings = {
        "every_ms": file.every_ms,
        **sleep_settings(board, cast(str, file.sleep), file.every_ms, file.frozen),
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


def tell_of_life(node: Node) -> None:
    """Say how long a sleeping node lasts on the plan that it has until a query reads it."""
    if not node.file or node.file.sleep == "none":
        return
    sleep: Sleep = "light" if "deep_from_ms" in node.settings else node.settings["sleep"]
    seconds = DEFAULT_READINGS * node.file.every_ms / 1000
    activity = steady(sleep, seconds, DEFAULT_READINGS, messages=1, is_plain=False)
    print(
        f"At {DEFAULT_READINGS} readings a message it lasts "
        f"{describe_life(hardware_of(node.file, node.board), activity)}.\n"
        "For its life under your queries, run `bide battery`."
    )


def hardware_of(file: NodeFile, board: Profile, capacity_mah: int = USUAL_MAH) -> Hardware:
    """What the battery model needs of a file that `sampling_settings` has accepted."""
    found = instruments(file.sensors, Wiring(board, sleeps=False), file.every_ms)
    return Hardware(
        board,
        capacity_mah,
        file.frozen,
        "serial" if not file.broker else "tls" if file.broker.config.uses_tls else "wifi",
        file.wifi.settings.get("lease_ms", USUAL_LEASE_MS) if file.wifi else USUAL_LEASE_MS,
        max(each.warm_up_ms for each in found) + max(each.conversion_ms for each in found),
        sum(each.warm_up_ms + each.conversion_ms for each in found),
    )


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
