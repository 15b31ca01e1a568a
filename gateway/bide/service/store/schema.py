"""Opens a store, and brings it up to the current schema."""

import sqlite3
from pathlib import Path

from bide.errors import UsageError
from bide.service.store.failures import DamageError, explain

_APPLICATION_ID = int.from_bytes(b"BIDE")
_CACHE_KIB = 2048
_IDLE_LOG_BYTES = 16 << 20
# Checking a larger file would delay the start. Its damage is reported when it is read.
_LARGEST_CHECKED_BYTES = 32 << 20

BY_SOURCE = """(
        query TEXT NOT NULL,
        source TEXT NOT NULL,
        time_ms INTEGER NOT NULL,
        id INTEGER NOT NULL,
        PRIMARY KEY (query, source, time_ms, id)
    ) WITHOUT ROWID"""

# A store's user_version says how many of these it has had. Add to the list; never edit it.
_MIGRATIONS = [
    f"""
    CREATE TABLE marks (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE queries (name TEXT PRIMARY KEY, text TEXT NOT NULL);
    CREATE TABLE sources (name TEXT PRIMARY KEY, source TEXT NOT NULL);
    CREATE TABLE changes (id INTEGER PRIMARY KEY, changed BLOB NOT NULL);
    CREATE TABLE journal (
        -- The position and time of the commit's last event.
        id INTEGER PRIMARY KEY,
        now_ms INTEGER NOT NULL,
        count INTEGER NOT NULL,
        events BLOB NOT NULL
    );
    CREATE TABLE readings (
        id INTEGER PRIMARY KEY,
        -- Empty, except on the copies that the controller lets through to a query.
        query TEXT NOT NULL,
        source TEXT NOT NULL,
        time_ms INTEGER NOT NULL,
        received_ms INTEGER NOT NULL,
        identity INTEGER,
        sample TEXT NOT NULL
    );
    CREATE TABLE by_source {BY_SOURCE};
    CREATE TABLE windows (
        id INTEGER PRIMARY KEY,
        query TEXT NOT NULL,
        scope TEXT NOT NULL,
        end_ms INTEGER NOT NULL,
        start_ms INTEGER NOT NULL,
        window TEXT NOT NULL,
        UNIQUE (query, scope, end_ms, start_ms)
    );
    CREATE TABLE cursors (
        query TEXT NOT NULL,
        scope TEXT NOT NULL,
        cursor TEXT NOT NULL,
        PRIMARY KEY (query, scope)
    ) WITHOUT ROWID;
    CREATE TABLE engagements (query TEXT PRIMARY KEY, engagement TEXT NOT NULL);
    CREATE TABLE decisions (id INTEGER PRIMARY KEY, query TEXT, decision TEXT NOT NULL);
    CREATE TABLE outbox (id INTEGER PRIMARY KEY, results BLOB NOT NULL);
    CREATE TABLE results (
        id INTEGER PRIMARY KEY,
        query TEXT NOT NULL,
        end_ms INTEGER NOT NULL,
        scope TEXT NOT NULL,
        start_ms INTEGER NOT NULL,
        group_name TEXT NOT NULL,
        name TEXT NOT NULL,
        result TEXT NOT NULL,
        UNIQUE (query, end_ms, scope, start_ms, group_name, name)
    );
    """,
    """
    -- At most one row: the engine's state after the event at this position of the journal.
    CREATE TABLE checkpoint (position INTEGER PRIMARY KEY, state BLOB NOT NULL);
    -- What the engine has read from the store since that checkpoint.
    CREATE TABLE answers (id INTEGER PRIMARY KEY, answers BLOB NOT NULL);
    ALTER TABLE outbox RENAME TO old_outbox;
    CREATE TABLE outbox (
        -- The position of the row's last entry.
        id INTEGER PRIMARY KEY,
        stream TEXT NOT NULL,
        count INTEGER,
        entries BLOB NOT NULL
    );
    INSERT INTO outbox SELECT id, 'results', NULL, results FROM old_outbox;
    DROP TABLE old_outbox;
    CREATE TABLE outbox_cursors (output TEXT PRIMARY KEY, position INTEGER NOT NULL) WITHOUT ROWID;
    INSERT INTO outbox_cursors VALUES ('broker', 0);
    CREATE TABLE rate_limits (
        output TEXT NOT NULL,
        subject TEXT NOT NULL,
        until_ms INTEGER NOT NULL,
        held TEXT,
        PRIMARY KEY (output, subject)
    );
    -- Closed panes, for revisions. Time comes first in the key, so that a commit adds to few pages.
    CREATE TABLE panes (
        query TEXT NOT NULL,
        time_ms INTEGER NOT NULL,
        stream TEXT NOT NULL,
        needed_ms INTEGER NOT NULL,
        pane BLOB NOT NULL,
        PRIMARY KEY (query, time_ms, stream)
    ) WITHOUT ROWID;
    -- The readings and results up to these ids that have the old name belong to the new one.
    CREATE TABLE renames (
        id INTEGER PRIMARY KEY,
        old TEXT NOT NULL,
        new TEXT NOT NULL,
        reading_id INTEGER NOT NULL,
        result_id INTEGER NOT NULL
    );
    CREATE TABLE rollups (
        width_ms INTEGER NOT NULL,
        time_ms INTEGER NOT NULL,
        -- Empty for readings, whose `name` is a field.
        query TEXT NOT NULL,
        source TEXT NOT NULL,
        name TEXT NOT NULL,
        tags TEXT NOT NULL,
        -- One more than the number of renames before it was written.
        naming INTEGER NOT NULL,
        bucket BLOB NOT NULL,
        PRIMARY KEY (width_ms, time_ms, query, source, name, tags, naming)
    ) WITHOUT ROWID;
    CREATE TABLE alarms (
        id INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        rule TEXT,
        raised_ms INTEGER NOT NULL,
        closed_ms INTEGER,
        alarm TEXT NOT NULL
    );
    CREATE INDEX alarms_by_closing ON alarms (closed_ms);
    """,
]
VERSION = len(_MIGRATIONS)


