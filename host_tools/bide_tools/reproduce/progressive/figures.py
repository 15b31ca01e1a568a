"""The figures, each drawn from the tables alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bide_tools.report.plotting import panels
from bide_tools.report.tables import Table
from bide_tools.reproduce.progressive.experiments import CONVENTIONAL, METHODS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Tables = Mapping[str, Table]


def draw(tables: Tables, folder: Path) -> None:
    for name, figure in {"course": _course, "sweeps": _sweeps, "processors": _processors}.items():
        figure(tables).savefig(folder / f"{name}.png")


def _course(tables: Tables) -> "Figure":
    figure, (axes,) = panels("Delay during a run (FProb 0.7)", 1)
    for streams in dict.fromkeys(tables["course"].column("streams")):
        points = _points(tables["course"].where(streams=streams), "second", "delay_ms")
        axes.plot(*points, label=f"{streams} streams")
    axes.set(xlabel="time of capture, s", ylabel="delay, ms", yscale="log")
    axes.legend(frameon=False)
    return figure


def _sweeps(tables: Tables) -> "Figure":
    figure, row = panels("Mean delay of the frames that reach the last level", 3)
    sweeps = (
        ("streams", "streams", "streams, at 100 ms"),
        ("intervals", "interval_ms", "interval in ms, for 8 streams"),
        ("levels", "levels", "levels, for 8 streams at 100 ms"),
    )
    for axes, (name, across, label) in zip(row, sweeps, strict=True):
        _lines(axes, tables[name], across, "delay_ms")
        axes.set(xlabel=label, ylabel="delay, ms")
    for axes in row[:2]:
        axes.set_yscale("log")
    row[2].set_ylim(0)
    return _legend(figure, row[0])


def _processors(tables: Tables) -> "Figure":
    figure, row = panels("More processors help only until the link is full", 2)
    table = tables["processors"]
    for axes, link_mbps in zip(row, dict.fromkeys(table.column("link_mbps")), strict=False):
        _lines(axes, table.where(link_mbps=link_mbps), "processors", "max_stable_streams")
        axes.set(title=f"{link_mbps} Mbit/s", xlabel="processors", ylabel="most stable streams")
        axes.set_ylim(0, 1.05 * max(map(float, table.column("max_stable_streams"))))
    return _legend(figure, row[0])


def _lines(axes: "Axes", table: Table, across: str, up: str) -> None:
    for number, method in enumerate(METHODS):
        points = _points(table.where(method=method), across, up)
        if method == CONVENTIONAL:
            # Dashed and on top, since FProb 1 may lie exactly under it.
            axes.plot(*points, "k--", label=method, zorder=3)
        else:
            style = f"C{number - 1}{'osD^v'[number - 1]}-"
            axes.plot(*points, style, markersize=4, linewidth=1.2, label=f"FProb {method}")
    axes.locator_params("x", integer=True)


def _points(table: Table, across: str, up: str) -> list[list[float]]:
    return [list(map(float, table.column(key))) for key in (across, up)]


def _legend(figure: "Figure", axes: "Axes") -> "Figure":
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    return figure
