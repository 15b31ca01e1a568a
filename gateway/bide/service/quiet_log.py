"""Rate-limited warnings, so that a faulty device cannot fill the disk with its log lines."""

import logging
import time
from collections import Counter

from bide.core.text import printable

_INTERVAL_SECONDS = 60


class QuietLog:
    """Logs each kind of trouble at most once a minute, with a count of what it held back."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._quiet_until: dict[str, float] = {}
        self._held_back: Counter[str] = Counter()

    def warn(self, kind: str, text: str) -> None:
        now = time.monotonic()
        if now < self._quiet_until.get(kind, now):
            self._held_back[kind] += 1
            return
        self._quiet_until[kind] = now + _INTERVAL_SECONDS
        held_back = self._held_back.pop(kind, 0)
        self._log.warning(
            "%s%s", printable(text), f" (and {held_back} like it)" if held_back else ""
        )
