"""A comparison as a picture: a row for each method, and a panel for each cost."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from bide.core.times import describe_duration
from bide.errors import UsageError
from bide_tools.compare.comparison import Comparison
from bide_tools.compare.methods import BIDE, MethodScore
from bide_tools.compare.report import label
from bide_tools.report.plotting import HOW_TO_GET_FIGURES, can_draw, panels
from bide_tools.report.tables import format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SUFFIXES = (".png", ".svg", ".pdf")
_INCHES = 13, 4
# The axis goes this far past the longest bar, to leave room for its label.
_ROOM = 1.5
_WIDEST_LINEAR_RATIO = 50

_Panel = tuple[Callable[[MethodScore], float | None], Callable[[float], str]]


def check(path: Path) -> None:
    """Check that the plot can be written, before the long work starts."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--plot {path}: the name must end in {', '.join(_SUFFIXES)}")
    if not path.parent.is_dir():
        raise UsageError(f"--plot {path}: there is no folder {path.parent}")


def draw(comparison: Comparison, path: Path) -> str:
    """Write the plot, and return a line that says where it went or why it was left out."""
    if not can_draw():
        return f"No plot was drawn: {HOW_TO_GET_FIGURES}"
    costs: dict[str, _Panel] = {
        f"error {comparison.unit}": (lambda each: each.error, lambda at: format_value(at, 2)),
        "delay": (lambda each: each.delay_seconds, lambda at: describe_duration(round(1000 * at))),
        "empty windows": (lambda each: each.empty, "{:.1%}".format),
        "messages": (lambda each: each.messages, "{:,}".format),
        "bytes": (lambda each: each.bytes, "{:,}".format),
    }
    title = (
        f"{comparison.field}, with {comparison.hidden:.0%} of readings hidden; shorter is better"
    )
    figure, row = panels(title, len(costs))
    figure.set_size_inches(*_INCHES)
    methods = comparison.methods[::-1]
    colours = ["tab:blue" if each.method == BIDE else "darkgrey" for each in methods]
    for axes, (name, (read, spell)) in zip(row, costs.items(), strict=True):
        figures = list(map(read, methods))
        lengths = [each or 0 for each in figures]
        bars = axes.barh(list(map(label, methods)), lengths, color=colours)
        axes.bar_label(bars, ["-" if at is None else spell(at) for at in figures], padding=3)
        axes.set_title(name, loc="left", parse_math=False)
        _scale(axes, lengths)
        axes.tick_params(labelleft=axes is row[0], left=False)
        axes.spines["bottom"].set_visible(False)
        axes.grid(visible=False)
    try:
        figure.savefig(path)
    except OSError as error:
        raise UsageError(f"--plot {path}: {error.strerror}") from None
    return f"Drew {path}."


def _scale(axes: "Axes", lengths: list[float]) -> None:
    """Choose an axis limit at which one poor method does not flatten the other bars."""
    shortest, longest = min(lengths), max(lengths)
    if shortest and longest > _WIDEST_LINEAR_RATIO * shortest:
        low = shortest / 2
        axes.set(xscale="log", xlim=(low, low * (longest / low) ** _ROOM), xlabel="logarithmic")
        axes.minorticks_off()
    else:
        axes.set_xlim(0, _ROOM * longest or 1)
    axes.set_xticks([])
