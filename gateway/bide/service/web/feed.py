"""Recent results in order, so that the page can ask for just those that it has not seen."""

import secrets
from collections import deque
from collections.abc import Sequence
from itertools import islice

from bide.records import Result
from bide.service.outputs.base import Output
from bide.service.web.shapes import News

REMEMBERED_RESULTS = 5000


class Feed(Output):
    """Keeps results in memory, since the store overwrites a revised one and so loses the order."""

    def __init__(self) -> None:
        self._recent: deque[Result] = deque(maxlen=REMEMBERED_RESULTS)
        self._count = 0
        # Part of each cursor, so that a cursor from before a restart is recognised.
        self._run = secrets.token_hex(4)

    def send(self, results: Sequence[Result]) -> None:
        self._recent += results
        self._count += len(results)

    def after(self, cursor: str) -> News:
        run, _, seen = cursor.partition("-")
        is_ours = run == self._run and seen.isdecimal() and len(seen) < 20
        unseen = self._count - int(seen) if is_ours else -1
        latest = f"{self._run}-{self._count}"
        if not 0 <= unseen <= len(self._recent):
            return News(latest, complete=False, results=[])
        return News(latest, True, list(islice(self._recent, len(self._recent) - unseen, None)))
