"""Offers the nearest query that the sources can meet, in place of one that they cannot."""

import math
from collections.abc import Sequence

from msgspec import Struct

from bide.control import wording
from bide.control.selection.group import SelectionGroup
from bide.control.selection.requirement import meets
from bide.core.times import SECOND_MS
from bide.query.plan import Plan
from bide.query.quality import AT_LEAST, Place

_LOSS_STEPS = 20


class Counteroffer(Struct, frozen=True):
    """A weaker query that the sources can meet. To accept it, revise the query to `text`."""

    text: str
    changes: list[str]


def counteroffer(plan: Plan, groups: Sequence[SelectionGroup]) -> Counteroffer | None:
    """None if no threshold would help, because there is no source or a figure is unknown."""
    selection = plan.selection
    assert selection
    serving = {
        group: [name for name in group.wanted if name in group.fits and group.fits[name].can_serve]
        for group in groups
    }
    count = min(map(len, serving.values()), default=0)
    if not count:
        return None
    edits: dict[Place, str] = {}
    changes = []
    if count < (selection.count or 0):
        edits[selection.count_place] = str(count)
        changes.append(f"ANY {count} for ANY {selection.count}")
    missed = [
        (metric, _reachable(group, name, metric))
        for group, names in serving.items()
        for name in names
        for metric in group.fits[name].unmet
    ]
    if any(figure is None or not selection.policy(metric) for metric, figure in missed):
        return None
    for policy in selection.policies:
        metric = policy.metric
        if figures := [figure or 0 for each, figure in missed if each == metric]:
            worst = min(figures) if metric == AT_LEAST else max(figures)
            too_strict = [
                each for each in policy.thresholds if not meets(metric, worst, each.value)
            ]
            edits |= {each.place: _as_query_text(metric, worst) for each in too_strict}
            changes.append(wording.thresholds({metric: worst}))
    text = plan.text
    for (start, end), replacement in sorted(edits.items(), reverse=True):
        text = text[:start] + replacement + text[end:]
    return Counteroffer(text, changes) if edits else None


def _reachable(group: SelectionGroup, name: str, metric: str) -> float | None:
    """A round threshold that the source meets. Measured figures get room to vary."""
    figure = group.figure(name, metric)
    if figure is None:
        return None
    if metric == "loss":
        failed = group.candidates[name].monitor(group.fields[name]).health.failed_limit or 0
        least = max(figure, failed, group.limit(metric))
        return min(1, (math.floor(least * _LOSS_STEPS + 1e-9) + 1) / _LOSS_STEPS)
    if metric == "age":
        return math.ceil(1.5 * figure / SECOND_MS) * SECOND_MS
    return figure


def _as_query_text(metric: str, value: float) -> str:
    if metric in ("age", "interval"):
        seconds, rest_ms = divmod(round(value), SECOND_MS)
        return f"{round(value)} MILLISECONDS" if rest_ms else f"{seconds} SECONDS"
    return f"{100 * value:.0f}%" if metric == "loss" else repr(value).removesuffix(".0")
