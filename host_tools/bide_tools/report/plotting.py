"""What all figures share. matplotlib is optional, so it is imported only to draw."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

HOW_TO_GET_FIGURES = (
    "figures need matplotlib, which is in Bide's plot extra: pip install matplotlib"
)

_PANEL_INCHES = 4.4, 3.6
_DOTS_PER_INCH = 90


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


def panels(title: str, count: int) -> tuple["Figure", list["Axes"]]:
    """A row of panels. It is made without pyplot, and so needs no display."""
    from matplotlib.figure import Figure

    width, height = _PANEL_INCHES
    figure = Figure((width * count, height), _DOTS_PER_INCH, layout="constrained")
    figure.suptitle(title, parse_math=False)
    row = [figure.add_subplot(1, count, at + 1) for at in range(count)]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
    return figure, row
