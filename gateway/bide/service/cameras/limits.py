"""Limits on the memory and time that the gateway spends on cameras."""

MAX_CAMERAS = 256
# For each camera. Past this the oldest is dropped, and a whole thumbnail is requested.
WAITING_MESSAGES = 512
WAITING_ANSWERS = 512

# Less than `bide camera snapshot` waits for its answer.
SNAPSHOT_MS = 12_000
# A stage that takes this much longer than `max_delay` is taken to hang.
HUNG_MS = 20_000
# A field's pictures are stored no more often than this, though each alarm gets the newest.
STORE_EVERY_MS = 10_000
RECENT_PICTURES = 32
# An alarm may carry a picture from up to this long before its window.
PICTURE_AGE_MS = 60_000
PRUNE_EVERY_MS = 60_000
CLOSE_SECONDS = 3
# MJPEG streams that may be open at once, over all cameras.
MAX_STREAMS = 16
# A stream ends when its camera has sent nothing for this long, so that its reader notices.
STREAM_SILENCE_MS = 60_000
