"""What the user says about the files. Whatever is left out is worked out, or asked for."""

import codecs
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from bide.errors import UsageError
from bide.inputs.dates import DATE_ORDERS
from bide.inputs.source_config import SourceConfig
from bide.inputs.timestamps import COUNTS

_SIGNS = {"point": ".", "dot": ".", "comma": ",", "semicolon": ";", "space": " ", "tab": "\t"}


def read_sign(text: str | None) -> str | None:
    """A decimal mark or a separator, given as itself or by its name."""
    return text and _SIGNS.get(text.lower(), text.replace("\\t", "\t"))


@dataclass(frozen=True)
class ReadOptions:
    zone: tzinfo = UTC
    every_ms: int | None = None
    # Further spellings of "no reading", such as -200.
    missing: tuple[str, ...] = ()
    # Names for a table's columns, in place of any header. "-" leaves a column out.
    columns: tuple[str, ...] = ()
    time_column: str | None = None
    source_column: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sources: tuple[SourceConfig, ...] = ()
    aliases: dict[str, str] = field(default_factory=dict)
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.date_order not in (None, *DATE_ORDERS):
            raise UsageError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"--decimal must be point or comma, not {self.decimal!r}")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise UsageError(f"--separator must be tab, space or a sign, not {self.separator!r}")
        if self.time_format and self.time_format not in COUNTS and "%" not in self.time_format:
            raise UsageError(
                f"--time-format must be {', '.join(COUNTS)} or a pattern such as '%d%m%Y %H%M', "
                f"not {self.time_format!r}"
            )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise UsageError(f"--encoding: unknown text encoding {self.encoding!r}") from None
