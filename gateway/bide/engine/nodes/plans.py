"""Works out what to ask of a node, from the queries that read it."""

import math
from collections.abc import Sequence
from datetime import tzinfo

from bide.core.globs import matches
from bide.core.times import DAY_MS, HOUR_MS, to_datetime
from bide.engine.nodes.triggers import NodeTraits, TriggerSpec, watching
from bide.query.plan import Enough, Instant, Last, Plan, Range, Since
from bide.settings import Settings
from bide_node.limits import MAX_TRIGGERS, MAX_WINDOW_TICKS
from bide_node.plan import Plan as NodePlan
from bide_node.stopping import Policy
from bide_node.sustain import SustainedTrigger
from bide_node.trigger import Trigger

# A sleeping node's radio takes most of its charge if it comes on much more often than this.
DEFAULT_CHECK_IN_MS = HOUR_MS


def plan_for_node(
    node: NodeTraits, queries: Sequence[Plan], *, filtered: bool, zone: tzinfo, now_ms: int
) -> NodePlan:
    """`filtered` says that a preset must see each reading, which rules out summaries."""
    plan, every_ms = _stopping_plan(node, queries), node.every_ms
    specs: dict[TriggerSpec, None] = {}
    for query in queries:
        window, (added, is_watched) = query.window, watching(query, node)
        if len(specs.keys() | added) <= MAX_TRIGGERS:
            specs |= dict.fromkeys(added)
        else:
            plan.flush_ticks = 1
        if isinstance(window, Range | Since) and not is_watched:
            period = _flush_ticks(window, every_ms, zone, now_ms)
            plan.flush_ticks = math.gcd(plan.flush_ticks, period)
        elif isinstance(window, Instant):
            if not is_watched:
                plan.flush_ticks = 1
            if window.within and not window.followed_by:
                fresh_ticks = within_bounds(window.within.ms(every_ms) // every_ms - 1)
                plan.deadline_ticks = min(plan.deadline_ticks, fresh_ticks)
    plan.triggers = list(map(_trigger, specs))
    if node.takes_extended_plans and any(query.is_rule for query in queries):
        # The node takes a plan with the extension at once.
        plan.check_in_ticks = MAX_WINDOW_TICKS
    if not (filtered or plan.triggers) and len({query.summary_id for query in queries}) == 1:
        window = queries[0].window
        if isinstance(window, Enough) and window.readings <= MAX_WINDOW_TICKS:
            exact = plan.deadline_ticks * every_ms == window.deadline_ms(every_ms)
            plan.summary_id = queries[0].summary_id if exact else 0
    return plan


def silence_ticks(plan: NodePlan, send_ticks: int = 1) -> int:
    """The longest that a node on this plan goes without sending. See `gather_frames`."""
    bounds = plan.deadline_ticks, plan.flush_ticks, plan.check_in_ticks
    return max(send_ticks, min(filter(None, bounds)))


def check_in_ticks(settings: Settings, node: NodeTraits) -> int:
    return within_bounds((settings.check_in_ms or DEFAULT_CHECK_IN_MS) // node.every_ms)


def ask_to_check_in(plan: NodePlan, node: NodeTraits, ticks: int) -> None:
    """Have the node send at least every so many ticks, whatever its windows are."""
    if silence_ticks(plan) <= ticks:
        return
    if node.takes_extended_plans:
        plan.check_in_ticks = ticks
    elif not plan.watched:
        plan.deadline_ticks = ticks
    elif plan.policy.readings > ticks:
        # These flushes would also split windows that are short, so only long ones get them.
        plan.flush_ticks = next(n for n in range(ticks, 0, -1) if plan.flush_ticks % n == 0)


def gather_frames(plan: NodePlan, queries: Sequence[Plan], age_ticks: int) -> int:
    """Say how many ticks apart a node need send, if results may be `age_ticks` late.

    It sends with a frame that ends on a multiple of that, so the plan is made to end one there.
    The answer is 1, and the plan is unchanged, if every frame has to go at once.
    """
    if any(query.is_rule for query in queries):
        return 1
    if plan.watched:
        # A window that counts readings is closed at its deadline, without any frames that wait.
        age_ticks = min(age_ticks, plan.deadline_ticks // 2)
    if age_ticks < 2 * (plan.flush_ticks or plan.policy.readings):
        return 1
    plan.flush_ticks = plan.flush_ticks or age_ticks
    return age_ticks - age_ticks % plan.flush_ticks


def _stopping_plan(node: NodeTraits, queries: Sequence[Plan]) -> NodePlan:
    """Follow the query that counts readings and closes soonest. Without one, no count ends a batch.

    The default plan is kept for a node that no query reads, and for one that is awake anyway and
    serves only rules on single readings. That keeps its readings fresh.
    """
    name, channels, every_ms = node.name, node.channels, node.every_ms
    counted = [
        (query, query.window) for query in queries if isinstance(query.window, Enough | Last)
    ]
    if not counted:
        plan = NodePlan(list(range(len(channels))))
        if any(node.sleeps or isinstance(query.window, Range | Since) for query in queries):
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


def _trigger(spec: TriggerSpec) -> Trigger:
    plain = Trigger(spec.channel, spec.sign, spec.level, spec.release, spec.patience)
    return SustainedTrigger(plain, spec.hold_ticks) if spec.hold_ticks else plain
