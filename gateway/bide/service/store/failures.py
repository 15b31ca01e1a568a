"""What went wrong with a store, and what to do about it."""

import shutil
import sqlite3
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from bide.errors import BideError, UsageError

_T = TypeVar("_T")

RESTORE_ADVICE = "Restore a backup, or move the file aside to start afresh"
# With less than this left, a failure to write is reported as a full disk.
_NO_ROOM_BYTES = 1 << 20


class DamageError(sqlite3.DatabaseError):
    """Damage that SQLite did not raise an error for."""


def checked(decode: Callable[[bytes | str], _T] | Callable[[bytes], _T]) -> Callable[..., _T]:
    """SQLite has no checksums, so damage may first show in a record."""

    def decode_stored(stored: bytes) -> _T:
        try:
            return decode(stored)
        except (msgspec.DecodeError, TypeError, UnicodeError, zlib.error) as error:
            raise DamageError(f"a record cannot be read ({error})") from None

    return decode_stored


def explain(error: sqlite3.Error, path: Path | str | None) -> BideError:
    """Make an error for the user: status 1 if a retry may help, 2 if the file is at fault."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    is_garbled = isinstance(error, DamageError) or "Could not decode" in str(error)
    if code == sqlite3.SQLITE_CORRUPT or is_garbled:
        detail = " ".join(str(error).split())[:120]
        return UsageError(f"the store {path} is damaged: {detail}. {RESTORE_ADVICE}")
    if code == sqlite3.SQLITE_NOTADB:
        return UsageError(
            f"cannot open the store {path}: it is another kind of file, or its start is damaged."
            " Set another [store] path, or restore a backup"
        )
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return BideError(
            f"the store {path} is locked by another program, such as an SQLite shell in a"
            " transaction. Close that, and start again; what was acknowledged is kept"
        )
    may_be_full = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
    if code == sqlite3.SQLITE_FULL or (may_be_full and _lacks_room(path)):
        return BideError(
            f"the disk that holds the store {path} is full. Make room, or move the store, and"
            " lower [store] max_size; what was acknowledged is kept"
        )
    if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
        return UsageError(
            f"cannot open the store {path}: {error}. This user must be able to write to the file"
            " and its folder"
        )
    return BideError(f"the store {path} failed: {error}. What was acknowledged is kept")


def _lacks_room(path: Path | str | None) -> bool:
    try:
        return path is not None and shutil.disk_usage(Path(path).parent).free < _NO_ROOM_BYTES
    except OSError:
        return False
