"""What a rule over windows says, given its condition's truth in each window."""

from msgspec import Struct
from msgspec.structs import replace

from bide.core.times import NEVER
from bide.records import ClosedWindow, Result, Source
from bide.windows.context import Context
from bide.windows.members import Members
from bide.windows.sustain import Run, length_ms, sustained_groups


class VerdictsState(Struct, array_like=True):
    # Under SUSTAINED, by the results' group.
    runs: dict[str, Run] = {}
    # The gateway was not listening until this time.
    deaf_until_ms: int = -NEVER


class Verdicts:
    """Applies SUSTAINED, and blames no source for the gateway's own downtime."""

    def __init__(self, context: Context, members: Members) -> None:
        self.state = VerdictsState()
        self._context = context
        self._members = members

    def resume(self, series: str) -> None:
        """A rule that was true stays so. One that was waiting starts again."""
        for group in sustained_groups(self._context, series):
            self.state.runs[group] = Run(is_sustained=True)

    def rename(self, old: str, source: Source) -> None:
        self._context.follow_rename(self.state.runs, old, source)

    def apply(self, window: ClosedWindow, results: list[Result]) -> list[Result]:
        """Take the first results of each window, in order. A SELECT's are left as they are."""
        if not self._context.plan.is_rule:
            return results
        return [replace(each, value=self._verdict(window, each)) for each in results]

    def _verdict(self, window: ClosedWindow, result: Result) -> bool | None:
        truth = None if result.value is None else bool(result.value)
        is_empty = not (result.used or result.rejected or "held" in result.flags)
        if is_empty and window.start_ms < self.state.deaf_until_ms:
            truth = None
        if (sustained := self._context.plan.sustained) is None:
            return truth
        run = self.state.runs.pop(result.group, None) or Run()
        run.follow(truth, window.end_ms)
        run.reach(window.end_ms, length_ms(sustained, self._members.sources.values()))
        if run != Run():
            self.state.runs[result.group] = run
        return truth and run.is_sustained
