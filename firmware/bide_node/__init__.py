"""The node agent. One source for MicroPython boards, unix MicroPython and CPython."""

import gc
import sys


def collect_early(parts: int) -> None:
    """Collect garbage each time that one of so many parts of the free heap has been used.

    Waiting for a full heap scatters long-lived objects, until no free block can hold a frame.
    """
    gc.threshold(gc.mem_free() // parts)


if sys.implementation.name == "micropython" and gc.threshold() < 0:
    collect_early(32)
