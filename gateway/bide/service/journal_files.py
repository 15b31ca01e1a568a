"""A gateway's journal as a folder of numbered files, each of which appears whole or not at all."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from bide.core.stored_source import StoredSource
from bide.errors import UsageError
from bide.service.secret_files import locked
from bide.service.store.reader import StoreReader
from bide.settings import Settings

_FILE_EVENTS = 20_000
_FILE_BYTES = 4 << 20
_NAME = re.compile(r"\d{10}\.json")


class Opening(msgspec.Struct, frozen=True):
    """The gateway's state when the export began. It replaces a pruned start of the journal."""

    settings: Settings
    sources: list[StoredSource]


class JournalFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """One line of JSON, so that a reader of lines takes it as one record."""

    # Version 2 has more kinds of event.
    version: Literal[1, 2]
    gateway: str
    # The prefix of this gateway's source names, if any.
    site: str
    # Files are numbered from 1, with no gaps.
    number: int
    # The position in the journal of the last event.
    until: int
    # Each event with its time of arrival. Events are MessagePack, because JSON has no NaN.
    events: list[tuple[int, bytes]]
    opening: Opening | None = None


decode_file = msgspec.json.Decoder(JournalFile).decode


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _NAME.fullmatch(path.name))


def read_file(path: Path) -> JournalFile:
    try:
        return decode_file(path.read_bytes())
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"{path} is damaged, or from a newer Bide: {error}") from None


def export_journal(store: StoreReader, folder: Path, site: str, settings: Settings) -> list[Path]:
    """Write the events that the folder lacks. Its last file tells where to resume."""
    gateway = store.note("client_id") or ""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            pruned, newest = store.journal_span()
            number, after, opening = 0, pruned, None
            if files := files_in(folder):
                last = read_file(files[-1])
                _check_sequel(folder, last, gateway, site, newest)
                number, after = last.number, last.until
            elif pruned:
                opening = Opening(settings, store.sources())
            written = []
            for events in _batches(store.journal(after)):
                number, after = number + 1, after + len(events)
                file = JournalFile(2, gateway, site, number, after, events, opening)
                written.append(_write(folder / f"{number:010}.json", file))
                opening = None
            return written
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None


def _check_sequel(folder: Path, last: JournalFile, gateway: str, site: str, newest: int) -> None:
    if last.gateway != gateway:
        raise UsageError(f"{folder} holds another store's journal; give each a folder of its own")
    if last.site != site:
        raise UsageError(f"{folder} was exported as the site {last.site!r}, not {site!r}")
    if last.until > newest:
        raise UsageError(
            f"{folder} has more than this store, which must be older; use a new folder"
        )


def _batches(events: Iterator[tuple[int, bytes]]) -> Iterator[list[tuple[int, bytes]]]:
    batch, size = [], 0
    for event in events:
        batch.append(event)
        size += len(event[1])
        if len(batch) >= _FILE_EVENTS or size >= _FILE_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _write(path: Path, file: JournalFile) -> Path:
    # Flink ignores names that start with a dot.
    draft = path.with_name(".draft")
    with draft.open("wb") as output:
        output.write(msgspec.json.encode(file) + b"\n")
        output.flush()
        os.fsync(output.fileno())
    draft.replace(path)
    return path
