"""A node's battery life beside the baselines', as figures and in words."""

import textwrap

from msgspec import Struct
from msgspec.structs import asdict

from bide.core.text import counted, printable
from bide.core.times import describe_duration
from bide_tools.battery import baselines
from bide_tools.battery.advice import Advice
from bide_tools.battery.baselines import FixedRate, OnChange
from bide_tools.battery.model import Parts, describe_days, describe_low
from bide_tools.battery.readings import Signals
from bide_tools.battery.run import Run
from bide_tools.battery.setup import Setup
from bide_tools.flash.profiles import Sleep
from bide_tools.report.tables import aligned

_WIDTH = 96
_SECONDS_A_DAY = 86_400
_PART_NAMES = {"wake": "boots and wake-ups", "self_discharge": "self-discharge"}
_SLEEPS = {"none": "never sleeps", "light": "sleeps lightly", "deep": "sleeps deeply"}


class Estimate(Struct):
    """All that `bide battery` says."""

    days: float
    # With the higher currents that users report.
    days_low: float
    baseline_days: float
    # How the node spends most of its time.
    sleep: Sleep
    parts_ma: Parts
    board: str
    battery_mah: float
    a_day: dict[str, float]
    # The recording's source, and how much of it was run.
    source: str | None
    run_seconds: float
    baseline: FixedRate
    on_change: OnChange
    on_standby: bool
    advice: list[Advice] = []


def estimate(setup: Setup, signals: Signals) -> Estimate:
    hardware, ticks = setup.hardware, signals.at_ticks(setup)
    run = Run(setup, ticks)
    activity, baseline = run.activity, baselines.fixed_rate(setup, ticks, run)
    counts = {
        "readings": activity.readings,
        "boots": activity.boots,
        "joins": activity.joins,
        "messages": activity.messages,
        "acknowledgements": activity.acknowledgements,
    }
    return Estimate(
        hardware.days(activity),
        hardware.as_reported().days(activity),
        baseline.days,
        activity.sleep,
        hardware.parts(activity),
        hardware.board.title,
        hardware.capacity_mah,
        {name: count * _SECONDS_A_DAY / activity.total_seconds for name, count in counts.items()},
        signals.source,
        ticks.seconds,
        baseline,
        baselines.on_change(setup, ticks),
        run.is_on_standby,
    )


def report(found: Estimate, setup: Setup, signals: Signals) -> str:
    paragraphs = (
        textwrap.fill(_headline(found, setup), _WIDTH, break_on_hyphens=False),
        _table(_parts(found.parts_ma)),
        _table(_beside(found)),
        _table(_advice(found.advice)),
        textwrap.fill(_basis(found, setup, signals), _WIDTH, break_on_hyphens=False),
    )
    return "\n".join(map(printable, "\n\n".join(paragraphs).split("\n")))


def _headline(found: Estimate, setup: Setup) -> str:
    readings, boots, joins, messages = (
        _count(found.a_day[f"{noun}s"], noun) for noun in ("reading", "boot", "join", "message")
    )
    life = f"{describe_days(found.days)} on {found.battery_mah:,g} mAh"
    if low := describe_low(setup.hardware.board, found.days_low):
        life += f", or {low}"
    return (
        f"{setup.name} lasts about {life}. "
        f"The {found.board} {_SLEEPS[found.sleep]}. A day has {readings}, {boots}, {joins} and "
        f"{messages}."
    )


def _count(number: float, noun: str) -> str:
    return counted(round(number), noun)


def _parts(parts: Parts) -> list[tuple[str, ...]]:
    largest_first = sorted(asdict(parts).items(), key=lambda pair: -pair[1])
    return [
        ("Where the charge goes", "mA", "share"),
        *(
            (f"  {_PART_NAMES.get(name, name)}", f"{ma:.3f}", f"{ma / (parts.total or 1):.0%}")
            for name, ma in largest_first
        ),
    ]


def _beside(found: Estimate) -> list[tuple[str, ...]]:
    baseline, on_change = found.baseline, found.on_change
    steps = ", ".join(f"{name} by {step:.2g}" for name, step in on_change.steps.items() if step)
    when = f"a change ({steps})" if found.source and steps else "a change, if nothing ever changes"
    every = describe_duration(baseline.every_ms)
    return [
        ("A plain node that sends", ""),
        (f"  each reading, every {every}", describe_days(baseline.days)),
        (f"  on {when}", describe_days(on_change.days)),
    ]


def _advice(advice: list[Advice]) -> list[tuple[str, ...]]:
    if not advice:
        return [("No change that was tried gains 5%.",)]
    rows = [(f"  {each.change}", describe_days(each.days)) for each in advice]
    return [("What would help most", ""), *rows]


def _basis(found: Estimate, setup: Setup, signals: Signals) -> str:
    sentences = ["This is modelled, not measured."]
    if not setup.queries:
        sentences.append("With no -q, the node follows the plan of one that no query reads.")
    if found.on_standby:
        sentences.append(
            "The node ended on standby: no query chose it, or its queries had ended."
            " Check its [traits], and any FOR."
        )
    if found.source is None:
        sentences.append("The readings were steady; --data takes a recording.")
        if any(map(baselines.error_bound, setup.plans.values())):
            sentences.append("Under QUALITY error, steady readings are the best case.")
        return " ".join(sentences)
    length = describe_duration(found.run_seconds * 1000)
    sentences.append(f"It ran over {length} of the source {found.source}.")
    if steady := sorted(setup.fields - signals.courses.keys()):
        sentences.append(f"That has no {' or '.join(steady)}, so steady values stood in.")
    if (inside := found.baseline.bide_inside) is not None:
        sentences.append(
            f"{inside:.1%} of windows were inside the error bound, and "
            f"{found.baseline.inside:.1%} of the fixed rate's."
        )
    return " ".join(sentences)


def _table(rows: list[tuple[str, ...]]) -> str:
    return "\n".join("  ".join(line).rstrip() for line in aligned(rows))
