"""Every bound on the gateway, apart from those on reading files and payloads."""

MAX_QUERY_CHARACTERS = 4000
MAX_QUERY_TERMS = 200
MAX_WINDOWS_PER_READING = 100_000
MAX_QUERIES = 2000
MAX_SOURCES = 50_000
# The memory of all open windows together, as estimated from the sources' periods.
# It must admit about 600,000 panes, which running configurations rely on.
MAX_WINDOW_BYTES = 912 << 20
# The most values that a quantile holds for one source in one pane.
MAX_KEPT_VALUES = 2_000_000
MAX_MAGNITUDE = 1e100
# To resume from the store, rules and LAST windows read this many samples for each reading that
# they count. Retention spares as many.
SAMPLES_TO_RESUME = 20

# A device is overdue after this many periods, or after an hour if its period is not known yet.
OVERDUE_PERIODS = 3
UNKNOWN_PERIOD_SILENCE_MS = 3_600_000
# The bounds on how long a source is lost before it goes dormant, unless that is configured.
SOONEST_DORMANT_MS = 3_600_000
LATEST_DORMANT_MS = 7 * 86_400_000

# A field keeps being rejected once its rejections outnumber its usable readings by this many.
MOST_STRIKES = 5

REMEMBERED_IDENTITIES = 65_536
REMEMBERED_BOOTS = 4
# A source's page shows this many of its latest rejections.
KEPT_REJECTIONS = 10
# A second board with a name is taken to be gone after this long. Its retries are closer together.
TWIN_SILENCE_MS = 3_600_000
# How far back to search for the reading that comes before a window.
LOOK_BACK_SAMPLES = 1000

# A longer run of empty windows is passed over, and the next window flagged.
EMPTY_WINDOWS_LIVE = 100
EMPTY_WINDOWS_IN_FILES = 100_000

# Some devices state only the minute, so a clock has stopped only if one time lasts longer.
STOPPED_CLOCK_MS = 60_000

# A node gets this long, after its frame is due, to bring up its radio and send.
NODE_GRACE_MS = 5000
NODE_CLOCK_TOLERANCE_MS = 30_000
# Nodes back off while the gateway is away, and need this long to try again.
NODE_RETURN_MS = 100_000
# At first, windows wait while old readings keep arriving, so that a backlog is taken in order.
CATCH_UP_MS = 30_000
UNKNOWN_PERIOD_WAIT_MS = 600_000

# A smaller step of the gateway's clock only flags the open windows.
LARGE_CLOCK_STEP_MS = 60_000
# How many stored windows one late reading may revise by being held.
HELD_REVISIONS = 10_000
# A shared window group remembers this many sources that have left it, for revisions.
KEPT_FORMER_MEMBERS = 1000

# Revisions and backfill run in slices of this much work, in the units of `windows.work`.
WORK_IN_A_SLICE = 5000
# While events keep arriving, there is one slice in this time. An idle engine does not pause.
BUSY_SLICE_EVERY_MS = 250
# Or in this many events. A gateway that is behind takes thousands of them at one time.
BUSY_SLICE_EVERY_EVENTS = 250
PRUNE_PANES_EVERY_MS = 600_000

KEPT_DECISIONS = 100_000
# Each slot remembers this many assignments. An older reading no longer reaches its query.
KEPT_SLOT_ASSIGNMENTS = 16

QUEUED_MESSAGES = 10_000
EVENTS_PER_COMMIT = 1000
