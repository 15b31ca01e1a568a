"""Says in words what a query will do, and what it will cost."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from msgspec import structs

from bide.control import wording
from bide.core.text import counted
from bide.core.times import (
    DAY_MS,
    HOUR_MS,
    MINUTE_MS,
    describe_duration,
    parse_duration,
    parse_zone,
)
from bide.engine.delays import ASSUMED_EVERY_MS, rule_delay
from bide.engine.nodes.plans import ask_to_check_in, check_in_ticks, plan_for_node, silence_ticks
from bide.engine.nodes.triggers import NodeTraits, watching
from bide.query.plan import Enough, Instant, Last, Length, Plan, Range, Since
from bide.query.quality import Policy as QualityPolicy
from bide.query.quality import Selection
from bide.query.trends import DIRECTIONS, always_settles_early
from bide.records import Source
from bide.settings import Settings
from bide.windows.watch import band_and_patience, comparisons_of
from bide_node.limits import BATCH_BYTES
from bide_node.plan import Plan as NodePlan
from bide_node.stopping import Policy, Stopper

ASSUMED_BETA = 0.9
_SIMULATED_STEPS = 20_000
_SIMULATED_LANES = 16
_EXACT_DRAWS_UP_TO = 20


@dataclass(frozen=True)
class _Situation:
    """What is known or assumed about the sources that a query reads."""

    sources: int
    every_ms: int
    beta: float


def explain(
    plan: Plan,
    settings: Settings,
    sources: Sequence[Source] = (),
    others: Sequence[Plan] = (),
    every_ms: int | None = None,
    beta: float | None = None,
    assumed_sources: int | None = None,
    now_ms: int = 0,
    is_running: bool = False,
) -> list[str]:
    """Describe a plan in sentences.

    `others` are the running queries, which also decide what nodes send. `every_ms`, `beta` and
    `assumed_sources` override what is known of the sources.
    """
    read = [source for source in sources if plan.reads(source)]
    periods = [source.every_ms for source in read if source.every_ms]
    betas = [source.beta for source in read if source.beta]
    slots = plan.selection and plan.selection.count
    situation = _Situation(
        slots or assumed_sources or len(read) or 1,
        every_ms or min(periods, default=ASSUMED_EVERY_MS),
        beta or fmean(betas or [ASSUMED_BETA]),
    )
    lead = "It reads" if read and not assumed_sources else "Assuming"
    sentences = [
        f"{lead} {counted(situation.sources, 'source')}, with a tick of"
        f" {describe_duration(situation.every_ms)} and {situation.beta:.0%} of readings usable (β)."
    ]
    if sources and not read:
        sentences.append(
            "No source that has been heard so far has its fields and matches its FROM."
        )
    sentences += _describe_window(plan, settings, situation)
    if plan.is_rule:
        sentences += _describe_rule(plan, situation)
        timed = read if every_ms is None else [structs.replace(s, every_ms=every_ms) for s in read]
        delay = rule_delay(plan, settings, timed, situation.every_ms, is_running)
        sentences += delay.sentences(settings, now_ms)
    if plan.baseline:
        sentences.append(f"Gaps are dealt with by the {plan.baseline[0]} baseline, with no margin.")
    own = [source for source in read if not source.site]
    nodes = [source for source in own if source.node]
    if plan.selection:
        sentences += _describe_selection(plan.selection, settings, bool(nodes or not read))
    elif nodes or not read:
        sentences += _describe_nodes(plan, settings, nodes, others, situation)
    elif own:
        sentences.append(_describe_devices(situation))
    if sites := {source.site.name for source in read if source.site}:
        sentences.append(
            f"It reads {counted(len(read) - len(own), 'source')} of {counted(len(sites), 'site')}"
            " on this gateway, from what is forwarded. Only a site can command its own nodes."
        )
    return sentences


def _describe_selection(selection: Selection, settings: Settings, has_nodes: bool) -> Iterator[str]:
    control = settings.control
    chosen = {None: "all", 1: "the cheapest"}.get(
        selection.count, f"the {selection.count} cheapest"
    )
    policies = " and ".join(
        _policy_words(each) for each in selection.policies if each.metric != "error"
    )
    kind = f" of type {selection.type!r}" if selection.type else ""
    terms = [selection.covering and "cover its point", policies and f"meet {policies}"]
    meeting = " and ".join(filter(None, terms)) or "are there"
    verb = "keeps awake" if has_nodes else "chooses"
    yield f"The controller {verb} {chosen} of the sources{kind} that {meeting}."
    if selection.spares:
        yield f"It keeps {selection.spares} more awake, whose readings fill the others' gaps."
    if selection.policy("error"):
        yield (
            "A window whose margin passes the error bound is flagged. With TIME_AVG alone over a"
            " clock window, nodes read as rarely as the bound allows."
        )
    silence_ms, check_in_ms = parse_duration(control.silence), parse_duration(control.check_in)
    yield (
        f"It runs on the gateway. A chosen node sends at least {HOUR_MS / silence_ms:.3g} messages"
        f" an hour, and one on standby {HOUR_MS / check_in_ms:.3g}."
        if has_nodes
        else "It runs on the gateway, which cannot put these sources to sleep."
    )
    if has_nodes and selection.policy("age"):
        yield "One that sleeps sends only as often as the age asks, with several windows if it can."
    if selection.lifetime_ms:
        yield f"It ends {describe_duration(selection.lifetime_ms)} after it is added."


def _policy_words(policy: QualityPolicy) -> str:
    first, *rest = (each.value for each in policy.thresholds)
    words = wording.thresholds({policy.metric: first})
    others = " or ".join(wording.amount(policy.metric, each) for each in rest)
    return f"{words} (or {others}, as its conditions say)" if rest else words


def _describe_window(plan: Plan, settings: Settings, situation: _Situation) -> Iterator[str]:
    def words(length: Length) -> str:
        if length.months:
            years, rest = divmod(length.months, 12)
            return counted(length.months, "month") if rest else counted(years, "year")
        return describe_duration(length.ms(situation.every_ms))

    match window := plan.window:
        case Enough():
            yield from _describe_enough(plan, window, situation)
        case Range(length, slide):
            usable = length.ms(situation.every_ms) / situation.every_ms * situation.beta
            yield (
                f"A window covers {words(length)}, and one closes every {words(slide)} by the clock"
                f" in {settings.zone}, with about {usable:,.0f} usable readings a source."
            )
            if not plan.is_rule:
                yield f"The expected delay after its end is {describe_duration(settings.grace_ms)}."
        case Since(time_of_day_ms, slide):
            hours, rest_ms = divmod(time_of_day_ms, HOUR_MS)
            yield (
                f"The window starts each day at {hours:02}:{rest_ms // MINUTE_MS:02} in"
                f" {settings.zone}, and gives a result every {words(slide)} as it grows."
            )
        case Last(readings, slide):
            reach = describe_duration(readings / situation.beta * situation.every_ms)
            yield (
                f"After every {counted(slide, 'usable reading')} it answers at once, over each"
                f" source's last {readings:,}, which reach back about {reach}."
            )
        case Instant(within, _, followed_by) if followed_by and within:
            yield f"It fires when the second condition follows the first within {words(within)}."
        case Instant():
            yield "It judges each reading as it comes, and gives a result when its truth changes."
            yield from _describe_hysteresis(plan, window)


def _describe_rule(plan: Plan, situation: _Situation) -> Iterator[str]:
    if plan.sustained:
        length = describe_duration(plan.sustained.ms(situation.every_ms))
        yield f"It turns true only when its condition has held for {length} without a break."
    if plan.settles_early and always_settles_early(plan.outputs[0].expression):
        yield "It turns true as soon as a reading settles it, and false only when a window closes."
    elif plan.settles_early:
        yield "A reading can make it true at once. Otherwise it is judged when a window closes."
    elif not isinstance(plan.window, Instant):
        yield "It is judged only when a window closes."


def _describe_hysteresis(plan: Plan, rule: Instant) -> Iterator[str]:
    if not any(each.sign in DIRECTIONS for each in comparisons_of(plan, rule)):
        return
    if rule.hysteresis is not None:
        yield f"A crossed threshold clears once the value is back by more than {rule.hysteresis:g}."
        return
    share, patience = band_and_patience(rule, level=1)
    yield (
        "By the default hysteresis, a crossed threshold clears once the value is back by more than"
        f" {share:.0%} of it, or has been back for {patience} readings in a row. A switch clears at"
        " once. HYSTERESIS sets another band."
    )


def _describe_enough(plan: Plan, window: Enough, situation: _Situation) -> Iterator[str]:
    rule = "DAQM, which may stop short to stay fresh," if window.is_daqm else "DQM"
    lanes, streams = len(plan.inputs), 1
    if not window.each:
        streams = situation.sources
        yield (
            f"All sources share one window. {rule} closes it near T = {window.readings * streams:,}"
            f" usable readings of each field ({window.readings:,} × {streams:,}), which promises"
            " nothing for any one source."
        )
    else:
        own = "source" in plan.group_by
        lanes *= 1 if own else situation.sources
        yield (
            f"Each {'source' if own else 'group'} has its own window. {rule} closes it at"
            f" T = {window.readings:,} usable readings of each field"
            f"{'' if own else ' of each source'}."
        )
    deadline_ms = window.deadline_ms(situation.every_ms)
    ticks = _mean_ticks(
        window.policy(), lanes, streams, situation.beta, deadline_ms / situation.every_ms
    )
    yield (
        f"The expected delay is about {describe_duration(ticks * situation.every_ms)};"
        f" the deadline is {describe_duration(deadline_ms)}."
    )


def _describe_devices(situation: _Situation) -> str:
    return (
        "It runs on the gateway. These devices send as they please:"
        f" about {_hourly(1 / situation.beta, situation)} messages an hour each."
    )


def _describe_nodes(
    plan: Plan,
    settings: Settings,
    nodes: list[Source],
    others: Sequence[Plan],
    situation: _Situation,
) -> Iterator[str]:
    every_ms = situation.every_ms
    traits = [replace(NodeTraits.of(node, settings), every_ms=every_ms) for node in nodes]
    plans = [
        _plan_of(each, [*(other for other in others if other.reads(node)), plan], settings, node)
        for node, each in zip(nodes, traits, strict=True)
    ]
    if not nodes:
        traits = [NodeTraits.imagined(plan, settings, every_ms)]
        plans = [_plan_of(traits[0], [plan], settings, None)]
    summarising = sum(bool(each.summary_id) for each in plans)
    if summarising == len(plans):
        yield "On Bide nodes it runs on the node, which sends one summary a window."
    elif summarising:
        yield f"It runs on {counted(summarising, 'node')}; the others send batches to the gateway."
    elif plan.is_rule and all(watching(plan, each).triggers for each in traits):
        yield "It runs on the gateway, and on Bide nodes, which watch its thresholds themselves."
    else:
        yield "It runs on the gateway, over batches of readings from Bide nodes."
    first = plans[0]
    ticks = float(silence_ticks(first))
    if first.watched:
        ticks = _mean_ticks(
            first.policy, len(first.watched), 1, situation.beta, first.deadline_ticks
        )
        ticks = max(1, 1 / (1 / ticks + 1 / first.flush_ticks)) if first.flush_ticks else ticks
        ticks = min(ticks, silence_ticks(first))
    if not first.summary_id:
        # A node also sends when its batch is full, and a reading takes at least a byte there.
        ticks = min(ticks, BATCH_BYTES / (len(traits[0].channels) * situation.beta))
    rate = _hourly(ticks, situation)
    yield (
        f"A Bide node sends about {rate} message{'s' * (rate != '1')} an hour, where one that sent"
        f" every reading would send {_hourly(1 / situation.beta, situation)}."
    )


def _plan_of(
    traits: NodeTraits, queries: Sequence[Plan], settings: Settings, node: Source | None
) -> NodePlan:
    zone = parse_zone(settings.zone)
    now_ms = node.heard_ms or 0 if node else 20_000 * DAY_MS
    made = plan_for_node(traits, queries, filtered=bool(traits.screened), zone=zone, now_ms=now_ms)
    ask_to_check_in(made, traits, check_in_ticks(settings, traits))
    return made


def _mean_ticks(policy: Policy, lanes: int, streams: int, beta: float, deadline: float) -> float:
    """The mean length of a window, by running the real rule on simulated loss."""
    chance = random.Random(0)
    stoppers = [Stopper(policy, streams) for _ in range(min(lanes, _SIMULATED_LANES))]
    lengths, ticks = [], 0
    for _ in range(_SIMULATED_STEPS // len(stoppers)):
        ticks += 1
        verdicts = [stopper.tick(_usable(chance, streams, beta)) for stopper in stoppers]
        if all(verdicts) or ticks >= deadline:
            lengths.append(ticks)
            ticks = 0
            for stopper in stoppers:
                stopper.reopen(streams)
    return fmean(lengths or [min(policy.readings / beta, deadline)])


def _usable(chance: random.Random, streams: int, beta: float) -> int:
    if streams <= _EXACT_DRAWS_UP_TO:
        return sum(chance.random() < beta for _ in range(streams))
    return max(0, round(chance.gauss(streams * beta, (streams * beta * (1 - beta)) ** 0.5)))


def _hourly(ticks_apart: float, situation: _Situation) -> str:
    rate = HOUR_MS / (ticks_apart * situation.every_ms)
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
