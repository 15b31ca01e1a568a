"""The context in which one file is read."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from bide.core.globs import apply_alias
from bide.core.rows import Rows
from bide.errors import UsageError
from bide.events import Presence, Reading
from bide.inputs.date_order import DateOrder
from bide.inputs.dates import order_in_heading, zone_in_heading
from bide.inputs.files.options import ReadOptions
from bide.inputs.files.read_stats import ReadStats
from bide.inputs.files.text import TextFile
from bide.inputs.names import clean_name
from bide.inputs.numerals import is_numeral, read_number
from bide.inputs.problems import AmbiguousError, UnreadableError
from bide.inputs.timestamps import Timestamps
from bide.inputs.units import converter

Timed = tuple[int, Reading | Presence]
Batch = list[Timed] | Rows

_PLACEHOLDER = re.compile(r"-(999(\.9+)?|9{4,}(\.\d+)?|10{5,})")
_MAX_PLACEHOLDERS = 4


@dataclass(slots=True)
class SourceFacts:
    """What the files state about a source."""

    name: str
    every_ms: int | None = None
    on_change: bool | None = None
    units: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)

    def add_fields(self, names: Iterable[str], units: Mapping[str, str]) -> None:
        for name in names:
            self.units[name] = units.get(name) or self.units.get(name, "")


class Intake:
    """What a file format is given: the file, the options, the sources so far, and the counts."""

    def __init__(self, file: TextFile, options: ReadOptions, facts: dict[str, SourceFacts]) -> None:
        self.file = file
        self.options = options
        self.stats = ReadStats()
        # Set by a format that gives each field a row of its own, so that these are joined.
        self.one_field_a_row = False
        self.missing_texts = {text.strip().lower() for text in options.missing}
        self.missing_numbers = {
            read_number(text)[0] for text in options.missing if is_numeral(text)
        }
        self._placeholders: set[float] = set()
        self._facts = facts
        self._by_spelling: dict[str, SourceFacts] = {}

    def source(self, spelling: str) -> SourceFacts:
        if found := self._by_spelling.get(spelling):
            return found
        name = apply_alias(clean_name(spelling), self.options.aliases)
        if not name:
            raise UnreadableError("no source")
        found = self._by_spelling[spelling] = self._facts.setdefault(name, SourceFacts(name))
        return found

    def without_missing(self, values: dict[str, float | None]) -> dict[str, float | None]:
        for value in values.values():
            if value is not None and value <= -999:
                self.check_placeholder(value)
        if self.missing_numbers.isdisjoint(values.values()):
            return values
        return {k: None if value in self.missing_numbers else value for k, value in values.items()}

    def check_placeholder(self, value: float) -> None:
        """Warn of a value such as -9999 or -100000, which loggers write for "no reading"."""
        if _PLACEHOLDER.fullmatch(f"{value:.15g}"):
            self.warn_of_placeholder(value)

    def warn_of_placeholder(self, value: float) -> None:
        if value not in self.missing_numbers and len(self._placeholders) < _MAX_PLACEHOLDERS:
            self._placeholders.add(value)
            self.stats.note(
                f"{self.file.name}: {value:.15g} was read as a value; "
                f"if it stands for no reading, pass --missing={value:.15g}"
            )

    def timestamps(
        self,
        survey: Callable[[], Iterable[str]] = tuple,
        style: str | None = None,
        name: str = "",
        order: str | None = None,
    ) -> Timestamps:
        """`name` is the heading or key of the times, which may state their zone and order."""
        options = self.options
        name = name or options.time_column or ""
        zone = zone_in_heading(name) or options.zone
        date_order = DateOrder(order or order_in_heading(name), survey, self.warn)
        return Timestamps(zone, options.date_order, options.time_format or style, date_order)

    def warn(self, text: str) -> None:
        self.stats.note(f"{self.file.name}: {text}")

    def place(self, line: int) -> str:
        return f"{self.file.name}, line {line}"

    @contextmanager
    def row(self, line: int) -> Iterator[None]:
        """Count the row as read, or as skipped if it proves unreadable."""
        try:
            yield
        except UnreadableError as error:
            self.skip(line, error)
        except AmbiguousError as error:
            raise self.error(line, error) from None
        else:
            self.stats.rows += 1

    def unreadable_value(self, line: int, name: str, shown: str) -> None:
        self.stats.unreadable_value(f"{self.place(line)}, {name}: {shown}")

    def in_unit(
        self, value: float | None, unit: str, wanted: str, line: int, name: str
    ) -> float | None:
        """A value in the unit that its field had first. It is missing if that cannot be."""
        if value is None or not unit or unit == wanted:
            return value
        if convert := converter(unit, wanted):
            return convert(value)
        self.unreadable_value(line, name, f"in {unit}, after {wanted}")
        return None

    def skip(self, line: int, error: UnreadableError) -> None:
        example = self.place(line) + (error.detail and f": {error.detail}")
        self.stats.skip(error.reason, "" if error.reason == "empty" else example)

    def error(self, line: int, cause: object) -> UsageError:
        return UsageError(f"{self.place(line)}: {cause}")
