"""The web thread's only way to the gateway's state."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bide.errors import BideError
from bide.service.gateway import Gateway
from bide.service.store.reader import StoreReader
from bide.service.web.snapshot import Snapshot, take_snapshot

_T = TypeVar("_T")

TIMEOUT_SECONDS = 4.0
_POLL_SECONDS = 0.1


class UnavailableError(BideError):
    """The loop is stuck or has ended, or the store has failed."""


class Link:
    """Runs the web thread's work on the gateway's loop, or on a reader of the store."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self._closed = threading.Event()

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        """Make waiting calls fail, because the loop has stopped."""
        self._closed.set()

    async def call(self, work: Callable[[], _T]) -> _T:
        """Run `work` on the loop. Ingest waits for it, and a bug in it would end the gateway."""
        answer = asyncio.wrap_future(self.gateway.call(work))
        try:
            for _ in range(round(TIMEOUT_SECONDS / _POLL_SECONDS)):
                await asyncio.wait([answer], timeout=_POLL_SECONDS)
                if answer.done():
                    return answer.result()
                if self._closed.is_set():
                    raise UnavailableError("the gateway is stopping")
            raise UnavailableError(f"the gateway's loop has not answered in {TIMEOUT_SECONDS:g} s")
        finally:
            # Work that has not begun is withdrawn, so a refused change cannot happen later.
            answer.cancel()

    async def snapshot(self, with_control: bool = False, spares: int | None = None) -> Snapshot:
        return await self.call(lambda: take_snapshot(self.gateway, with_control, spares))

    async def read_store(self, work: Callable[[StoreReader], _T]) -> _T:
        def read() -> _T:
            with StoreReader.open(Path(self.gateway.config.store.path)) as reader:
                return work(reader)

        try:
            return await asyncio.to_thread(read)
        except sqlite3.Error as error:
            raise UnavailableError(f"cannot read the store: {error}") from None
