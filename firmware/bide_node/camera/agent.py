"""Turns a camera's frames and the gateway's requests into messages, with no clock and no I/O."""

from array import array

from bide_node.camera import wire
from bide_node.camera.coders import GreyCoder, JpegCoder, Slot, choose_loops
from bide_node.camera.deadband import Deadband
from bide_node.camera.header import Header
from bide_node.camera.limits import PIECE_BYTES, SLACK_BYTES, WAITING_REQUESTS
from bide_node.camera.request import Request
from bide_node.camera.settings import complete
from bide_node.codec import WireError, seal, unseal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class CameraAgent:
    """Keeps the latest frames in a ring, sends their thumbnails, and serves requests for tiles."""

    def __init__(self, boot: int, settings: "dict[str, Any]") -> None:
        self.settings = settings = complete(settings)
        self.loops = choose_loops(settings["viper"])
        self.frames = self.refused = self.bad_requests = 0
        self.last_refusal = ""
        self.wants_frame = False
        self._boot = boot
        self._is_independent = settings["division"] == "independent"
        self._ring = [Slot() for _ in range(settings["ring"])]
        self._coder: JpegCoder | GreyCoder | None = None
        self._requests: list[Request] = []
        self._out = bytearray(PIECE_BYTES + SLACK_BYTES)
        self._cursor = array("i", (0, 0, 8 * PIECE_BYTES))
        self._sequence = 0
        self._owes_refusal = False
        # The first tile of the newest thumbnail that has not been sent, or None if all have.
        self._next_tile: int | None = None
        self.restart()

    @property
    def owes_thumbnail(self) -> bool:
        return self._next_tile is not None

    def restart(self) -> None:
        """Send the next thumbnail whole, as the gateway may have missed some changes."""
        self._known = array("H")

    def offer(self, frame: "bytes | memoryview", size: "tuple[int, int] | None" = None) -> bool:
        """Take a JPEG, or with a size raw grey pixels. False if it is refused."""
        self.wants_frame = False
        slot = self._ring[self.frames % len(self._ring)]
        slot.frame = self._next_tile = None
        try:
            coder = self._index(memoryview(frame), size, slot)
        except (ValueError, MemoryError) as error:
            self.refuse(error)
            return False
        if coder is not self._coder:
            self._coder = coder
            self.restart()
            for each in self._ring:
                each.frame = None
        self.frames += 1
        self._frame_bytes = len(frame)
        self._next_tile = 0
        return True

    def refuse(self, error: Exception) -> None:
        self.wants_frame = False
        self.refused += 1
        self.last_refusal = str(error) or "there is no memory for it"
        self._owes_refusal = True

    def receive(self, message: bytes) -> None:
        try:
            kind, boot, reader = unseal(message)
            if boot != self._boot:
                return
            if kind == wire.REQUEST and self._coder:
                layout, levels = self._coder.layout, self.settings["levels"]
                self._requests.append(Request(reader, layout, levels, self._is_independent))
                del self._requests[:-WAITING_REQUESTS]
            elif kind == wire.RESTART:
                self.restart()
                # The gateway has no picture until the next frame, which may be an hour away.
                self.wants_frame = True
            elif kind == wire.CAPTURE:
                self.wants_frame = True
        except WireError:
            self.bad_requests += 1

    def next_message(self) -> "bytes | None":
        """Thumbnails go first, so a slow link loses detail and never falls behind."""
        if self._owes_refusal:
            self._owes_refusal = False
            return seal(wire.REFUSED, self._boot, (self.refused,), self.last_refusal.encode())
        if self._coder and self._next_tile is not None:
            self._sequence += 1
            layout = self._coder.layout
            return self._changes(layout, self._next_tile) if self._known else self._layout(layout)
        return self._tiles(self._requests[0]) if self._requests else None

    def _index(
        self, frame: memoryview, size: "tuple[int, int] | None", slot: Slot
    ) -> "JpegCoder | GreyCoder":
        coder = self._coder
        if size:
            if not isinstance(coder, GreyCoder) or size != (
                coder.layout.width,
                coder.layout.height,
            ):
                coder = GreyCoder(size[0], size[1], self.loops)
            coder.index(frame, slot)
        else:
            header = Header(frame)
            if not (isinstance(coder, JpegCoder) and header.codes_like(coder.header)):
                coder = JpegCoder(header, self.loops)
            coder.index(frame, header, slot)
        return coder

    def _layout(self, layout: wire.Layout) -> bytes:
        settings = self.settings
        self._known = array("H", [wire.MID_GREY] * layout.tiles)
        self._deadband = Deadband(layout, settings["deadband"])
        self._next_tile = 0
        head = self._sequence, settings["every_ms"], settings["levels"], int(self._is_independent)
        return seal(wire.LAYOUT, self._boot, head, layout.pack())

    def _changes(self, layout: wire.Layout, first: int) -> bytes:
        slot = self._ring[(self.frames - 1) % len(self._ring)]
        if not first:
            self._band = self._deadband.after(slot.means)
        end = self.loops.changes(
            first, slot.means, self._known, layout.tiles, self._band, self._out, self._cursor
        )
        self._next_tile = end
        if end == layout.tiles:
            slot.known[:] = self._known
            slot.frame, self._next_tile = self.frames, None
        head = self._sequence, self.frames, self._frame_bytes, self._band
        return self._seal(wire.CHANGES, head + (first, layout.tiles - end, self._cursor[1]))

    def _tiles(self, request: Request) -> bytes:
        slot, coder = self._ring[(request.frame - 1) % len(self._ring)], self._coder
        if not (coder and slot.frame == request.frame and request.layout is coder.layout):
            self._requests.pop(0)
            return seal(wire.EXPIRED, self._boot, (request.number, request.frame), b"")
        self._cursor[0], self._cursor[1] = 0, wire.MID_GREY
        before, runs = request.served, request.runs
        while runs:
            first, end, band = runs.pop()
            reached = coder.cut(slot, first, end, band, self._out, self._cursor)
            request.served += reached - first
            if reached < end:
                runs.append((reached, end, band))
                break
        else:
            self._requests.pop(0)
        head = request.number, request.frame, before, request.served - before
        return self._seal(wire.TILES, head)

    def _seal(self, kind: int, head: "tuple[int, ...]") -> bytes:
        return seal(kind, self._boot, head, self._out[: self._cursor[0] + 7 >> 3])
