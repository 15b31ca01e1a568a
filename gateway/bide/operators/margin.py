"""Time averages, and margins: how far an average may be from the one with no reading missing.

The signal is modelled as a random walk. docs/reference/trust.md has the reasoning.
"""

import math
from collections.abc import Sequence

from msgspec import Struct

from bide.operators.pane import Area, Pane, Span
from bide.operators.trace import Trace

# The usual step is a signal's change in a tick, learnt from earlier windows. It weighs as much as
# this many readings of the current window, so a calm window does not hide that a signal can jump.
_USUAL_WEIGHT = 4
_USUAL_DEGREES_OF_FREEDOM = 4
_USUAL_MEMORY_PANES = 20
# The usual step is a mean of square roots, which lies below the plain mean by about this much.
_USUAL_SCALE = 1.15
_BENDS_SHARE = 0.25
# With a known bias the error is one-sided: 1.645 / 1.96.
_ONE_SIDED = 0.84
# A walk may be extrapolated over as many ticks as it has been seen for, and always over this many.
# Beyond that, the margin would be wider than all the movement that was seen, and say nothing.
_LEAST_TRUSTED_TICKS = 30


class Guess(Struct, frozen=True, gc=False):
    """An estimate of a stream's average with no reading missing, its 95% margin and its ticks."""

    centre: float
    margin: float | None
    ticks: float
    complete: bool = False
    # How far the margin extrapolates the walk, as a share of how far it may.
    extrapolation: float = 0.0


def line_area(pane: Pane, span: Span) -> Area | None:
    """The area under the line through the readings. The last value is held to the window's end."""
    trace = pane[Trace]
    if trace.last is None:
        return None
    (first_ms, first), (last_ms, last) = trace.first, trace.last
    area = trace.area + last * (span.end_ms - last_ms)
    start_ms = pane.known_from_ms(span)
    if pane.before is None or first_ms <= start_ms:
        return Area(area, span.end_ms - first_ms)
    before_ms, before = pane.before
    lead_ms = first_ms - start_ms
    level = first + (before - first) * lead_ms / (first_ms - before_ms) / 2
    return Area(area + level * lead_ms, span.end_ms - start_ms)


def guess(pane: Pane, span: Span) -> Guess | None:
    """The mean over all of the window's ticks, with the missing ones interpolated."""
    trace, tick_ms = pane[Trace], pane.tick_ms
    if trace.last is None:
        return _guess_from_before(pane, span)
    (first_ms, first), (last_ms, last) = trace.first, trace.last
    lead = max(0, first_ms - span.start_ms) // tick_ms
    tail = (span.end_ms - 1 - last_ms) // tick_ms
    total = trace.area / tick_ms + (first + last) / 2 + lead * first + tail * last
    between, held = trace.gaps / 12, _held_variance(tail)
    if pane.before and lead:
        # The reading before the window pins down the far end of the first gap.
        gap = max(lead + 1, trace.ticks_in(first_ms - pane.before[0]))
        pull = lead * (lead + 1) / 2
        total += (pane.before[1] - first) * pull / gap
        between += _held_variance(lead) - pull * pull / gap
    else:
        held += _held_variance(lead)
    ticks = (last_ms - first_ms) / tick_ms + 1 + lead + tail
    margin = _half_width(pane, between, held, ticks)
    extrapolation = (between + held) / (ticks * ticks * max(trace.joins, _LEAST_TRUSTED_TICKS))
    return Guess(total / ticks, margin, ticks, between + held <= 0, extrapolation)


def margin_around(value: float, guesses: Sequence[Guess]) -> float | None:
    """How far `value` may lie from the mean of the streams, each weighted by its ticks."""
    is_complete, ticks = True, 0.0
    for each in guesses:
        is_complete &= each.complete
        ticks += each.ticks
    if is_complete:
        return 0.0
    centre = noise = extrapolation = 0.0
    for each in guesses:
        if each.margin is None:
            return None
        centre += each.centre * each.ticks / ticks
        noise = math.hypot(noise, each.margin * each.ticks / ticks)
        extrapolation += each.extrapolation * (each.ticks / ticks) ** 2
    if extrapolation > 1 and noise:
        return None
    return max(noise, abs(value - centre) + _ONE_SIDED * noise)


def next_usual_step(pane: Pane) -> float | None:
    """The usual change in a tick, as the pane after this one will know it."""
    (step, _, joins), usual = _roughness(pane), pane.carry.usual_step
    if not joins:
        return usual
    if usual is None:
        return step
    # The average is taken over square roots, so that one outlier does not widen margins for hours.
    root = math.sqrt(usual)
    return (root + (math.sqrt(step) - root) / _USUAL_MEMORY_PANES) ** 2


def _guess_from_before(pane: Pane, span: Span) -> Guess | None:
    if pane.before is None:
        return None
    ticks = (span.end_ms - span.start_ms) / pane.tick_ms
    away = (span.start_ms - pane.before[0] - 1) // pane.tick_ms
    variance = _held_variance(ticks) + away * ticks * ticks
    margin = _half_width(pane, 0, variance, ticks)
    extrapolation = variance / (ticks * ticks * _LEAST_TRUSTED_TICKS)
    return Guess(pane.before[1], margin, ticks, extrapolation=extrapolation)


def _held_variance(ticks: float) -> float:
    return ticks * (ticks + 1) * (2 * ticks + 1) / 6


def _roughness(pane: Pane) -> tuple[float, float, int]:
    """The step in a tick, the same step with any trend left in, and the number of joins."""
    trace = pane[Trace]
    steps, ticks, joins = trace.steps, trace.ticks, trace.joins
    if pane.before and trace.last:
        step = trace.first[1] - pane.before[1]
        steps += step * step
        ticks += trace.ticks_in(trace.first[0] - pane.before[0])
        joins += 1
    if not joins:
        return 0.0, 0.0, 0
    drift = math.sqrt(steps / ticks)
    bend = math.sqrt(trace.bends / trace.bend_weight) if trace.bend_weight else drift
    # Steps overstate the roughness of a trend, and bends that of noise, so the two are blended.
    return math.pow(drift, 1 - _BENDS_SHARE) * math.pow(bend, _BENDS_SHARE), drift, joins


def _half_width(pane: Pane, between: float, held: float, ticks: float) -> float | None:
    """The 95% margin of a mean over `ticks`.

    For a walk with steps of 1, `between` is the variance of the sum over the gaps between
    readings, and `held` is its variance before the first reading and after the last.
    """
    if between + held <= 0:
        return 0.0
    step, drift, joins = _roughness(pane)
    if (usual := pane.carry.usual_step) is not None:
        step = (joins * step + _USUAL_WEIGHT * _USUAL_SCALE * usual) / (joins + _USUAL_WEIGHT)
        joins += _USUAL_DEGREES_OF_FREEDOM
    # A line through a gap follows a trend. A held value does not.
    variance = step**2 * between + max(step, drift) ** 2 * held
    return student_975(joins) * math.sqrt(variance) / ticks if joins else None


def student_975(degrees: int) -> float:
    """The t distribution's 97.5% point, by its Cornish-Fisher series: within 1% from 3 on."""
    if degrees <= 2:
        return 12.706 if degrees == 1 else 4.303
    return 1.96 + (2.372 + (2.822 + 2.556 / degrees) / degrees) / degrees
