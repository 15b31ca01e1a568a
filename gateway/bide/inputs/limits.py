"""Limits on the memory that a device's messages or a file can make Bide use."""

from bide.core.times import SECOND_MS

MAX_PAYLOAD_BYTES = 64 * 1024
MAX_JSON_DEPTH = 16
MAX_NUMERAL_LENGTH = 100  # of a number or a time
MAX_NAME_LENGTH = 200
MAX_DETAIL_LENGTH = 60
MAX_FIELDS = 128  # of one live source
MAX_SAMPLES = 1024  # in one message

# A device's clock may run this far ahead of the gateway's before it is not believed.
MAX_CLOCK_LEAD_MS = 2 * SECOND_MS
# The start of 2001. A clock that was never set starts in 1970 or in 2000.
FIRST_CREDIBLE_MS = 978_307_200_000
# Without a true time, a match that comes later than this may be from a device that has restarted.
RESEND_MS = 10 * SECOND_MS

SAMPLE_ROWS = 1000  # read ahead, to work out a table's layout
PREVIEW_MESSAGES = 5000  # of a capture, read ahead to learn its devices' names and units
MAX_HEADING_ROWS = 100
MAX_CACHED_CELLS = 50_000
RUN_EVENTS = 50_000  # sorted in memory at once
BLOCK_EVENTS = 500  # held for each sorted run while runs are merged
