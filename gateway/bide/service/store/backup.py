"""A compact copy of a store at one moment, which may be taken while a gateway writes to it."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from bide.errors import BideError, UsageError
from bide.service.store.failures import explain
from bide.service.store.lock import is_in_use
from bide.service.store.schema import connect


def back_up(store: Path, copy: Path, overwrite: bool = False) -> None:
    """The copy is renamed into place only once it is complete and on disk."""
    with closing(connect(store, write=False)) as connection:
        _check_destination(store, copy, overwrite)
        with tempfile.TemporaryDirectory(prefix=f".{copy.name}-", dir=copy.parent) as folder:
            draft = Path(folder, copy.name).absolute()
            try:
                # SQLite counts VACUUM INTO as a write, though it leaves the store unchanged.
                connection.execute("PRAGMA query_only = OFF")
                connection.execute("VACUUM INTO ?", (str(draft),))
            except sqlite3.Error as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                    raise BideError(f"there is no room for the backup in {copy.parent}") from None
                raise explain(error, store) from None
            # A memory stick's file system may have no permissions.
            with suppress(OSError):
                shutil.copymode(store, draft)
            _sync(draft)
            draft.replace(copy)
        _sync(copy.parent)


def _check_destination(store: Path, copy: Path, overwrite: bool) -> None:
    if not copy.parent.is_dir():
        raise UsageError(f"cannot write {copy}: there is no folder {copy.parent}")
    own, wanted = str(store.resolve()), str(copy.resolve())
    if wanted in (own + end for end in ("", "-wal", "-shm", "-lock")) or is_in_use(copy):
        raise UsageError(f"{copy} belongs to a gateway's store; name another file")
    if copy.exists() and not overwrite:
        raise UsageError(f"{copy} exists; name another file, or add --force to replace it")
    # SQLite would apply a leftover write-ahead log to the copy.
    if (log := Path(f"{copy}-wal")).exists():
        raise UsageError(f"{log} is left from an earlier store; remove it, or name another file")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
