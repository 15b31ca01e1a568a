"""Finds a board's serial port, and says why one cannot be opened."""

import errno
import os
import stat
import sys
import time

import serial

from bide.errors import BideError, UsageError
from bide_tools.doctor.serial_ports import group_advice, usb_ports

_PLUG_IN_SECONDS = 30
_RETURN_SECONDS = 20
# An S3 appears first as the chip's own USB device, and a moment later as MicroPython's.
_SETTLE_SECONDS = 2


def find_port(given: str | None) -> str:
    """Choose the port. In a terminal, wait for it: a board with native USB has none asleep."""
    deadline = time.monotonic() + (_PLUG_IN_SECONDS if sys.stdin and sys.stdin.isatty() else 0)
    if not _is_there(given) and time.monotonic() < deadline:
        print("Plug the board in, or press its RESET button.", file=sys.stderr)
        while not _is_there(given) and time.monotonic() < deadline:
            time.sleep(0.1)
    ports = usb_ports()
    listed = "; ".join(f"{each.device} ({each.description})" for each in ports)
    if given is None and len(ports) > 1:
        raise UsageError(f"choose a board with --port: {listed}")
    if given is None and not ports:
        raise UsageError(
            "no USB serial port: plug the board in with a cable that carries data, "
            "or give --port. With no board, --out DIR writes the files"
        )
    port = given or ports[0].device
    if not os.path.exists(port) or not stat.S_ISCHR(os.stat(port).st_mode):
        advice = f"choose from {listed}" if ports else "no USB board is plugged in either"
        raise UsageError(f"--port: there is no serial port {port}; {advice}")
    if not os.access(port, os.R_OK | os.W_OK):
        raise UsageError(f"this user has no permission to open {port}. {group_advice(port)}")
    return port


def other_ports(port: str) -> set[str]:
    return {each.device for each in usb_ports()} - {os.path.realpath(port)}


def returned_port(others: set[str]) -> str:
    """Wait for a board with native USB to come back after a reset, perhaps under a new name.

    `others` are the ports that were not the board's before the reset.
    """
    began = changed = time.monotonic()
    found: set[str] = set()
    while (now := time.monotonic()) < began + _RETURN_SECONDS:
        if (present := {each.device for each in usb_ports()} - others) != found:
            found, changed = present, now
        elif len(found) == 1 and now >= changed + _SETTLE_SECONDS:
            return found.pop()
        time.sleep(0.1)
    raise BideError(
        "the image is written, but the board's USB port has not come back. "
        "Press RESET, and run this again without --image"
    )


def why_unopenable(port: str) -> str:
    """Explain why a port cannot be opened, which mpremote's own error does not."""
    try:
        serial.Serial(port, exclusive=True).close()
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EAGAIN):
            cause = os.strerror(error.errno) if error.errno else "it is not a serial port"
            return f"cannot open {port}: {cause}; check --port"
    return f"{port} is in use; close the other program, such as a serial monitor or a gateway"


def _is_there(given: str | None) -> bool:
    return os.path.exists(given) if given else bool(usb_ports())
