"""Every bound and threshold of alarms."""

from bide.core.times import DAY_MS, HOUR_MS, MINUTE_MS

KEPT_CLOSED_ALARMS = 50_000
# A message names this many sources, and counts the rest.
NAMED_IN_A_MESSAGE = 10

# A rule over windows that has been unknown for this long is news when it is true again.
LONG_UNKNOWN_MS = HOUR_MS
# Only rules, lost sources and the broker are urgent enough to be repeated more often than this.
SLOW_REMINDER_MS = DAY_MS

# A health alarm waits no longer than this for more sources with the same trouble.
LONGEST_GATHER_MS = 10 * MINUTE_MS
# So many sources that are lost together are taken to have one cause.
OUTAGE_SOURCES = 3
# When an outage ends, a source gets as long to return as it took to be lost, within these bounds.
SHORTEST_RETURN_MS = 5 * MINUTE_MS
LONGEST_RETURN_MS = HOUR_MS

# A device that has not been heard this often, and for two periods or this long, may be a passer-by.
ESTABLISHED_MESSAGES = 3
ESTABLISHED_MS = 10 * MINUTE_MS

# A device may send one field less often than its others, so an overdue one gets this much longer.
MISSING_FIELD_MS = HOUR_MS

ABSENT_BROKER_MS = MINUTE_MS
FAILING_OUTPUT_MS = 10 * MINUTE_MS
# After a start, an output has this long to fail again before it counts as working.
FIRST_ATTEMPT_MS = 2 * MINUTE_MS

# A disk is nearly full with less room than both of these.
LEAST_FREE_SHARE = 0.1
LEAST_FREE_BYTES = 2 * 10**9
# Its alarm clears once it has this many times that room.
FREE_TO_CLEAR = 1.5
