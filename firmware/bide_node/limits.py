"""The node's limits.

On a board, an integer of 2**30 or more is allocated on the heap. The first three limits keep a
step's arithmetic below that.
"""

import sys

# `bide flash` removes every `if ON_HOST:` block from the firmware that it compiles for a board.
ON_HOST = sys.implementation.name != "micropython"

if ON_HOST:

    def const(value: int) -> int:
        return value
else:
    # Its compiler folds a private `const` away, so that the name takes no heap.
    from micropython import const as const  # type: ignore[assignment]

MAX_VALUE = (1 << 22) - 1
MAX_WINDOW_TICKS = (1 << 14) - 1
MAX_TARGET = (1 << 27) - 1

MAX_COUNTER = (1 << 48) - 1
MAX_CHANNELS = 250
MAX_TRIGGERS = 16
MAX_TRAITS = 24
MAX_TEXT_BYTES = 64
MAX_EVERY_MS = 86_400_000
MAX_FRAME_BYTES = 32_768
MAX_CONFIG_BYTES = 1024

# Half of an ESP32's RTC memory.
BATCH_BYTES = 1024
# The outbox gets this many bytes for every four channels.
OUTBOX_BYTES = 2048
OUTBOX_FRAMES = 24
FRAMES_IN_FLIGHT = 8
# The most files that the flash outbox writes. Each is as large as a full outbox in memory.
SPILL_PAGES = 64

# What an ESP32 keeps through a deep sleep.
RTC_BYTES = 2048

# The trait by which a node says that it sleeps, and takes the command ServeLate.
HOLDS_FRAMES = "holds_frames"
# The trait by which a node names its protocol version. One that lacks it speaks version 1.
PROTOCOL_TRAIT = "bide_protocol"
PROTOCOL_VERSION = 2
# The trait that gives a node's version. Only a node that has a key, and takes updates, has it.
VERSION_TRAIT = "bide_version"

CONNECT_MS = 10_000
KEEPALIVE_MS = 60_000
RETRY_FIRST_MS = 1000
RETRY_LAST_MS = 60_000
