"""A site's side of forwarding: one batch at a time, each starting where the last answer says."""

import logging
import secrets
from collections.abc import Callable

import msgspec

from bide.config.forward import ForwardConfig
from bide.engine import Engine
from bide.errors import UsageError
from bide.events import Event, Upstream
from bide.forwarding.batches import Packer
from bide.forwarding.limits import RETRY_MS
from bide.forwarding.messages import (
    Answer,
    SiteBatch,
    SiteMessage,
    decode_answer,
    digest_of,
    encode_message,
)
from bide.forwarding.needs import Needs
from bide.service.forwarding.backlog import Backlog
from bide.service.quiet_log import QuietLog
from bide.service.store.writer import Store

log = logging.getLogger(__name__)

_NOTE = "upstream"


class Sender:
    """Decides what to send and when, with no I/O. Send each message only after a commit."""

    def __init__(
        self,
        config: ForwardConfig,
        store: Store,
        engine: Engine,
        step: Callable[[Event, int], None],
    ) -> None:
        self.backlog = Backlog(store)
        self._site = config.site
        self._store = store
        self._engine = engine
        self._step = step
        self._packer = Packer(
            engine.sources, engine.settings.grace_ms, config.every_ms, config.readings
        )
        self._quiet = QuietLog(log)
        # A random start keeps an answer to an earlier run from matching a message of this one.
        self._number = secrets.randbits(48)
        self._unanswered: SiteBatch | None = None
        self._is_answered = False
        self._sent_ms = self._due_ms = 0

    def start(self, now_ms: int) -> None:
        """Restore the upstream's queries, so that nodes serve them even while it is away."""
        note = self._store.note(_NOTE)
        stored = msgspec.json.decode(note, type=Upstream) if note else Upstream("")
        if not (stored.site == self._site and self._follow(stored, now_ms)):
            self._follow(Upstream(self._site), now_ms)

    def hurry(self) -> None:
        self._due_ms = 0

    def next_message(self, now_ms: int) -> bytes | None:
        is_early = self._sent_ms <= now_ms < self._due_ms
        if is_early and not (self._is_answered and self._packer.has_newcomers):
            return None
        self._sent_ms, self._due_ms = now_ms, now_ms + RETRY_MS
        batch = None
        if self._is_answered:
            self._number += 1
            self._is_answered = False
            if self.backlog.is_settled:
                needs, digest = self._engine.upstream_needs, digest_of(self._engine.upstream.asked)
                stretch = self.backlog.next_stretch()
                batch = self._unanswered = self._packer.pack(stretch, needs, digest, now_ms)
        return encode_message(SiteMessage(1, self.backlog.store_id, self._number, batch))

    def receive(self, payload: bytes, now_ms: int) -> None:
        try:
            answer = decode_answer(payload)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            self._quiet.warn("answer", f"cannot read the answer of the gateway above: {error}")
            return
        is_awaited = answer.number == self._number and not self._is_answered
        if not (is_awaited or answer.number is None):
            return
        upstream = Upstream(self._site, answer.asked, answer.above)
        is_news = upstream != self._engine.upstream
        if is_news and not self._follow(upstream, now_ms):
            return
        if self._site in answer.above:
            problem = (
                f"a gateway above is also the site {self._site!r}; is it a loop? Not forwarding"
            )
            self._quiet.warn("loop", problem)
            return
        if is_awaited:
            self._note(answer)
        if self._is_answered and (is_news or answer.number is None):
            self.hurry()

    def _note(self, answer: Answer) -> None:
        batch, self._unanswered, self._is_answered = self._unanswered, None, True
        self.backlog.note_position(answer.position)
        if batch:
            self.backlog.note_fate(answer.is_taken)
        if batch and answer.is_taken:
            self._packer.note_taken(batch)
            self._due_ms = self._sent_ms + batch.next_in_ms
        else:
            # The other side may have lost its store, or gone back to an older one.
            self._packer.forget_told()
            self.hurry()

    def _follow(self, upstream: Upstream, now_ms: int) -> bool:
        try:
            Needs(upstream.site, upstream.asked)
        except UsageError as error:
            problem = (
                "not forwarding, until this Bide has the version and plug-ins of the one above"
            )
            self._quiet.warn("query", f"{problem}: {error}")
            return False
        self._store.save_note(_NOTE, msgspec.json.encode(upstream).decode())
        self._step(upstream, now_ms)
        return True
