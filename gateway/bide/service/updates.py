"""Carries updates to nodes. They come locked from `bide node update`; the gateway has no key."""

import logging
from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bide.core.text import printable
from bide.engine import Engine
from bide.errors import UsageError, suggest
from bide.events import NodeFrame
from bide.records import Source
from bide.service.store.writer import Store
from bide_node.codec import WireError
from bide_node.limits import MAX_TEXT_BYTES
from bide_node.update import RUNNING, UPDATE_START, messages
from bide_node.update.messages import Report

log = logging.getLogger(__name__)

_PROGRESS_NOTE = "updates"
_PIECES_NOTE = "update of "
_REASON_CHARACTERS = 300

Stage = Literal["waiting", "sending", "on trial", "installed", "failed", "cancelled"]
_STAGES: dict[int, Stage] = {
    messages.RECEIVING: "sending",
    messages.ON_TRIAL: "on trial",
    messages.INSTALLED: "installed",
    messages.FAILED: "failed",
}


class Progress(Struct, frozen=True):
    """How a node's latest update stands."""

    version: str
    stage: Stage = "waiting"
    percent: int = 0
    # Why it failed, and the version that the node ran then.
    reason: str | None = None
    kept: str | None = None

    @property
    def is_over(self) -> bool:
        return self.stage in ("installed", "failed", "cancelled")

    def __str__(self) -> str:
        if self.stage == "sending":
            return f"sending, {self.percent}%"
        return f"{self.stage}: {self.reason}" if self.reason else self.stage


class Firmware(Struct, frozen=True):
    """What a node or a camera runs."""

    # The name in its node file, which stays when its source is renamed.
    board_name: str
    # None if it has no key, and so takes no updates.
    version: str | None
    update: Progress | None


