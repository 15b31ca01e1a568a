"""A camera node's limits."""

# Full HD has 32,400. The codes for a thumbnail's changes hold 16 bits.
MAX_TILES = 32_767
MAX_JPEG_BYTES = 1 << 20
MAX_SEGMENTS = 64
MAX_RING_FRAMES = 64

# What does not fit in a message goes on in the next.
PIECE_BYTES = 8192
# More than any block or tile can take, so the loops check their bounds only once for each.
SLACK_BYTES = 384
WAITING_REQUESTS = 32

# The longest that `CameraNode.turn` waits, so that a watchdog can be fed between turns.
TURN_MS = 1000
