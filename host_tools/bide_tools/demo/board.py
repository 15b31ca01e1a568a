"""What the demo shows in the terminal."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from bide.records import Result, Source
from bide_tools.demo.stages import Stage
from bide_tools.report.tables import format_value

_BAR_WIDTH = 10


class Board:
    """The table of latest results that the demo keeps up to date."""

    def __init__(self, title: str, stage: Stage) -> None:
        self._title = title
        self._stage = stage
        self._latest: dict[tuple[str, str, str], Result] = {}

    def note(self, results: Iterable[Result]) -> None:
        for result in results:
            key = result.query, result.group, result.name
            if key not in self._latest or not result.revision:
                self._latest[key] = result

    def render(self) -> RenderableType:
        news = [Text(line) for line in self._stage.news()]
        tables = self._nodes(), Text(), self._results()
        return Group(Text(self._title, "bold"), *tables, *([Text(), *news] if news else ()))

    def _nodes(self) -> Table:
        table = _table(["node", "sends", "β"], ["readings", "rejected", "messages", "saved"])
        engine = self._stage.engine
        groups = (group for view in engine.control() for group in view.groups)
        gone = {each.source for group in groups for each in group.candidates if each.objection}
        for name, source in sorted(engine.sources.items()):
            if not source.node:
                continue
            saved = 1 - source.messages / source.usable_ticks if source.usable_ticks else 0
            table.add_row(
                Text(name),
                "nothing" if name in gone else _sends(source),
                "-" if source.beta is None else _bar(source.beta),
                f"{source.readings:,}",
                f"{sum(source.rejections.values()):,}",
                f"{source.messages:,}",
                f"{max(0, saved):.0%}",
            )
        return table

    def _results(self) -> Table:
        table = _table(["query", "source", "latest result"], ["value", "±", "used", "closed by"])
        for (query, group, name), result in sorted(self._latest.items()):
            table.add_row(
                query,
                Text(group or "all"),
                name,
                format_value(result.value, 5),
                format_value(result.margin, 2),
                f"{result.used}/{result.expected}",
                result.closed_by,
            )
        return table


def _bar(share: float) -> str:
    return f"{share:.2f} " + ("█" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "░")


def _sends(source: Source) -> str:
    assert source.node
    if source.node.duty == "standby":
        return "check-ins"
    return "summaries" if source.node.summarises else "batches"


def _table(left: list[str], right: list[str]) -> Table:
    table = Table(*left, box=None, header_style="dim")
    for name in right:
        table.add_column(name, justify="right")
    return table
