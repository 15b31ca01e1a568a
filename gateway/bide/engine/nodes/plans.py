"""Works out what to ask of a node, from the queries that read it."""

import math
from collections.abc import Mapping, Sequence
from datetime import tzinfo

from bide.core.calibration import Calibration
from bide.core.globs import matches
from bide.core.times import DAY_MS, HOUR_MS, to_datetime
from bide.query.expressions import COMPARISONS, Binary, Field, Number, fields_in
from bide.query.plan import Enough, Instant, Last, Plan, Range, Since
from bide.windows.watch import DIRECTIONS, band_and_patience, comparisons_of
from bide_node.limits import MAX_TRIGGERS, MAX_VALUE, MAX_WINDOW_TICKS
from bide_node.plan import Plan as NodePlan
from bide_node.stopping import Policy
from bide_node.trigger import NO_PATIENCE, Trigger

Channels = Sequence[tuple[str, int]]


def plan_for_node(
    name: str,
    channels: Channels,
    every_ms: int,
    queries: Sequence[Plan],
    *,
    filtered: bool,
    zone: tzinfo,
    now_ms: int,
    calibration: Mapping[str, Calibration] | None = None,
) -> NodePlan:
    """`filtered` says that a preset must see each reading, which rules out summaries."""
    plan = _stopping_plan(name, channels, every_ms, queries)
    for query in queries:
        window = query.window
        if isinstance(window, Range | Since):
            period = _flush_ticks(window, every_ms, zone, now_ms)
            plan.flush_ticks = math.gcd(plan.flush_ticks, period)
        elif isinstance(window, Instant):
            _add_rule(plan, name, channels, every_ms, query, window, calibration or {})
    if not filtered and len({query.summary_id for query in queries}) == 1:
        window = queries[0].window
        if isinstance(window, Enough) and window.readings <= MAX_WINDOW_TICKS:
            exact = plan.deadline_ticks * every_ms == window.deadline_ms(every_ms)
            plan.summary_id = queries[0].summary_id if exact else 0
    return plan


def silence_ticks(plan: NodePlan, send_ticks: int = 1) -> int:
    """The longest that a node on this plan goes without sending. See `gather_frames`."""
    return max(send_ticks, min(plan.deadline_ticks, plan.flush_ticks or plan.deadline_ticks))


