"""Every bound on forwarding."""

from bide.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

# One batch is on its way at a time, so its size bounds the memory on both sides.
BATCH_SAMPLES = 15_000
# A batch that goes unanswered is halved, down to this, so that a slow link gets one through.
LEAST_BATCH_SAMPLES = 100
BATCH_SOURCES = 2000
BATCH_BYTES = 3 << 20
# The receiver's limit is higher, because descriptions and the last sample come on top.
MAX_MESSAGE_BYTES = 16 << 20
MAX_NAME_LENGTH = 600
# The most gateways that may stand above a site.
MAX_LEVELS = 8

# Fewer readings than this take less room than their summary.
LEAST_SUMMARISED = 6
LONGEST_SUMMARY_MS = HOUR_MS

PROMPT_MS = SECOND_MS
RETRY_MS = 3 * SECOND_MS
LONGEST_SILENCE_MS = DAY_MS
# Windows do not wait for a site whose clock is further behind than this.
CLOCK_TOLERANCE_MS = 30 * SECOND_MS
# A site that is further ahead keeps its data until one of the two clocks is set.
MAX_CLOCK_LEAD_MS = 10 * MINUTE_MS
MAX_SAMPLE_LEAD_MS = DAY_MS
