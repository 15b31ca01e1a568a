"""The samples in a site's store that the upstream gateway has not yet committed."""

import logging
import secrets

import msgspec

from bide.forwarding.batches import Stretch
from bide.forwarding.limits import BATCH_BYTES, BATCH_SAMPLES, LEAST_BATCH_SAMPLES
from bide.forwarding.messages import Position
from bide.records import Sample
from bide.service.store.reader import decode_sample
from bide.service.store.unsent import arrivals_after
from bide.service.store.writer import Store

log = logging.getLogger(__name__)

# Retention keeps the samples after this id.
FORWARDED_NOTE = "forwarded"
_NOTE = "forwarding"


class _Move(msgspec.Struct):
    """Samples that a clock step stored again, under new ids. Some may have been sent before."""

    after_id: int
    until_id: int
    by_ms: int
    # Samples that first arrived by this time were sent. It is None until the next answer.
    sent_ms: int | None = None


class _Kept(msgspec.Struct):
    store_id: int
    # Samples up to this one were sent under an earlier store id.
    floor_id: int = 0
    moves: list[_Move] = []


class Backlog:
    """Picks the samples for the next batch, from the position in the upstream's last answer."""

    def __init__(self, store: Store) -> None:
        self._store = store
        note = store.note(_NOTE)
        self._kept = msgspec.json.decode(note, type=_Kept) if note else _Kept(_new_id())
        self._position: Position | None = None
        self._most_samples = BATCH_SAMPLES
        self._inherited_id = store.last_sample_id()
        self._keep()
        store.save_note(FORWARDED_NOTE, store.note(FORWARDED_NOTE) or "0")

    @property
    def store_id(self) -> int:
        return self._kept.store_id

    @property
    def size(self) -> int:
        return max(0, self._store.last_sample_id() - int(self._store.note(FORWARDED_NOTE) or 0))

    def note_fate(self, has_arrived: bool) -> None:
        """Make batches larger if the last one arrived, and smaller if it did not."""
        most = self._most_samples * 5 // 4 if has_arrived else self._most_samples // 2
        self._most_samples = min(max(most, LEAST_BATCH_SAMPLES), BATCH_SAMPLES)

    def note_move(self, after_id: int, by_ms: int) -> None:
        if (until_id := self._store.last_sample_id()) > after_id:
            self._kept.moves.append(_Move(after_id, until_id, by_ms))
            self._keep()

    def note_position(self, position: Position) -> None:
        kept = self._kept
        if self._position is None and position[0] > self._inherited_id:
            log.warning("this store is older than what it has forwarded; going on from its end")
            self._kept, position = _Kept(_new_id(), self._inherited_id), (0, 0)
            self._keep()
        elif kept.moves:
            kept.moves = [move for move in kept.moves if move.until_id > position[0]]
            sent_ms = position[1]
            for move in kept.moves:
                if move.sent_ms is None:
                    move.sent_ms = sent_ms
                sent_ms = move.sent_ms + move.by_ms
            self._keep()
        if position != self._position:
            self._position = position
            self._store.save_note(FORWARDED_NOTE, str(max(position[0], self._kept.floor_id)))

    @property
    def is_settled(self) -> bool:
        """Whether the position is known. If not, `next_stretch` must wait for an answer."""
        moves = self._kept.moves
        return self._position is not None and all(move.sent_ms is not None for move in moves)

    def next_stretch(self) -> Stretch:
        assert self._position is not None
        after, until = self._position[0], self._position
        samples: list[Sample] = []
        size = 0
        rows = arrivals_after(self._store, max(after, self._kept.floor_id))
        for count, (row_id, received_ms, text) in enumerate(rows):
            # The samples of one frame stay in one batch, unless that would double its size.
            slack = 1 if received_ms != until[1] else 2
            if count >= slack * self._most_samples or size >= slack * BATCH_BYTES:
                return Stretch(after, until, samples, has_more=True)
            until, size = (row_id, received_ms), size + len(text)
            if not self._has_gone_up(row_id, received_ms):
                samples.append(decode_sample(text))
        return Stretch(after, until, samples, has_more=False)

    def _has_gone_up(self, row_id: int, received_ms: int) -> bool:
        return any(
            move.after_id < row_id <= move.until_id
            and received_ms - move.by_ms <= (move.sent_ms or 0)
            for move in self._kept.moves
        )

    def _keep(self) -> None:
        self._store.save_note(_NOTE, msgspec.json.encode(self._kept).decode())


def _new_id() -> int:
    return secrets.randbits(62)
