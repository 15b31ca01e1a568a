"""Makes a folder quick to search, once its files have been written.

To find a file, littlefs reads the folder's whole log of changes, and a board finds several at each
wake-up. The log is compacted only when it is full, so this fills it until look-ups get faster.
`bide flash` runs this source on the board, so it can import nothing else of the firmware.
"""

import os
import time

# A block of 4 KiB holds at most this many changes.
_MOST_CHANGES = 128
_LONGEST_MS = 3000


def compact(prefix: str) -> None:
    """`prefix` is a folder's name with a slash, or empty for the root."""
    name, other, slowest, start = prefix + "bide.0", prefix + "bide.1", 0, time.ticks_ms()
    open(name, "w").close()
    for _ in range(_MOST_CHANGES):
        cost = min(_look_up_us(name) for _ in range(3))
        if cost < slowest * 3 // 4 or time.ticks_diff(time.ticks_ms(), start) > _LONGEST_MS:
            break
        os.rename(name, other)
        name, other, slowest = other, name, max(slowest, cost)
    os.remove(name)


def _look_up_us(path: str) -> int:
    start = time.ticks_us()
    os.stat(path)
    return time.ticks_diff(time.ticks_us(), start)