def gather_frames(plan: NodePlan, queries: Sequence[Plan], age_ticks: int) -> int:
    """Say how many ticks apart a node need send, if results may be `age_ticks` late.

    It sends with a frame that ends on a multiple of that, so the plan is made to end one there.
    The answer is 1, and the plan is unchanged, if every frame has to go at once.
    """
    if any(isinstance(query.window, Instant) for query in queries):
        return 1
    if plan.watched:
        # A window that counts readings is closed at its deadline, without any frames that wait.
        age_ticks = min(age_ticks, plan.deadline_ticks // 2)
    if age_ticks < 2 * (plan.flush_ticks or plan.policy.readings):
        return 1
    plan.flush_ticks = plan.flush_ticks or age_ticks
    return age_ticks - age_ticks % plan.flush_ticks


def _stopping_plan(
    name: str, channels: Channels, every_ms: int, queries: Sequence[Plan]
) -> NodePlan:
    """Follow the query that closes soonest. With clock windows alone, no count ends a batch."""
    counted = [
        (query, query.window) for query in queries if isinstance(query.window, Enough | Last)
    ]
    if not counted:
        plan = NodePlan(list(range(len(channels))))
        if queries and all(isinstance(query.window, Range | Since) for query in queries):
            plan.watched, plan.deadline_ticks = [], MAX_WINDOW_TICKS
        return plan
    query, window = min(counted, key=lambda pair: _readings(pair[1]))
    fields = {
        field for each in query.inputs if matches(name, each.sources) for field in each.fields
    }
    watched = [at for at, (channel, _) in enumerate(channels) if channel in fields or not fields]
    policy = window.policy() if isinstance(window, Enough) else Policy(window.slide)
    policy.readings = min(policy.readings, MAX_WINDOW_TICKS)
    plan = NodePlan(watched, policy)
    if deadlines := [each.deadline_ms(every_ms) for _, each in counted if isinstance(each, Enough)]:
        plan.deadline_ticks = within_bounds(min(deadlines) // every_ms)
    return plan


def _readings(window: Enough | Last) -> int:
    return window.readings if isinstance(window, Enough) else window.slide


def within_bounds(ticks: int) -> int:
    return max(1, min(ticks, MAX_WINDOW_TICKS))


def _flush_ticks(window: Range | Since, every_ms: int, zone: tzinfo, now_ms: int) -> int:
    """A period whose multiples include every window's end, in summer and in winter."""
    shift_ms = window.length.ms(every_ms) if isinstance(window, Range) else window.time_of_day_ms
    if isinstance(window, Range) and window.follows_the_calendar:
        shift_ms = DAY_MS
    offsets = (to_datetime(now_ms + days * DAY_MS, zone).utcoffset() for days in (0, 182))
    offsets_ms = (round(offset.total_seconds() * 1000) for offset in offsets if offset)
    period_ms = math.gcd(window.slide.ms(every_ms), shift_ms, *offsets_ms)
    if period_ms > MAX_WINDOW_TICKS * every_ms or period_ms > DAY_MS:
        period_ms = math.gcd(period_ms, HOUR_MS)
    return within_bounds(period_ms // every_ms)


def _add_rule(
    plan: NodePlan,
    name: str,
    channels: Channels,
    every_ms: int,
    query: Plan,
    rule: Instant,
    calibration: Mapping[str, Calibration],
) -> None:
    names = [channel for channel, _ in channels]
    for comparison in comparisons_of(query, rule):
        fields = fields_in(comparison)
        if not any(field.name in names and matches(name, field.sources) for field in fields):
            continue
        # A node compares its raw readings.
        is_raw = not any(field.name in calibration for field in fields)
        triggers = [] if query.where or not is_raw else _triggers(comparison, channels, rule)
        if triggers and len(plan.triggers) + len(triggers) <= MAX_TRIGGERS:
            plan.triggers += triggers
        else:
            plan.flush_ticks = 1
    if rule.within and not rule.followed_by:
        fresh_ticks = within_bounds(rule.within.ms(every_ms) // every_ms - 1)
        plan.deadline_ticks = min(plan.deadline_ticks, fresh_ticks)


def _triggers(comparison: Binary, channels: Channels, rule: Instant) -> list[Trigger]:
    """None, unless the comparison is of a field with a number."""
    match comparison.left, comparison.right:
        case Field(name), Number(level):
            flip = 1
        case Number(level), Field(name):
            flip = -1
        case _:
            return []
    at, scale = next(
        (at, 10**decimals) for at, (each, decimals) in enumerate(channels) if each == name
    )
    if comparison.sign not in DIRECTIONS:
        steps = [(sign, _least(sign * level, scale, ">=")) for sign in (1, -1)]
        return [Trigger(at, sign, step, step, NO_PATIENCE) for sign, step in steps]
    sign = DIRECTIONS[comparison.sign] * flip
    band, patience = band_and_patience(rule, level)
    step = _least(sign * level, scale, ">=" if "=" in comparison.sign else ">")
    is_switch = level in (0, 0.5, 1) and scale == 1 and rule.hysteresis is None
    release = step if is_switch or not band else _least(sign * level - band, scale, ">=")
    return [Trigger(at, sign, step, release, patience)]


def _least(level: float, scale: int, sign: str) -> int:
    """The least scaled reading that passes, found with the gateway's own arithmetic."""
    near = round(max(-MAX_VALUE, min(level * scale, MAX_VALUE)))
    passing = (step for step in (near - 1, near) if COMPARISONS[sign](step / scale, level))
    return next(passing, near + 1)
