"""A comparison in words and as a table."""

import shlex
import textwrap

from bide.core.text import printable
from bide.core.times import describe_duration
from bide_tools.battery.model import describe_days
from bide_tools.compare.comparison import Comparison, best_of_bide
from bide_tools.compare.methods import BIDE, FIXED, MethodScore
from bide_tools.report.tables import aligned, format_value

_WIDTH = 96
_FEW_WINDOWS = 30


def report(comparison: Comparison) -> str:
    paragraphs = (
        textwrap.fill(_method(comparison), _WIDTH),
        _table(comparison),
        textwrap.fill(_saving(comparison), _WIDTH),
        textwrap.fill(_battery(comparison), _WIDTH, break_on_hyphens=False),
        f"Suggested query, for bide replay:\n  -q {shlex.quote(comparison.suggested_query)}",
    )
    return "\n".join(map(printable, "\n\n".join(paragraphs).split("\n")))


def label(outcome: MethodScore) -> str:
    has_both_operators = outcome.method in (BIDE, FIXED)
    return f"{outcome.method} {outcome.operator}" if has_both_operators else outcome.method


def _method(comparison: Comparison) -> str:
    count = len(comparison.sources)
    origin = f"{count} sources" if count > 1 else f"the source {comparison.sources[0]}"
    extent = " (the start of the recording; --limit takes more)" if comparison.partial else ""
    pattern = "in gaps like the recording's own" if comparison.hidden_as_own_gaps else "at random"
    text = (
        f"Compared on {comparison.readings:,} readings of {comparison.field} from {origin}"
        f"{extent}. What a real gap held is unknown, so the readings were laid out one a tick, and "
        f"{comparison.hidden:.0%} of them hidden, {pattern}. Error is the mean distance to the "
        "same average over the same window with nothing hidden."
    )
    if comparison.on_change:
        text += " These readings come only on change, so take the times below as rough."
    return text


def _table(comparison: Comparison) -> str:
    error = f"error {comparison.unit}".strip()
    costs = ("window", "delay", "empty", "messages", "bytes", "battery")
    head = ("method", error, *costs, "in a query")
    lines = aligned([head, *map(_row, comparison.methods)])
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _row(outcome: MethodScore) -> tuple[str, ...]:
    return (
        label(outcome),
        format_value(outcome.error, 3),
        _duration(outcome.window_seconds),
        _duration(outcome.delay_seconds),
        "-" if outcome.empty is None else f"{outcome.empty:.1%}",
        f"{outcome.messages:,}",
        f"{outcome.bytes:,}",
        _life(outcome),
        outcome.window,
    )


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else describe_duration(round(seconds * 1000))


def _life(outcome: MethodScore) -> str:
    return describe_days(outcome.battery_days)


def _each_reading(comparison: Comparison) -> MethodScore:
    return next(each for each in comparison.methods if each.method == "SWM")


def _battery(comparison: Comparison) -> str:
    bide, each_reading = best_of_bide(comparison.methods), _each_reading(comparison)
    return (
        f"Battery life is modelled, not measured: on {comparison.battery_mah:,g} mAh, one "
        f"{comparison.board} would last {_life(bide)} with Bide, and {_life(each_reading)} if it "
        "sent every reading. --board and --battery choose others."
    )


def _saving(comparison: Comparison) -> str:
    bide, each_reading = best_of_bide(comparison.methods), _each_reading(comparison)
    text = (
        f"Against sending every reading, Bide sends {bide.messages / each_reading.messages:.0%} "
        f"of the messages and {bide.bytes / each_reading.bytes:.0%} of the bytes."
    )
    if bide.covered is not None:
        text += f" {bide.operator}'s margin held the truth in {bide.covered:.0%} of windows."
    if bide.windows < _FEW_WINDOWS:
        text += f" With only {bide.windows} windows, the errors are largely chance."
    return f"{text} Delay is the time between answers. Bytes leave out MQTT's and TCP's headers."
