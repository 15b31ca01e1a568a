"""The figures, each drawn from the tables alone."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bide_tools.report.plotting import panels
from bide_tools.report.tables import Table
from bide_tools.reproduce.stopping.imputation import MODELS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Tables = Mapping[str, Table]

_MARKERS = "osD^vP*Xp"
_AXIS_NAMES = {"beta": "β", "a": "aging a", "c": "cost c, as a share of λ", "n": "streams n"}


def draw(tables: Tables, folder: Path) -> None:
    for name, figure in _FIGURES.items():
        figure(tables).savefig(folder / f"{name}.png")


def _line(axes: "Axes", table: Table, across: str, up: str, label: str) -> None:
    """Plot one line. Rows whose x is a word, such as "real" for beta, are left out."""
    rows = [row for row in table.rows if not isinstance(row[across], str)]
    marker = _MARKERS[len(axes.lines) % len(_MARKERS)]
    points = ([float(row[key]) for row in rows] for key in (across, up))
    axes.plot(*points, marker=marker, markersize=4, linewidth=1.2, label=label)
    axes.set_xlabel(_AXIS_NAMES[across])


def _legend(figure: "Figure", axes: "Axes", columns: int = 5) -> "Figure":
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _dqm(tables: Tables) -> "Figure":
    figure, row = panels("DQM's gain comes from scoring empty windows as 0 (n = 100, h = 10)", 3)
    labels = {
        "error": "DQM",
        "SWM_as_0": "sliding, empty as 0",
        "SWM": "sliding, empty skipped",
        "fixed": "fixed, of equal delay",
    }
    for axes, operator in zip(row, ("AVG", "MAX", "EVENT"), strict=True):
        for key, label in labels.items():
            _line(axes, tables["dqm"].where(n=100, operator=operator), "beta", key, label)
        unit = "share wrong" if operator == "EVENT" else "°C"
        axes.set(title=operator, yscale="log", ylabel=f"error per stream, {unit}")
    return _legend(figure, row[0])


def _delay(tables: Tables) -> "Figure":
    figure, (by_beta, by_aging, by_cost) = panels("Delay E[t*] in ticks (h = 10)", 3)
    _line(by_beta, tables["dqm"].where(n=100, operator="AVG"), "beta", "delay", "DQM")
    for aging in (0.99, 0.9, 0.8):
        table = tables["daqm"].where(n=200, a=aging, operator="AVG")
        _line(by_beta, table, "beta", "delay", f"DAQM, a = {aging}, c = 0")
    for beta in (0.1, 0.3, 0.5):
        table = tables["aging"].where(beta=beta, operator="AVG")
        _line(by_aging, table, "a", "delay", f"DAQM, β = {beta}, c = λ/2")
    for aging in (0.999, 0.95):
        table = tables["cost"].where(a=aging, operator="AVG")
        _line(by_cost, table, "c", "delay", f"DAQM, a = {aging}, β = 0.5")
    for axes in (by_beta, by_aging, by_cost):
        axes.set_ylim(0)
        axes.legend(frameon=False)
    return figure


def _scaling(tables: Tables) -> "Figure":
    figure, (error, delay) = panels("EVENT on many streams (β = 0.3, h = 10)", 2)
    for model in ("DQM", "DAQM"):
        table = tables["scaling"].where(model=model)
        _line(error, table, "n", "error", model)
        _line(delay, table, "n", "delay", model)
    _line(error, tables["scaling"].where(model="DQM"), "n", "SWM", "sliding")
    error.set(xscale="log", ylabel="error per stream, share wrong", ylim=(0, None))
    delay.set(xscale="log", ylabel="delay, ticks", ylim=(0, None))
    return _legend(figure, error)


def _comparison(tables: Tables, readings: int) -> "Figure":
    figure, row = panels(f"Stopping against imputation (dense field, h = {readings})", 4)
    titles = {
        "AVG": "error of AVG, °C",
        "MAX": "error of MAX, °C",
        "M": "window accesses M",
        "C": "operator calls C",
    }
    for axes, (key, title) in zip(row, titles.items(), strict=True):
        for model in ("DQM", "DAQM", *MODELS):
            _line(axes, tables["comparison"].where(h=readings, model=model), "beta", key, model)
        axes.set(title=title, yscale="log")
    return _legend(figure, row[0], 7)


def _accuracy(tables: Tables) -> "Figure":
    figure, (error, coverage) = panels("ENOUGH 10 READINGS EACH, under random loss", 2)
    for model in ("TIME_AVG", "AVG", "IMM", "SSM", "ANESM", "EMAM"):
        _line(error, tables["accuracy"], "beta", model, model)
    error.set(title="Intel temperature", yscale="log", ylabel="error, °C")
    for data in ("Intel", "SensorScope"):
        for field in ("temperature", "humidity", "light"):
            table = tables["margins"].where(data=data, field=field, sources="all")
            _line(coverage, table, "beta", "time_avg_coverage_%", f"{data} {field}")
    coverage.axhline(95, color="grey", linestyle=":")
    coverage.set(title="TIME_AVG's margin", ylabel="windows covered, %", ylim=(88, 100))
    error.set_ylim(bottom=error.get_ylim()[0] / 8)
    error.legend(frameon=False, ncols=3, fontsize="x-small", loc="lower left")
    coverage.legend(frameon=False, ncols=2, fontsize="x-small", loc="lower left")
    return figure


_FIGURES: dict[str, Callable[[Tables], "Figure"]] = {
    "dqm": _dqm,
    "delay": _delay,
    "scaling": _scaling,
    "comparison_h10": lambda tables: _comparison(tables, 10),
    "comparison_h50": lambda tables: _comparison(tables, 50),
    "accuracy": _accuracy,
}
