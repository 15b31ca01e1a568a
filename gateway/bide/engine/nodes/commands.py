"""Works out how much of the time a node must read, from the groups that have chosen it."""

from collections.abc import Mapping, Sequence

from bide.control.health.monitors import is_in_doubt, suspect_level
from bide.control.selection.group import SelectionGroup
from bide.core.calibration import UNCALIBRATED, Calibration
from bide.core.times import HOUR_MS, MINUTE_MS, parse_duration
from bide.engine.nodes.plans import gather_frames, silence_ticks, within_bounds
from bide.query.plan import Instant, Plan, Range, Since
from bide.records import Source
from bide.settings import ControlConfig
from bide_node.duty import MAX_BOUND, ONE_MISS, Serve, ServeLate, Standby
from bide_node.limits import MAX_WINDOW_TICKS
from bide_node.plan import Plan as NodePlan

# A pacer's bound is in sixteenths of the channel's scaled unit.
_BOUND_SCALE = 16
# A standby node takes test readings at every tenth check-in, or at each if it failed earlier.
_CHECK_INS_A_PROBE = 10


def standby(source: Source, config: ControlConfig, probes: bool) -> tuple[NodePlan, Standby]:
    plan = NodePlan([])
    plan.deadline_ticks = _ticks(source, parse_duration(config.check_in))
    command = Standby(*_fallback(source, silence_ticks(plan), config))
    # A source that no query could choose needs no test readings.
    command.probes = min(config.probes, plan.deadline_ticks // 2) if probes and source.health else 0
    is_sound = not any(map(is_in_doubt, source.health.values()))
    check_ins = _CHECK_INS_A_PROBE if command.probes and is_sound else 1
    command.rest = plan.deadline_ticks * min(check_ins, MAX_WINDOW_TICKS // plan.deadline_ticks)
    command.rest -= command.probes
    return plan, command


def limit_silence(
    plan: NodePlan,
    source: Source,
    groups: Sequence[SelectionGroup],
    config: ControlConfig,
    may_wait: bool,
    check_in_ms: int | None,
) -> int:
    """Have the node send as often as its groups need. Returns the command's `send_ticks`.

    `may_wait` says that nothing else reads the node, and that it can hold frames back.
    """
    waits_ms = [min(age_ms, check_in_ms or age_ms) for age_ms in ages_ms(groups)]
    fields = (field for group in groups for field in group.selection.context_fields)
    if any(field.sources == "*" and field.name in source.units for field in fields):
        # The next choice depends on this very reading.
        plan.flush_ticks = 1
    elif may_wait and all(waits_ms):
        queries = [group.context.plan for group in groups]
        if (send_ticks := gather_frames(plan, queries, _ticks(source, min(waits_ms)))) > 1:
            return send_ticks
    silences_ms = (
        _silence_ms(group, age_ms, config, may_wait)
        for group, age_ms in zip(groups, waits_ms, strict=True)
    )
    most_ticks = _ticks(source, min(silences_ms))
    # A deadline that the flushes make needless would still end frames between them.
    if not (may_wait and 0 < plan.flush_ticks <= most_ticks):
        plan.deadline_ticks = min(plan.deadline_ticks, most_ticks)
    return 1


def ages_ms(groups: Sequence[SelectionGroup]) -> list[int]:
    """How late each group's results may be, or 0 if its QUALITY does not say."""
    return [round(group.requirement.limits.get("age", 0)) for group in groups]


def _silence_ms(group: SelectionGroup, age_ms: int, config: ControlConfig, may_wait: bool) -> int:
    silence_ms = parse_duration(config.silence)
    if may_wait and age_ms:
        return age_ms
    if may_wait and group.selection.count is None and config.silence == ControlConfig().silence:
        # No other source could take its place, so frequent check-ins would only cost charge.
        silence_ms = HOUR_MS
    return min(silence_ms, age_ms or silence_ms)


def serving(
    plan: NodePlan,
    source: Source,
    groups: Sequence[SelectionGroup],
    config: ControlConfig,
    may_rest: bool,
    send_ticks: int,
    calibration: Mapping[str, Calibration],
) -> Serve:
    assert source.node
    kind = ServeLate if send_ticks > 1 else Serve
    command = kind(*_fallback(source, silence_ticks(plan, send_ticks), config))
    command.send_ticks = send_ticks
    loss_limit = min(group.requirement.loss_limit for group in groups)
    command.loss_limit, command.loss_level = round(loss_limit * ONE_MISS), suspect_level(loss_limit)
    if any(group.fits[source.name].is_suspect and group.looks_ahead for group in groups):
        # Any further miss may be the one that fails it.
        command.loss_level = 1
    if may_rest:
        command.rest = min(_rest_ticks(plan, source, group) for group in groups)
    for at, (name, decimals) in enumerate(source.node.channels):
        readers = [
            group.requirement.limits for group in groups if name in group.fields[source.name]
        ]
        if readers:
            errors = [each["error"] for each in readers if "error" in each and command.rest]
            gain = abs(calibration.get(name, UNCALIBRATED).scale)
            bounds = (error / gain * 10**decimals * _BOUND_SCALE for error in errors)
            command.bounds[at] = min((max(1, int(min(b, MAX_BOUND))) for b in bounds), default=0)
    return command


def _rest_ticks(plan: NodePlan, source: Source, group: SelectionGroup) -> int:
    """The most that a query lets a node pass over. A window that counts readings needs all."""
    limits, query = group.requirement.limits, group.context.plan
    if not isinstance(query.window, Range | Since | Instant):
        return 0
    rests = []
    if "interval" in limits:
        rests.append(_ticks(source, round(limits["interval"])) - 1)
    if "error" in limits:
        rests.append(plan.flush_ticks // 2 if _can_be_paced(query) else 0)
    return min(rests, default=0)


def _can_be_paced(query: Plan) -> bool:
    """Readings bunch where the signal moves, which would bias anything but a mean over time."""
    return not query.where and all(
        each.definition.weighs_by_time and not each.holds and query.aggregates[each].field
        for each in query.aggregates
    )


def _fallback(source: Source, silent_ticks: int, config: ControlConfig) -> tuple[int, int]:
    """How many ticks a node waits for its gateway, and how long it may rest after that."""
    # A node that sleeps deeply may read an acknowledgement only as it sends the next frame.
    patience = min(2 * silent_ticks + _ticks(source, MINUTE_MS), 4 * MAX_WINDOW_TICKS)
    safe_ms = parse_duration(config.safe_interval) if config.safe_interval else 0
    return patience, _ticks(source, safe_ms) - 1


def _ticks(source: Source, length_ms: int) -> int:
    return within_bounds(length_ms // source.tick_ms)
