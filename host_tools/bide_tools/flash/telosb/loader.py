"""Loads an image through the MSP430's ROM bootloader, with python-msp430-tools."""

import logging
import termios
from pathlib import Path

import serial

from bide.errors import BideError, UsageError
from bide_tools.flash.extra import require
from bide_tools.flash.ports import why_unopenable

# An erased chip's interrupt vectors, which are its password.
_BLANK_PASSWORD = b"\xff" * 32
_ERASE_SECONDS = 6
_CONTROL_SECONDS = 0.01
_FAST_BAUD = 38_400
_MSP430F161X = 0xF16C


def load(image: Path, port: str) -> None:
    """Erase, write, read back and reset. The bootloader is in ROM, so this can always be redone.

    python-msp430-tools 0.10.0 has a command for this board, but it fails, so the library is used.
    """
    require("msp430")
    from msp430 import memory  # type: ignore[import-untyped]
    from msp430.bsl.bsl import BSLException, BSLTimeout  # type: ignore[import-untyped]
    from msp430.bsl.target.telosb import TelosBTarget  # type: ignore[import-untyped]

    target = TelosBTarget()
    target.control_delay = _CONTROL_SECONDS
    target.logger.setLevel(logging.CRITICAL)
    segments = memory.load(str(image))
    try:
        # The library takes no lock, and would share the port with a running gateway.
        serial.Serial(port, exclusive=True).close()
        target.open(port)
    except (OSError, termios.error):
        raise UsageError(why_unopenable(port)) from None
    try:
        target.start_bsl()
        target.extra_timeout = _ERASE_SECONDS
        target.mass_erase()
        target.extra_timeout = None
        target.password(_BLANK_PASSWORD)
        target.check_extended()
        if target.device_id != _MSP430F161X:
            raise UsageError(
                f"the chip on {port} has the id {target.device_id:#x}: it is no TelosB"
            )
        target.set_baudrate(_FAST_BAUD)
        target.program_file(segments, quiet=True)
        for segment in segments:
            if target.memory_read(segment.startaddress, len(segment.data)) != segment.data:
                raise BideError("the mote's flash does not hold what was written; run this again")
        target.reset()
    except BSLTimeout:
        raise BideError(
            f"no bootloader answers on {port}; check that it is a TelosB, and run this again"
        ) from None
    except (BSLException, OSError, termios.error) as error:
        raise BideError(f"loading through {port} failed: {error}; run this again") from None
    finally:
        target.close()
