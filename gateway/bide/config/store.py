"""The [store] table of the configuration."""

import re
from itertools import pairwise

from msgspec import Struct

from bide.core.times import HOUR_MS, MINUTE_MS, NEVER, table_duration

LEAST_KEPT_MS = HOUR_MS

_LEAST_SIZE_BYTES = 1_000_000
_LONGEST_COMMIT_MS = MINUTE_MS
_UNIT_BYTES = {"mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30, "tib": 2**40}
_AGES = ("keep_journal", "keep_readings", "keep_results")


class StoreConfig(Struct, frozen=True):
    """Where the store is, and how much it keeps."""

    path: str = "bide.db"
    # These two default to 7 and 90 days, but never to more than the key that follows.
    keep_journal: str | None = None
    keep_readings: str | None = None
    keep_results: str = "forever"
    max_size: str = "50%"
    commit_every: str = "1s"

    def __post_init__(self) -> None:
        self.max_bytes(disk_bytes=0)
        if self.commit_every_ms > _LONGEST_COMMIT_MS:
            raise ValueError("commit_every: the longest is '1m'")
        for (key, age_ms), (next_key, next_ms) in pairwise(zip(_AGES, self.ages_ms, strict=True)):
            if age_ms > next_ms:
                raise ValueError(f"{key} cannot be longer than {next_key}")

    @property
    def ages_ms(self) -> tuple[int, int, int]:
        """How long the journal, readings and results are kept."""
        results_ms = _age("keep_results", self.keep_results)
        readings_ms = _age("keep_readings", self.keep_readings or "90d")
        if self.keep_readings is None:
            readings_ms = min(readings_ms, results_ms)
        journal_ms = _age("keep_journal", self.keep_journal or "7d")
        if self.keep_journal is None:
            journal_ms = min(journal_ms, readings_ms)
        return journal_ms, readings_ms, results_ms

    @property
    def commit_every_ms(self) -> int:
        return table_duration("commit_every", self.commit_every)

    def max_bytes(self, disk_bytes: int) -> int:
        found = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*(%|[mgt]i?b)\s*", self.max_size.lower())
        if not found:
            raise ValueError(
                f"max_size: {self.max_size!r} is not a size; write one like '500MB' or '8GB',"
                " or a share of the disk like '50%'"
            )
        amount, unit = float(found[1]), found[2]
        if unit == "%":
            if not 0 < amount <= 100:
                raise ValueError("max_size: a share of the disk lies above 0%, and up to 100%")
            # Some file systems do not tell their size.
            return round(disk_bytes * amount / 100) or NEVER
        if amount * _UNIT_BYTES[unit] < _LEAST_SIZE_BYTES:
            raise ValueError("max_size: the least is '1MB'")
        return round(amount * _UNIT_BYTES[unit])


def _age(key: str, text: str) -> int:
    if text.strip().lower() == "forever":
        return NEVER
    age_ms = table_duration(key, text, ", or 'forever'; a year is '365d'")
    if age_ms < LEAST_KEPT_MS:
        # "6m" is more likely meant as months than as minutes.
        raise ValueError(f"{key}: the shortest is '1h'; write months as days, like '180d'")
    return age_ms
