"""The plain nodes that Bide is held against. Each has the same board, sensors and quick join."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bide.engine.nodes.plans import DEFAULT_CHECK_IN_MS
from bide.events import Description, Reading
from bide.query.mistake import QueryError
from bide.query.parser import parse
from bide.query.plan import Plan, Range, Since
from bide.records import Result
from bide.replay import Replay
from bide_node.channel import MISSING
from bide_tools.battery.readings import Ticks
from bide_tools.battery.run import Run
from bide_tools.battery.setup import Setup

# Each rate that is tried is faster than the last by this much, or by a tick.
_FASTER = 0.93
# Without an error bound, a change is this share of the field's standard deviation.
_CHANGE_IN_DEVIATIONS = 0.1
_POLICY = re.compile(r"\bQUALITY\s+(?=\w+\s*[<>])", re.IGNORECASE)

# A value of each window, by its query, its output and its end.
_Answers = dict[tuple[str, str, str], float]


class FixedRate(Struct, frozen=True):
    """A node that sends each reading."""

    days: float
    every_ms: int
    # The shares of its windows and of Bide's that are inside the error bounds, if there are any.
    inside: float | None = None
    bide_inside: float | None = None


class OnChange(Struct, frozen=True):
    """A node that reads at each tick, and sends if a field has moved or a check-in is due."""

    days: float
    steps: dict[str, float]


def fixed_rate(setup: Setup, ticks: Ticks, run: Run) -> FixedRate:
    """Find the slowest rate that gives Bide's error and alarm delay, with hindsight.

    Only an error bound leaves room for a slower rate. Without one, or beside a rule, the plain
    node has to take as many readings as Bide does.
    """
    count = len(ticks.rows)
    gap, inside, bide_inside = round(count / max(1, run.activity.readings)), None, None
    if setup.plans and all(map(error_bound, setup.plans.values())):
        judge = _Judge(setup, ticks)
        if (bide_inside := judge.share_inside(_answers(run.results))) is not None:
            for gap in _gaps(judge.shortest_window_ticks):
                inside = judge.share_inside(judge.answers_of_every(gap))
                if inside is not None and inside >= bide_inside:
                    break
    readings = max(1, count // gap)
    seconds = readings * gap * ticks.every_ms / 1000
    days = setup.hardware.best_days(seconds, readings, readings, is_plain=True)
    return FixedRate(days, gap * ticks.every_ms, inside, bide_inside)


def on_change(setup: Setup, ticks: Ticks) -> OnChange:
    """A step as large as the error bound keeps every mean inside that bound."""
    watched = [at for at, each in enumerate(setup.channels) if each.name in setup.fields]
    steps, scaled_steps = {}, {}
    for at in watched or range(len(setup.channels)):
        channel, column = setup.channels[at], ticks.rows[:, at]
        bounds = [
            bound
            for plan in setup.plans.values()
            if (bound := error_bound(plan)) and any(f.name == channel.name for f in plan.fields)
        ]
        usable = column[column < MISSING]
        deviation = float(np.std(usable)) / channel.scale if len(usable) else 0
        steps[channel.name] = min(bounds, default=_CHANGE_IN_DEVIATIONS * deviation)
        scaled_steps[at] = steps[channel.name] * channel.scale
    check_in_ticks = (setup.gateway.check_in_ms or DEFAULT_CHECK_IN_MS) // ticks.every_ms
    rows = ticks.rows.tolist()
    messages = sent_at = 0
    for tick, row in enumerate(rows):
        has_moved = any(abs(row[at] - rows[sent_at][at]) > by for at, by in scaled_steps.items())
        if has_moved or tick - sent_at >= check_in_ticks:
            messages, sent_at = messages + 1, tick
    days = setup.hardware.best_days(ticks.seconds, len(rows), messages, is_plain=True)
    return OnChange(days, steps)


def error_bound(plan: Plan) -> float | None:
    """The error that a query allows in its clock windows. A rule allows none."""
    policy = plan.selection and plan.selection.policy("error")
    if not policy or plan.is_rule or not isinstance(plan.window, Range | Since):
        return None
    return min(each.value for each in policy.thresholds)


class _Judge:
    """Holds answers against those that a reading at every tick gives."""

    def __init__(self, setup: Setup, ticks: Ticks) -> None:
        self._setup = setup
        self._ticks = ticks
        self._bounds = {name: error_bound(plan) or 0 for name, plan in setup.plans.items()}
        self._queries = {name: _without_quality(plan) for name, plan in setup.plans.items()}

    @property
    def shortest_window_ticks(self) -> int:
        return max(1, (self._setup.shortest_slide_ms or 0) // self._ticks.every_ms)

    def share_inside(self, answers: _Answers) -> float | None:
        """A window that has no answer is outside. None says that there are no whole windows."""
        verdicts = [
            key in answers and abs(answers[key] - value) <= self._bounds[key[0]]
            for key, value in self._truth.items()
        ]
        return sum(verdicts) / len(verdicts) if verdicts else None

    def answers_of_every(self, gap: int) -> _Answers:
        setup, ticks = self._setup, self._ticks
        # The middle of each gap is the best place for a reading.
        first = (gap // 2 - ticks.start_ms // ticks.every_ms) % gap
        events = (
            (ticks.time_ms(tick), Reading(setup.name, ticks.time_ms(tick), self._values(tick)))
            for tick in range(first, len(ticks.rows), gap)
        )
        units = {each.name: each.unit for each in setup.channels}
        source = Description(setup.name, gap * ticks.every_ms, units=units)
        settings = replace(setup.gateway, live=False)
        return _answers(Replay([source], events, self._queries, settings))

    @cached_property
    def _truth(self) -> _Answers:
        """The first window and the last are left out, since a run covers only a part of them."""
        answers = self.answers_of_every(1)
        ends = sorted({end for _, _, end in answers})
        return {key: value for key, value in answers.items() if key[2] not in ends[:1] + ends[-1:]}

    def _values(self, tick: int) -> dict[str, float | None]:
        pairs = zip(self._setup.channels, self._ticks.rows[tick].tolist(), strict=True)
        return {each.name: at / each.scale for each, at in pairs if each.low <= at <= each.high}


def _without_quality(plan: Plan) -> str:
    """The text without its policy, if nothing else is lost: it then replays much faster."""
    text = _POLICY.split(plan.text)[0]
    with suppress(QueryError):
        if dataclasses.replace(parse(text), text=plan.text, selection=plan.selection) == plan:
            return text
    return plan.text


def _answers(results: Iterable[Result]) -> _Answers:
    return {
        (each.query, each.name, each.end): each.value for each in results if each.value is not None
    }


def _gaps(longest: int) -> Iterator[int]:
    gap = longest
    while gap:
        yield gap
        gap = min(gap - 1, round(gap * _FASTER))
