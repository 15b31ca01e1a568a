"""An outbox that spills to flash while the gateway is unreachable, and writes nothing otherwise.

File 0, the head, holds the frames that are in memory, with their boot id and numbers. Later frames
wait in pages, which are files 1 and up. While there is a head, no frame is sent before the head
says which number it has, so a node that loses power never gives that number to another.
littlefs replaces a file's content all at once, when it is closed.
"""

import os
from binascii import crc32

from bide_node.codec import WireError, put, seal, unseal
from bide_node.limits import OUTBOX_FRAMES, SPILL_PAGES, const
from bide_node.outbox import Outbox
from bide_node.wire import encode_announcement, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bide_node.agent import Agent
    from bide_node.codec import Reader
    from bide_node.wire import Frame

_HEAD = const(0)


class FlashOutbox(Outbox):
    """Keeps undelivered frames through a long outage or a power cut.

    If it finds frames from before a restart, the agent takes their boot id and goes on from them.
    Looking for them takes long, so a node that knows that there are none can say so.
    """

    def __init__(self, agent: "Agent", folder: str, may_have_files: bool = True) -> None:
        super().__init__(len(agent.channels))
        self._agent = agent
        self._folder = folder
        self._pages: list[int] = []
        self._taken_tick = self._last_number = 0
        self.spilled = False
        if may_have_files:
            self._find_files()

    def end_tick(self) -> int:
        """The tick at which the newest frame ends."""
        for page in reversed(self._pages):
            if frames := self._page(page):
                return _end(frames[-1])
        return self._taken_tick

    def dump(self, out: bytearray, frames: "list[bytes]", numbered: int) -> None:
        put(out, self.acknowledged, numbered, len(frames))
        for frame in frames:
            put(out, len(frame))
            out.extend(frame)

    def load(self, reader: "Reader") -> None:
        self.acknowledged, self._numbered, self.frames = _parse(reader)
        self._last_number = self.acknowledged + self._numbered
        if self.frames:
            self._taken_tick = _end(self.frames[-1])

    def spill(self) -> None:
        """Start keeping the frames in flash, until all have been delivered."""
        if self.frames and not self.spilled:
            self._write_head(self._numbered)

    def add(self, frame: "Frame") -> None:
        if self.spilled:
            pages, packed = self._pages, frame.pack()
            frames = (self._page(pages[-1]) if pages else []) + [packed]
            is_full = len(frames) > OUTBOX_FRAMES or sum(map(len, frames)) > self._capacity_bytes
            if is_full or not pages:
                frames = [packed]
                pages.append(pages[-1] + 1 if pages else 1)
            if self._write(pages[-1], frames, 0):
                if len(pages) > SPILL_PAGES:
                    self._load_oldest_page()
                return
        self._take(frame)

    def next_to_send(self) -> "tuple[int, bytes] | None":
        numbered = super().next_to_send()
        if numbered and self.spilled and numbered[0] > self._last_number:
            self._write_head(len(self.frames))
        return numbered

    def acknowledge(self, seq: int) -> None:
        super().acknowledge(seq)
        while self.spilled and not self.frames:
            if self._pages:
                self._load_oldest_page()
            else:
                self._clear()

    def _find_files(self) -> None:
        try:
            os.mkdir(self._folder)
        except OSError:
            pass
        names = os.listdir(self._folder)
        self._pages = sorted(int(name) for name in names if name.isdigit() and name != "0")
        boot, body = self._read(_HEAD)
        self.spilled = bool(body)
        if body:
            self._agent.boot = boot
            self.load(body)
        elif names:
            print("bide: dropped an outbox that is damaged, or from other sensors")
            self._clear()

    def _layout(self) -> int:
        """A checksum of the period and the channels, without which frames cannot be read."""
        agent = self._agent
        checksum: int = crc32(encode_announcement(0, 0, agent.every_ms, agent.channels, b""))
        return checksum

    def _take(self, frame: "Frame") -> None:
        """Add a frame to memory, unless it is there: after a power cut a page may load twice."""
        if frame.first_tick >= self._taken_tick:
            self._taken_tick = frame.first_tick + frame.ticks
            super().add(frame)

    def _take_page(self, page: int) -> None:
        for packed in self._page(page):
            self._take(unpack(packed))

    def _load_oldest_page(self) -> None:
        page = self._pages.pop(0)
        self._take_page(page)
        if not self.frames or self._write_head(self._numbered):
            os.remove(f"{self._folder}/{page}")

    def _page(self, page: int) -> "list[bytes]":
        body = self._read(page)[1]
        return _parse(body)[2] if body else []

    def _read(self, page: int) -> "tuple[int, Reader | None]":
        """Give a file's boot id and body. It has no body if damaged, or from other sensors."""
        try:
            with open(f"{self._folder}/{page}", "rb") as file:
                _, boot, reader = unseal(file.read())
            return boot, reader if reader.number() == self._layout() else None
        except (OSError, WireError):
            return 0, None

    def _write_head(self, numbered: int) -> bool:
        self._last_number = self.acknowledged + numbered
        self.spilled = self._write(_HEAD, self.frames, numbered)
        return self.spilled

    def _write(self, page: int, frames: "list[bytes]", numbered: int) -> bool:
        """Say whether it was written. If not, all frames in flash are merged into memory."""
        body = bytearray()
        self.dump(body, frames, numbered)
        sealed = seal(0, self._agent.boot, (self._layout(),), body)
        try:
            with open(f"{self._folder}/{page}", "wb") as file:
                file.write(sealed)
            return True
        except OSError as error:
            print("bide: cannot write to flash:", error)
            for each in self._pages:
                self._take_page(each)
            self._clear()
            return False

    def _clear(self) -> None:
        self.spilled = False
        self._pages = []
        for name in os.listdir(self._folder):
            os.remove(f"{self._folder}/{name}")


def _parse(reader: "Reader") -> "tuple[int, int, list[bytes]]":
    number = reader.number
    return number(), number(), [reader.take(number()) for _ in range(number())]


def _end(packed: bytes) -> int:
    frame = unpack(packed)
    return frame.first_tick + frame.ticks
