"""Bide and each baseline, set up to be fair to one another, and what each achieves."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct

from bide.errors import UsageError
from bide.operators.baselines import SendOnChange
from bide_node.plan import DEADLINE_TICKS_PER_READING
from bide_tools.compare import traffic
from bide_tools.compare.hiding import Trial
from bide_tools.compare.scoring import Scored, score
from bide_tools.compare.traffic import Traffic

BIDE, FIXED = "Bide", "fixed"
_OPERATORS = ("TIME_AVG", "AVG")
_PAPERS_MODELS = ("SWM", "IMM", "SSM", "ANESM", "EMAM")
_BISECTIONS = 12
_SMALLEST_CHANGE = 1e-6
# Bide and the fixed window with each operator, the count window and send-on-change.
METHOD_COUNT = 2 * len(_OPERATORS) + 2 + len(_PAPERS_MODELS)


class MethodScore(Struct, frozen=True):
    """What one method achieved. A figure is None if there was no window or margin to measure."""

    method: str
    operator: str
    # As written in a query.
    window: str
    windows: int
    error: float | None
    covered: float | None
    window_seconds: float | None
    # The mean time between one source's answers.
    delay_seconds: float | None
    empty: float | None
    messages: int
    bytes: int
    # By a board's power model.
    battery_days: float = 0


def outcomes(trials: Sequence[Trial], readings: int, change: float | None) -> Iterator[MethodScore]:
    """Run each method. Send-on-change may send as much as Bide, unless `change` is given."""
    enough = f"[ENOUGH {readings} READINGS EACH]"
    # A node always has a deadline, so the query states one: a replay would have none.
    deadline = f"WITHIN {DEADLINE_TICKS_PER_READING * readings} TICKS"
    live = f"[ENOUGH {readings} READINGS EACH {deadline}] GROUP BY source"
    sent = traffic.traffic(trials, traffic.plan_of(f"SELECT TIME_AVG(x) FROM * {live}"))
    for operator in _OPERATORS:
        windows = _score_all(trials, operator, live)
        if not windows:
            raise UsageError(
                f"too few readings are left to fill a window of {readings}; "
                "lower --readings or --loss"
            )
        yield _outcome(BIDE, operator, enough, windows, sent)
    ticks = round(fmean(each.ticks for each in windows))
    yield from _of_equal_delay(trials, ticks, _matching_change(trials, sent, change))
    yield from _sliding(trials, readings)


def _of_equal_delay(trials: Sequence[Trial], ticks: int, change: float) -> Iterator[MethodScore]:
    window = f"[RANGE {ticks} TICKS]"
    sent = traffic.traffic(trials, traffic.plan_for_batches(ticks))
    for operator in _OPERATORS:
        yield _outcome(FIXED, operator, window, _score_all(trials, operator, window), sent)
    window += f" USING CHANGE {change:g}"
    passed = [_on_change(each, change) for each in trials]
    sent = traffic.traffic(passed, traffic.plan_for_each_reading())
    yield _outcome("on change", "AVG", window, _score_all(trials, "AVG", window), sent)


def _sliding(trials: Sequence[Trial], readings: int) -> Iterator[MethodScore]:
    """Score the paper's sliding windows, which need every reading, on non-overlapping windows."""
    sent = traffic.traffic(trials, traffic.plan_for_each_reading())
    ticks = sum(len(each.shown) for each in trials)
    seconds = sum(len(each.shown) * each.series.every_ms for each in trials) / 1000
    last = f"LAST {readings} READINGS"
    windows = _score_all(trials, "AVG", f"[{last} SLIDE {readings} READINGS]")
    yield _outcome("count", "AVG", f"[{last}]", windows, sent, seconds / sent.messages)
    for model in _PAPERS_MODELS:
        windows = _score_all(trials, "AVG", f"[RANGE {readings} TICKS] USING {model}")
        window = f"[RANGE {readings} TICKS SLIDE 1 TICK] USING {model}"
        yield _outcome(model, "AVG", window, windows, sent, seconds / ticks)


def _score_all(trials: Sequence[Trial], operator: str, window: str) -> list[Scored]:
    return [each for trial in trials for each in score(trial, operator, window)]


def _outcome(
    method: str,
    operator: str,
    window: str,
    windows: Sequence[Scored],
    sent: Traffic,
    delay_seconds: float | None = None,
) -> MethodScore:
    window_seconds = _mean([each.ticks * each.every_ms / 1000 for each in windows])
    return MethodScore(
        method,
        operator,
        window,
        len(windows),
        error=_mean([each.error for each in windows]),
        covered=_mean([each.covered for each in windows]),
        window_seconds=window_seconds,
        delay_seconds=delay_seconds or window_seconds,
        empty=_mean([each.error is None for each in windows]),
        messages=sent.messages,
        bytes=sent.bytes,
    )


def _mean(figures: Sequence[float | None]) -> float | None:
    known = [each for each in figures if each is not None]
    return fmean(known) if known else None


def _matching_change(trials: Sequence[Trial], bide: Traffic, given: float | None) -> float:
    """The least threshold that sends no more messages than Bide does, rounded to two digits."""
    if given is not None:
        return given

    def is_within_budget(change: float) -> bool:
        return sum(int(_on_change(each, change).shown.sum()) for each in trials) <= bide.messages

    if is_within_budget(0):
        return 0
    high = max(float(np.ptp(each.series.values)) for each in trials)
    low = high * _SMALLEST_CHANGE
    for _ in range(_BISECTIONS):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if is_within_budget(middle) else (middle, high)
    return float(f"{high:.2g}")


def _on_change(trial: Trial, change: float) -> Trial:
    sender, passed = SendOnChange(1, change), trial.shown.copy()
    passed[trial.shown] = [
        sender.accept(each) for each in trial.series.values[trial.shown].tolist()
    ]
    return Trial(trial.series, passed)
