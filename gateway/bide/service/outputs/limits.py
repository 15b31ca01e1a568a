"""Every bound on the outputs."""

INFLUX_SPOOL_LINES = 100_000
# InfluxDB's documentation gives this as the best size.
INFLUX_BATCH_LINES = 5000
INFLUX_GATHER_SECONDS = 1.0
WEBHOOK_SPOOL_CALLS = 1000
EMAIL_SPOOL_MESSAGES = 1000
# For each spool. Only pictures take this much room.
SPOOL_BYTES = 64_000_000
PICTURE_BYTES = 1_000_000

HTTP_TIMEOUT_SECONDS = 10.0
HTTP_ANSWER_BYTES = 4096
# Mail servers may pause before they greet, and scan a message before they take it.
SMTP_TIMEOUT_SECONDS = 60.0
EMAIL_RETRIED_FOR_SECONDS = 86_400
QUOTED_CHARACTERS = 200
FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 60.0
LONGEST_RETRY_AFTER_SECONDS = 900.0
# HTTP 500 may be the server's fault or the item's. After this many tries, the item is dropped.
TRIES_AT_SERVER_ERROR = 10
STOP_SECONDS = 1.5

# How many of a query's stored results are read at the start, to find each group's newest.
RESULTS_LOADED_AT_START = 10_000
# A rule that has been unknown for this long may notify again.
UNKNOWN_ENDS_ALARM_MS = 3_600_000

HOME_ASSISTANT_ENTITIES = 5000
# The queue to the broker is shared with the nodes' acknowledgements, which must not be crowded out.
HOME_ASSISTANT_MESSAGES_AT_ONCE = 1000
