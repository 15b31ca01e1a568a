"""The node agent. One source for MicroPython boards, unix MicroPython and CPython."""

import sys

if sys.implementation.name == "micropython":
    import gc

    # Collect early. Waiting for a full heap scatters long-lived objects across it, until no free
    # block is large enough for a frame.
    if gc.threshold() < 0:
        gc.threshold(gc.mem_free() // 32)
