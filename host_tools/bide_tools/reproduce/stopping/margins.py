"""AVG and TIME_AVG with their margins, from the product's operators, beside the truth."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bide.operators.margin import next_usual_step, student_975
from bide.operators.pane import Carry, Pane, Span
from bide.operators.table import OPERATORS
from bide.operators.tallies import Moments
from bide.operators.trace import Trace
from bide_tools.reproduce.stopping.windows import (
    Bounds,
    Mask,
    Values,
    aggregate,
    complete_time_average,
)

_TICK_MS = 1000
# With nothing missing the margin is 0, and the answer differs from the truth by rounding alone.
_ROUNDING = 1e-9


class Outcomes(NamedTuple):
    """An entry for each window. An error is the distance to the same operator on all readings."""

    avg_error: Values
    avg_margin: Values
    time_avg_error: Values
    time_avg_margin: Values
    # From TIME_AVG to the plain mean of all readings, which is AVG's truth.
    time_avg_from_mean: Values
    t_interval: Values

    @classmethod
    def of(cls, complete: Values, bounds: Bounds, answers: Values) -> "Outcomes":
        """`answers` has columns for AVG, its margin, TIME_AVG, its margin, STDDEV and COUNT."""
        avg, avg_margin, time_avg, time_avg_margin, deviation, count = answers.T
        mean = aggregate("AVG", complete, bounds)
        return cls(
            np.abs(avg - mean),
            avg_margin,
            np.abs(time_avg - complete_time_average(complete, bounds)),
            time_avg_margin,
            np.abs(time_avg - mean),
            np.array([student_975(int(each) - 1) for each in count]) * deviation / np.sqrt(count),
        )

    @classmethod
    def joined(cls, parts: Iterable["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def summary(self) -> dict[str, float]:
        t_interval = self.t_interval.mean()
        figures = {
            "error_ratio": self.time_avg_error.mean() / self.avg_error.mean(),
            "time_avg_coverage_%": 100 * _coverage(self.time_avg_error, self.time_avg_margin),
            "avg_coverage_%": 100 * _coverage(self.avg_error, self.avg_margin),
            "time_avg_width": self.time_avg_margin.mean() / t_interval,
            "avg_width": self.avg_margin.mean() / t_interval,
        }
        return {name: float(figure) for name, figure in figures.items()}


def measure(complete: Values, usable: Mask, bounds: Bounds) -> Outcomes:
    """Feed one stream's panes as the engine does, without the cost of the engine's routing."""
    ticks = np.flatnonzero(usable[: bounds[-1]])
    times_ms, values = (ticks * _TICK_MS).tolist(), complete[ticks].tolist()
    spans = (Span(*pair) for pair in pairwise((bounds * _TICK_MS).tolist()))
    average, time_average, deviation = (OPERATORS[each] for each in ("AVG", "TIME_AVG", "STDDEV"))
    pane, answers = Pane((Moments, Trace), _TICK_MS), []
    for span, (first, end) in zip(
        spans, pairwise(ticks.searchsorted(bounds).tolist()), strict=True
    ):
        if first < end:
            pane.add(times_ms[first:end], values[first:end])
        answers.append(
            (
                *average.answer([pane], span, None)[:2],
                *time_average.answer([pane], span, None)[:2],
                deviation.answer([pane], span, None).value,
                end - first,
            )
        )
        closed, pane = pane, Pane((Moments, Trace), _TICK_MS)
        pane.carry = Carry(closed.last, next_usual_step(closed))
    return Outcomes.of(complete, bounds, np.array(answers, dtype=float))


def _coverage(errors: Values, margins: Values) -> float:
    return float((errors <= margins + _ROUNDING).mean())
