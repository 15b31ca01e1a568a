"""The figures, each drawn from the tables alone."""

from collections.abc import Mapping
from pathlib import Path

from bide_tools.report.plotting import panels
from bide_tools.report.tables import Table

_ENERGY, _VIOLATION = "energy, J (modelled)", "share of time in violation"
_FIGURES = {
    "loss": (
        "Water temperatures, under a policy on loss",
        {"energy": _ENERGY, "switches": "switches", "violation": _VIOLATION},
    ),
    "zone": (
        "Dangerous areas, under a policy on accuracy that follows the target",
        {"energy": _ENERGY, "violation": _VIOLATION, "f_score": "F-score of the alarms"},
    ),
}
_STYLES = {
    "bide": "C0o-",
    "aqua": "C1s--",
    "odlr": "C2D:",
    "oslr": "C3^:",
    "ode": "C4v:",
    "oda": "C5X:",
}


def draw(tables: Mapping[str, Table], folder: Path) -> None:
    for name, (title, labels) in _FIGURES.items():
        figure, row = panels(title, len(labels))
        for axes, (key, label) in zip(row, labels.items(), strict=True):
            for strategy in dict.fromkeys(map(str, tables[name].column("strategy"))):
                table = tables[name].where(strategy=strategy)
                points = (list(map(float, table.column(each))) for each in ("queries", key))
                axes.plot(*points, _STYLES[strategy], markersize=4, label=strategy)
            axes.set(xlabel="queries", ylabel=label)
            axes.locator_params("x", integer=True)
            if key != "f_score":
                axes.set_ylim(0)
        handles, names = row[0].get_legend_handles_labels()
        figure.legend(handles, names, loc="outside lower center", ncols=len(names), frameon=False)
        figure.savefig(folder / f"{name}.png")
