"""Every bound on forwarding."""

from bide.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

# Of the site's store. One parcel is on its way at a time, so this bounds both sides' memory.
PARCEL_SAMPLES = 15_000
# A parcel that goes unanswered is halved, down to this, so that a slow link gets one through.
LEAST_PARCEL_SAMPLES = 100
PARCEL_SOURCES = 2000
PARCEL_BYTES = 3 << 20
# What the other side takes: the last sample, and the sources' descriptions, come on top.
MAX_PARCEL_BYTES = 16 << 20
MAX_NAME_LENGTH = 600
# Gateways above a site.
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
