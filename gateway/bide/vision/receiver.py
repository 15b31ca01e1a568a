"""Follows a camera's thumbnails, and asks for a whole one when a message was lost."""

from collections.abc import Callable

import numpy as np

from bide.vision.capture import Capture, Stream
from bide.vision.codings import Bits, coding_of
from bide_node.camera import wire
from bide_node.codec import Reader, malformed, seal, unseal
from bide_node.limits import MAX_COUNTER, MAX_EVERY_MS

# Each answer is a whole thumbnail, so give it time to arrive.
_RESTART_AGAIN_MS = 2000
_MAX_REASON_BYTES = 200


class Receiver:
    """Rebuilds each thumbnail from the changes that a camera sends."""

    def __init__(self, send: Callable[[bytes], object]) -> None:
        self.stream: Stream | None = None
        self.restarts = 0
        # Frames that the node could not use, since it booted.
        self.refused = 0
        self.last_refusal = ""
        self._send = send
        self._sequence = 0
        self._restarted_ms: int | None = None
        self._means = np.zeros(0, np.int32)

    def read(self, message: bytes, time_ms: int) -> Capture | None:
        """The capture whose thumbnail this message completes. A WireError changes nothing."""
        kind, boot, reader = unseal(message)
        if kind == wire.REFUSED:
            self.refused = reader.number(0, MAX_COUNTER)
            self.last_refusal = reader.take()[:_MAX_REASON_BYTES].decode(errors="replace")
            return None
        if kind not in (wire.LAYOUT, wire.CHANGES):
            raise malformed(f"a camera sends no message of kind {kind}")
        sequence = reader.number(1, MAX_COUNTER)
        stream = self.stream if self.stream and self.stream.boot == boot else None
        if stream and sequence <= self._sequence:
            return None
        capture = None
        if kind == wire.LAYOUT:
            self._begin(boot, reader)
        elif stream and sequence == self._sequence + 1:
            capture = self._change(stream, reader, time_ms)
        else:
            self._ask_for_restart(boot, time_ms)
            return None
        self._sequence = sequence
        return capture

    def _begin(self, boot: int, reader: Reader) -> None:
        every_ms = reader.number(1, MAX_EVERY_MS)
        levels = reader.number(min(wire.DETAILS), max(wire.DETAILS))
        is_independent = bool(reader.number(0, 1))
        layout = wire.Layout.unpack(reader)
        if not layout.planes and levels > wire.MAX_GREY_LEVELS:
            raise malformed(f"raw grey has at most {wire.MAX_GREY_LEVELS} levels")
        self.stream = Stream(boot, every_ms, levels, is_independent, layout, coding_of(layout))
        self._means = np.zeros(layout.tiles, np.int32)
        self._restarted_ms = None

    def _change(self, stream: Stream, reader: Reader, time_ms: int) -> Capture | None:
        layout = stream.layout
        frame, whole_bytes = reader.number(1, MAX_COUNTER), reader.number(0, MAX_COUNTER)
        deadband = reader.number(0, wire.MID_GREY) * layout.step / 8
        follows, tiles_left, count = (reader.number(0, layout.tiles) for _ in range(3))
        bits = Bits(reader.take())
        tiles, changes, change = [], [], 0
        for _ in range(count):
            skipped = bits.number(wire.SKIP_ORDER)
            change = bits.signed(wire.DIFFERENCE_ORDER) + (0 if skipped else change)
            tiles.append(follows + skipped)
            changes.append(change)
            follows += skipped + 1
        bits.finish()
        if follows > layout.tiles:
            raise malformed("a change lies beyond the thumbnail")
        self._means[tiles] += np.array(changes, np.int32)
        if tiles_left:
            return None
        return Capture(stream, frame, time_ms, whole_bytes, deadband, self._means.copy())

    def _ask_for_restart(self, boot: int, time_ms: int) -> None:
        if self._restarted_ms is None or abs(time_ms - self._restarted_ms) >= _RESTART_AGAIN_MS:
            self._restarted_ms = time_ms
            self.restarts += 1
            self._send(seal(wire.RESTART, boot, (), b""))
