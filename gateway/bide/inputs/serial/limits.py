"""Limits on the memory that a serial line can make Bide use."""

from bide.core.times import SECOND_MS
from bide_node.limits import MAX_FRAME_BYTES, MAX_TEXT_BYTES

MAX_PACKET_BYTES = MAX_FRAME_BYTES + MAX_TEXT_BYTES + 6
MAX_LINE_BYTES = 1024
MAX_PAYLOAD_BYTES = 255  # of a TinyOS message, whose length takes one byte
MAX_NODES = 1024  # whose port is remembered; the longest silent is forgotten first

# A message that comes again this soon, with the same number and values, is a copy.
REPEAT_MS = 30 * SECOND_MS
# Sequence numbers may have only 8 bits, so a fast mote reuses a number sooner than that.
REPEAT_PERIODS = 100
