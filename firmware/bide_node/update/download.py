"""Fills a slot with an update's files. The files' sizes are all the state that it needs."""

import os
import sys
from hashlib import sha256

from bide_node.update.messages import PIECE_BYTES
from bide_node.update.slots import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Download:
    """Says which piece is wanted next, and appends it. Any failure is an OSError.

    A file is described by its name, size and SHA-256. The first file lists the others.
    """

    def __init__(self, slot: str, first_file: "list[Any]") -> None:
        self._slot = slot
        self._files = [first_file]
        # The file that is being filled, and the index of its first piece.
        self._at = 0
        self._first_piece = 1
        self._path = ""
        # The next piece's index, 0 once every file has been read back right, or None if unknown.
        self.wanted: int | None = None

    def find_wanted(self) -> None:
        """A file that the running version has too is copied from there."""
        while self._at < len(self._files):
            name, size, digest = self._files[self._at]
            path = self._path = f"{self._slot}/{name}"
            if not _size(path):
                _make_folders(path)
                if _digest(running := f"{sys.path[0]}/{name}") == digest:
                    with open(path, "wb") as file:
                        _read(running, file.write)
            if (length := _size(path)) < size:
                self.wanted = self._first_piece + length // PIECE_BYTES
                return
            if _digest(path) != digest:
                raise OSError(f"{name} reads back wrong")
            if not self._at:
                self._files += load(path)
            self._at += 1
            self._first_piece += (size + PIECE_BYTES - 1) // PIECE_BYTES
        self.wanted = 0

    def add(self, index: int, content: bytes) -> None:
        if index == self.wanted:
            self.wanted = None
            with open(self._path, "ab") as file:
                file.write(content)


def _size(path: str) -> int:
    try:
        return os.stat(path)[6]
    except OSError:
        return 0


def _digest(path: str) -> str:
    digest = sha256()
    if _size(path):
        _read(path, digest.update)
    text: str = digest.digest().hex()
    return text


def _read(path: str, take: "Callable[[bytes], object]") -> None:
    with open(path, "rb") as file:
        while data := file.read(PIECE_BYTES):
            take(data)


def _make_folders(path: str) -> None:
    if folder := path.rpartition("/")[0]:
        _make_folders(folder)
        try:
            os.stat(folder)
        except OSError:
            os.mkdir(folder)