class Updates:
    """Offers each node its update whenever it speaks, and sends the pieces that it asks for.

    The node keeps track of what it has, so the store holds only the pieces and the outcome. Nodes
    go by the names in their topics here. Use it only on the loop's thread.
    """

    def __init__(
        self,
        engine: Engine,
        store: Store,
        step: Callable[[NodeFrame, int], None],
        send: Callable[[str, bytes, bool], None],
    ) -> None:
        """`send` takes a node's name, a message, and whether the node is a camera."""
        self._engine = engine
        self._store = store
        self._step = step
        self._send = send
        stored = store.note(_PROGRESS_NOTE) or "{}"
        self._progress = msgspec.json.decode(stored, type=dict[str, Progress])
        for name in [name for name in self._progress if not self._source_of(name)]:
            # It has been retired.
            del self._progress[name]
            store.save_note(_PIECES_NOTE + name, "")
            self._save_progress()
        # For each update that is not over. The offer comes first.
        self._pieces = {
            name: msgspec.json.decode(store.note(_PIECES_NOTE + name) or "", type=list[bytes])
            for name, progress in self._progress.items()
            if not progress.is_over
        }
        # Each camera reports its version once a minute. That holds until its boot id changes.
        self._camera_versions: dict[str, str] = {}
        self._camera_boots: dict[str, int] = {}

    def firmware_of(self, source: Source) -> Firmware | None:
        if source.node:
            name, version = source.node.sender or source.name, source.node.version
        elif source.own_traits.resolution and not source.site:
            name, version = source.name, self._camera_versions.get(source.name)
        else:
            return None
        progress = self._progress.get(name)
        # A failure is of no more interest once the board has been flashed with something else.
        is_outdated = progress and progress.kept not in (None, version)
        return Firmware(name, version, None if is_outdated else progress)

    def start(self, source: str, version: str, pieces: list[bytes]) -> Firmware:
        """Send an update, in place of any that is under way."""
        firmware = self.find(source)
        name = firmware.board_name
        if firmware.version is None:
            raise UsageError(f"{source!r} has no key for updates; it needs one more `bide flash`")
        self._pieces[name] = pieces
        self._store.save_note(_PIECES_NOTE + name, msgspec.json.encode(pieces).decode())
        self._advance(name, Progress(version))
        # A node that is awake need not wait until it next speaks.
        self._send(name, pieces[messages.OFFER], name in self._camera_versions)
        return self.find(source)

    def cancel(self, source: str) -> Firmware:
        name = self.find(source).board_name
        if name not in self._pieces:
            raise UsageError(f"no update of {source!r} is under way")
        self._advance(name, replace(self._progress[name], stage="cancelled"))
        return self.find(source)

    def find(self, source: str) -> Firmware:
        sources = self._engine.sources
        if source not in sources:
            raise UsageError(f"there is no source {source!r}; {suggest(source, sources)}")
        if firmware := self.firmware_of(sources[source]):
            return firmware
        raise UsageError(f"{source!r} is not one of this gateway's own nodes")

    def hear(self, frame: NodeFrame, now_ms: int) -> None:
        """Take a node's report, or pass any other message of a node's to the engine."""
        if self._take_report(frame.source, frame.payload, False):
            return
        self._step(frame, now_ms)
        # The offer goes ahead of the acknowledgement, after which the node may go to sleep.
        if pieces := self._pieces.get(frame.source):
            source = self._source_of(frame.source)
            node = source.node if source else None
            # The board may since have been flashed with firmware that knows of no updates.
            if node and node.version and node.boot == _boot_of(frame.payload):
                self._send(frame.source, pieces[messages.OFFER], False)

    def take_from_camera(self, name: str, message: bytes) -> bool:
        """Returns False unless the message was a report."""
        if name in self._camera_boots and self._camera_boots[name] != _boot_of(message):
            del self._camera_boots[name], self._camera_versions[name]
        return self._take_report(name, message, True)

    def _take_report(self, name: str, message: bytes, is_camera: bool) -> bool:
        """Returns False for any message that is not a whole report."""
        if not message.startswith(UPDATE_START):
            return False
        try:
            report = Report(message)
        except WireError:
            return False
        pieces = self._pieces.get(name)
        if report.stage == RUNNING:
            if is_camera:
                self._camera_boots[name] = report.boot
                self._camera_versions[name] = printable(report.text[:MAX_TEXT_BYTES])
                if pieces:
                    self._send(name, pieces[messages.OFFER], True)
        elif pieces and report.offer == messages.offer_id(pieces[messages.OFFER]):
            if report.stage == messages.RECEIVING and 0 < report.wanted < len(pieces):
                self._send(name, pieces[report.wanted], is_camera)
            self._advance(name, self._after(name, report))
        return True

    def _source_of(self, name: str) -> Source | None:
        return self._engine.source_of(name, is_node=True)

    def _after(self, name: str, report: Report) -> Progress:
        progress, stage = self._progress[name], _STAGES[report.stage]
        if stage == "failed":
            source = self._source_of(name)
            kept = (
                source.node.version if source and source.node else self._camera_versions.get(name)
            )
            reason = printable(report.text[:_REASON_CHARACTERS])
            return replace(progress, stage=stage, reason=reason, kept=kept)
        sent = min(99, 100 * report.wanted // len(self._pieces[name]))
        return replace(progress, stage=stage, percent=sent if stage == "sending" else 100)

    def _advance(self, name: str, progress: Progress) -> None:
        before, self._progress[name] = self._progress.get(name), progress
        if progress.is_over:
            del self._pieces[name]
            self._store.save_note(_PIECES_NOTE + name, "")
            level = logging.WARNING if progress.stage == "failed" else logging.INFO
            log.log(level, "the update of %r to %s: %s", name, progress.version, progress)
        # The next request gives the percentage again, so that alone is not worth a write.
        if before is None or replace(before, percent=progress.percent) != progress:
            self._save_progress()

    def _save_progress(self) -> None:
        self._store.save_note(_PROGRESS_NOTE, msgspec.json.encode(self._progress).decode())


def _boot_of(message: bytes) -> int:
    return int.from_bytes(message[1:5])
