"""Checks that the connected board can run a bundle, before anything on it is changed."""

import re

from bide.core.text import printable
from bide.errors import UsageError
from bide_tools.flash.bundle import Bundle
from bide_tools.flash.device import Device
from bide_tools.flash.node import Node
from bide_tools.flash.sensors import built_in_modules

_TESTED_VERSION = (1, 29)
_CHIP = re.compile(r"esp32(?:[cshp]\d)?|esp8266|rp\d{4}")
_HAS_MODULE = """
def _has(name):
    try:
        return bool(__import__(name))
    except ImportError:
        return False
"""


def check_compatibility(device: Device, node: Node, bundle: Bundle) -> list[str]:
    """Raise for what cannot work, and give notes on what may not work well."""
    version, machine, mpy = device.evaluate(
        "(tuple(sys.implementation.version[:2]), getattr(sys.implementation, '_machine', ''),"
        " getattr(sys.implementation, '_mpy', 0))"
    )
    board = node.board
    install = f"get MicroPython {_dotted(_TESTED_VERSION)} from {board.micropython}"
    install += ", and pass it as --image" if board.chip.startswith("esp") else ""
    chip = _CHIP.search(machine.rpartition(" with ")[2].lower().replace("-", ""))
    if chip and chip[0] != board.chip:
        raise UsageError(
            f"--board is the {board.title}, but {device.port} is a {printable(machine)!r}"
        )
    # An .mpy starts with M, its version, and for native code its architecture and sub-version.
    headers = {content[1:3] for path, content in bundle.items() if path.endswith(".mpy")}
    if (needed := min(headers)[0]) != mpy & 0xFF:
        raise UsageError(
            f"the board's MicroPython {_dotted(version)} does not load .mpy version {needed}; "
            + install
        )
    device.run(_HAS_MODULE)
    for module in _needed_modules(node):
        if not device.evaluate(f"_has({module!r})"):
            advice = f"install a build that has it, such as that at {board.micropython}"
            raise UsageError(f"the board's MicroPython has no {module} module; {advice}")
    notes = []
    if version < _TESTED_VERSION:
        notes.append(f"Bide is not tested on MicroPython {_dotted(version)}; {install}.")
    if any(flags >> 2 and flags & 0x3F != mpy >> 8 & 0x3F for _, flags in headers):
        notes.append(
            f"This MicroPython cannot load {board.architecture} code; slower code will run."
        )
    return notes


def _needed_modules(node: Node) -> list[str]:
    needs = {
        "bide_node": node.frozen,
        "network": "wifi" in node.settings,
        "tls": "tls" in node.settings,
        "ntptime": bool(node.settings.get("tls", {}).get("ntp_host")),
        "camera": "camera" in node.settings and not node.settings["camera"].get("files"),
    }
    modules = [module for module, is_needed in needs.items() if is_needed]
    for sensor in node.settings.get("sensors", ()):
        modules += built_in_modules(sensor["module"])
    return modules


def _dotted(version: tuple[int, int]) -> str:
    return "{}.{}".format(*version)
