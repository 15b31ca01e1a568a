"""Every bound on the outputs."""

# The most entries that the outbox keeps for an output that is not delivering.
QUEUED_RESULTS = 100_000
QUEUED_READINGS = 500_000
QUEUED_MESSAGES = 1000
# How many entries a worker holds in memory, unless its batches are larger.
READ_AHEAD = 20
# The queue to the broker is shared with the nodes' acknowledgements, so results take half at most.
BROKER_READ_AHEAD = 5000
# InfluxDB's documentation gives this as the best size.
INFLUX_BATCH_LINES = 5000
INFLUX_GATHER_SECONDS = 1.0
PICTURE_BYTES = 1_000_000

HTTP_TIMEOUT_SECONDS = 10.0
HTTP_ANSWER_BYTES = 4096
# Mail servers may pause before they greet, and scan a message before they take it.
SMTP_TIMEOUT_SECONDS = 60.0
RETRIED_FOR_SECONDS = 86_400
QUOTED_CHARACTERS = 200
FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 60.0
LONGEST_RETRY_AFTER_SECONDS = 900.0
# HTTP 500 may be the server's fault or the item's. After this many tries, the item is dropped.
TRIES_AT_SERVER_ERROR = 10
STOP_SECONDS = 1.5
STOP_POLL_SECONDS = 0.01
# A switch waits this long at most for the end of the broker's backlog.
LOST_MARKER_MS = 300_000
REFUSED_MARKER_MS = 10_000
RESEND_MARKER_MS = 5000
# After this many failures, Apprise is also tried with a message that has none of the usual text.
TRIES_BEFORE_BARE_MESSAGE = 3

# How many of a query's stored results are read at the start, to find each group's newest.
RESULTS_LOADED_AT_START = 10_000

HOME_ASSISTANT_ENTITIES = 5000
# The queue to the broker is shared with the nodes' acknowledgements, which must not be crowded out.
HOME_ASSISTANT_MESSAGES_AT_ONCE = 1000
# A camera's picture is sent no more often than the first of these, and no less than the second.
HOME_ASSISTANT_PICTURE_GAP_MS = 2000
HOME_ASSISTANT_PICTURE_REPEAT_MS = 15_000
