"""Lets only one gateway use a store. The system frees the lock however the gateway ends."""

import errno
import fcntl
import os
from pathlib import Path
from typing import BinaryIO

from bide.errors import BideError, UsageError


def lock(path: Path) -> BinaryIO:
    """The lock is held until the returned file is closed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        held = _lock_file(path).open("ab")
    except OSError as error:
        failure = BideError if error.errno == errno.ENOSPC else UsageError
        raise failure(f"cannot open the store {path}: {error}") from None
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        held.close()
        raise BideError(
            f"another gateway is using the store {path}; stop it, or set another [store] path"
        ) from None
    return held


def is_in_use(path: Path) -> bool:
    try:
        with _lock_file(path).open() as held:
            fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _lock_file(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}-lock")
