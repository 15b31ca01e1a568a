"""Asks a camera for the tiles that a capture lacks, and waits for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Protocol

import numpy as np

from bide.vision.arrays import Tiles
from bide.vision.capture import Blocks, Capture
from bide_node.camera import wire
from bide_node.camera.limits import WAITING_REQUESTS
from bide_node.codec import WireError, malformed, put, seal, unseal

# This keeps a request within the kilobyte that a node reads, however long its runs of tiles are.
_RUNS_A_REQUEST = 300


class Line(Protocol):
    """A link to one camera. It is open until the current frame's deadline."""

    def is_open(self) -> bool: ...

    def send(self, message: bytes) -> None: ...

    def receive(self) -> bytes | None:
        """The next answer to any request, or None once the time is up."""


@dataclass(frozen=True)
class _Request:
    number: int
    message: bytes
    # In the order of the answer.
    blocks: Blocks
    have: int
    want: int
    colour: int


class Fetcher:
    """Sends requests for tiles, and adds the answers to the capture."""

    def __init__(self, line: Line) -> None:
        self.expired = self.stray = self.damaged = 0
        self._line = line
        self._numbers = count()

    def fetch(self, capture: Capture, tiles: Tiles, level: int, colour: int = 1) -> Tiles:
        """Fetch tiles at `level` and their chroma at `colour`. Return the tiles that came."""
        places = np.flatnonzero(tiles)
        unsent = iter(list(self._requests(capture, places, level, colour)))
        while self._line.is_open() and (batch := list(islice(unsent, WAITING_REQUESTS // 2))):
            for request in batch:
                self._line.send(request.message)
            self._collect(capture, {request.number: request for request in batch})
        result = np.zeros_like(tiles)
        result[tiles] = (capture.levels[places] >= level) & _has_colour(capture, places, colour)
        return result

    def _requests(
        self, capture: Capture, places: Blocks, want: int, colour: int
    ) -> Iterator[_Request]:
        stream, levels = capture.stream, capture.levels[places]
        lacking = (levels < want) | ~_has_colour(capture, places, colour)
        levels = np.where(levels >= want, want, 0 if stream.is_independent else levels)
        for have in np.unique(levels[lacking]).tolist():
            alike = places[lacking & (levels == have)]
            starts = np.flatnonzero(np.diff(alike) > 1) + 1
            for part in np.split(alike, starts[_RUNS_A_REQUEST - 1 :: _RUNS_A_REQUEST]):
                number = next(self._numbers) % (1 << 14)
                asked = 0 if _has_colour(capture, part, colour).all() else colour
                head = number, capture.frame, asked, have, want
                message = seal(wire.REQUEST, stream.boot, head, _runs(part))
                blocks = part if have < want else part[:0]
                if asked:
                    blocks = np.union1d(blocks, capture.chroma_of(part))
                yield _Request(number, message, blocks, have, want, asked)

    def _collect(self, capture: Capture, waiting: dict[int, _Request]) -> None:
        while waiting and (message := self._line.receive()) is not None:
            try:
                self._take(capture, waiting, message)
            except WireError:
                self.damaged += 1

    def _take(self, capture: Capture, waiting: dict[int, _Request], message: bytes) -> None:
        kind, boot, reader = unseal(message)
        request, frame = waiting.get(reader.number()), reader.number()
        if not request or (boot, frame) != (capture.stream.boot, capture.frame):
            self.stray += 1
        elif kind == wire.EXPIRED:
            self.expired += 1
            del waiting[request.number]
        else:
            first = reader.number()
            end = first + reader.number(1)
            if end > len(request.blocks):
                raise malformed("there are more blocks than were asked for")
            if end == len(request.blocks):
                del waiting[request.number]
            blocks = request.blocks[first:end]
            # Skip a repeated answer, whose differences would otherwise be added twice.
            held = capture.levels[blocks[blocks < capture.stream.layout.tiles]]
            if not request.have or (held == request.have).all():
                capture.refine(blocks, request.have, request.want, request.colour, reader.take())


def _has_colour(capture: Capture, places: Blocks, level: int) -> Tiles:
    return np.asarray((capture.levels[capture.chroma_of(places)] >= level).all(axis=0))


def _runs(places: Blocks) -> bytearray:
    """Run-length code the tiles: how many to skip and how many to take, in turn."""
    last = np.append(np.diff(places) > 1, True)
    edges = np.column_stack([places[np.roll(last, 1)], places[last] + 1]).ravel()
    out = bytearray()
    put(out, *np.diff(edges, prepend=0).tolist())
    return out
