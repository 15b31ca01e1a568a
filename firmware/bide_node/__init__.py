"""The node agent. One source for MicroPython boards, unix MicroPython and CPython."""

import gc
import sys


def collect_early() -> None:
    """Collect garbage long before the heap is full.

    Waiting scatters long-lived objects across the heap, until no free block can hold a frame.
    """
    gc.threshold(gc.mem_free() // 32)


if sys.implementation.name == "micropython" and gc.threshold() < 0:
    collect_early()