def connect(path: Path | None, *, write: bool) -> sqlite3.Connection:
    """With no path, the store lives in memory."""
    if path and not write and not path.exists():
        raise UsageError(f"there is no store at {path}; `bide run` makes it")
    try:
        connection = sqlite3.connect(path or ":memory:", isolation_level="IMMEDIATE")
        try:
            _prepare(connection, path, write)
        except BaseException:
            connection.close()
            raise
    except sqlite3.Error as error:
        raise explain(error, path) from None
    return connection


def check_pages(connection: sqlite3.Connection) -> None:
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise DamageError(verdict.removeprefix("*** in database main ***"))


def mark(connection: sqlite3.Connection, name: str) -> int:
    """Read a named progress marker. One that was never set is 0."""
    row = connection.execute("SELECT value FROM marks WHERE name = ?", (name,)).fetchone()
    return row[0] if row else 0


def set_mark(connection: sqlite3.Connection, name: str, value: int) -> None:
    connection.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", (name, value))


def _prepare(connection: sqlite3.Connection, path: Path | None, write: bool) -> None:
    def ask(question: str) -> int:
        return int(connection.execute(question).fetchone()[0])

    is_blank = not ask("SELECT count(*) FROM sqlite_master")
    if ask("PRAGMA application_id") != _APPLICATION_ID and not (is_blank and write):
        raise UsageError(f"{path} is not a Bide store; set another [store] path")
    version = ask("PRAGMA user_version")
    if version > VERSION:
        raise UsageError(
            f"the store {path} is from a newer release: it has schema {version}, and this Bide"
            f" reads up to {VERSION}. Upgrade Bide, or restore a backup from before the upgrade"
        )
    if not write:
        connection.execute("PRAGMA query_only = ON")
        return
    if ask("PRAGMA page_count") * ask("PRAGMA page_size") <= _LARGEST_CHECKED_BYTES:
        check_pages(connection)
    connection.execute("PRAGMA journal_mode = WAL")
    # A commit is what a node's acknowledgement promises, so it must survive a power cut.
    connection.execute("PRAGMA synchronous = FULL")
    # Some builds overwrite whatever is deleted, which would double the wear.
    connection.execute("PRAGMA secure_delete = OFF")
    connection.execute("PRAGMA temp_store = MEMORY")
    connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    connection.execute(f"PRAGMA journal_size_limit = {_IDLE_LOG_BYTES}")
    for number, script in enumerate(_MIGRATIONS[version:], version + 1):
        connection.executescript(
            f"BEGIN; {script} PRAGMA application_id = {_APPLICATION_ID};"
            f"PRAGMA user_version = {number}; COMMIT;"
        )
