"""Runs every method on a recording, and collects the figures."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from bide.errors import UsageError
from bide.inputs.recording import Recording
from bide.query.mistake import QueryError
from bide.query.parser import parse
from bide.settings import Settings
from bide_node.plan import DEFAULT_READINGS
from bide_tools.battery.model import Hardware
from bide_tools.compare.hiding import LEAST_WINDOWS, hidden_share, hide
from bide_tools.compare.methods import BIDE, MethodScore, outcomes
from bide_tools.compare.series import extract

# If no window size is given, it is chosen so that a short recording has this many windows.
_WANTED_WINDOWS = 8
_LEAST_READINGS = 2


@dataclass(frozen=True)
class Choices:
    """The user's options. Any that is None is worked out from the recording."""

    limit: int
    battery: Hardware
    field: str | None = None
    sources: str = "*"
    readings: int | None = None
    loss: float | None = None
    change: float | None = None


class Comparison(Struct, frozen=True):
    """All that the report and the plot show."""

    field: str
    unit: str
    sources: list[str]
    readings: int
    # Only the start of the recording was taken.
    partial: bool
    hidden: float
    hidden_as_own_gaps: bool
    on_change: bool
    methods: list[MethodScore]
    suggested_query: str
    board: str
    battery_mah: float


def compare(
    recording: Recording,
    settings: Settings,
    choices: Choices,
    track: Callable[[Iterable[MethodScore]], Iterable[MethodScore]] = iter,
) -> Comparison:
    least = _WANTED_WINDOWS * (choices.readings or DEFAULT_READINGS)
    found = extract(recording, settings, choices.field, choices.sources, choices.limit, least)
    longest = len(found.series[0].values)
    fitting = max(_LEAST_READINGS, min(DEFAULT_READINGS, longest // _WANTED_WINDOWS))
    readings = choices.readings or fitting
    series = [each for each in found.series if len(each.values) >= LEAST_WINDOWS * readings]
    if not series:
        raise UsageError(
            f"windows of {readings} readings need a source with at least "
            f"{LEAST_WINDOWS * readings} of {found.field!r}, and the longest has {longest}; "
            + ("lower --readings" if choices.readings else "record for longer")
        )
    trials, as_own_gaps = hide(series, readings, choices.loss)
    ticks = sum(len(each.shown) for each in trials)
    seconds = sum(len(each.shown) * each.series.every_ms for each in trials) / 1000
    life = partial(choices.battery.best_days, seconds, ticks)
    methods = [
        replace(each, battery_days=life(each.messages, is_plain=each.method != BIDE))
        for each in track(outcomes(trials, readings, choices.change))
    ]
    on_change = all(each.on_change for each in series)
    best = best_of_bide(methods)
    field = _spelled(found.field)
    # The value of a source that reports on change holds until its next reading.
    selected = f"TIME_AVG({field}, HOLD)" if on_change else f"{best.operator}({field})"
    sources = "*" if choices.sources == "*" else _quoted(choices.sources, "'")
    return Comparison(
        found.field,
        found.unit,
        sorted(each.source for each in series),
        sum(len(each.values) for each in series),
        found.is_partial,
        hidden_share(trials),
        as_own_gaps,
        on_change,
        methods,
        f"SELECT {selected} FROM {sources} {best.window} GROUP BY source",
        choices.battery.board.title,
        choices.battery.capacity_mah,
    )


def best_of_bide(methods: Iterable[MethodScore]) -> MethodScore:
    return min((each for each in methods if each.method == BIDE), key=lambda each: each.error or 0)


def _spelled(field: str) -> str:
    """Spell a field's name for a query, in quotes only if the parser needs them."""
    try:
        fields = parse(f"SELECT AVG({field}) FROM * [RANGE 1 HOUR]", "suggested").fields
    except QueryError:
        fields = []
    return field if [each.name for each in fields] == [field] else _quoted(field, '"')


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote
