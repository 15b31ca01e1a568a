"""The controller's plan, offers and decisions, for a terminal."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from hashlib import blake2b

from bide.control import wording
from bide.control.selection.negotiation import Counteroffer
from bide.control.views import CandidateView, GroupView, QueryView
from bide.core.control_records import Decision
from bide.core.text import printable
from bide.core.times import format_time, to_datetime
from bide.service.web.shapes import Preview
from bide_tools.cli.printing import print_table
from bide_tools.client import printable_lines

_ROLES = ("serving", "joining", "leaving", "spare")
_STATES = {
    "waiting": "waiting: no source that it could use has been heard",
    "met": "met",
    "unmet": "NOT met",
    "ended": "ended: its lifetime is over",
}


def offer_id(offer: Counteroffer) -> str:
    """Give a counteroffer a short id, which the user can type to accept that very offer."""
    return blake2b(offer.text.encode(), digest_size=3).hexdigest()


def negotiation(view: QueryView, where: Sequence[str]) -> str:
    """Say what the user can do about an unmet policy. `where` holds the gateway's options."""

    def command(verb: str, *options: str) -> str:
        return printable(shlex.join(["bide", "control", verb, view.query, *options, *where]))

    lines = [f"The policy of {view.query!r} is not met; its results are flagged below_quality."]
    lines += [*_shortfalls(view), *_offer(view)]
    if offer := view.counteroffer:
        lines.append(f"  Accept: {command('accept', '--offer', offer_id(offer))}")
    return "\n".join([*lines, f"  Cancel: {command('cancel')}"])


def print_plan(view: QueryView, zone: tzinfo) -> None:
    terms = [f"any {view.count}" if view.count else "all that fit", f"priority {view.priority}"]
    if view.ends_ms is not None:
        terms.append(f"until {format_time(view.ends_ms - view.ends_ms % 1000, zone)}")
    print(f"{view.query} ({', '.join(terms)}): {_STATES[view.state]}")
    for group in view.groups:
        policy = wording.thresholds(group.limits) or "no thresholds"
        print(f"{printable(group.group)}: {policy}" if group.group else f"In force: {policy}")
        _print_candidates(group)


def print_preview(preview: Preview, zone: tzinfo) -> None:
    if preview.control is None:
        print("It has no policy, so every source that it reads stays awake.")
    for view in filter(None, (preview.control, *preview.others)):
        if view is not preview.control:
            print("\nIt would change ", end="")
        print_plan(view, zone)
        if view.state == "unmet":
            print("\n".join([*_shortfalls(view), *_offer(view)]))
    print(f"\nIt would wake {printable(', '.join(preview.wakes)) or 'no node'}.")


def print_decisions(decisions: Sequence[Decision], zone: tzinfo) -> None:
    rows = (
        (
            f"{to_datetime(each.time_ms, zone):%Y-%m-%d %H:%M:%S}",
            printable(f"{each.query or '-'} {each.group}".rstrip()),
            each.kind.replace("_", " "),
            printable(each.source or "-"),
            printable(each.reason),
        )
        for each in decisions
    )
    print_table((f"time ({zone})", "query", "decision", "source", "reason"), rows)


def _shortfalls(view: QueryView) -> Iterator[str]:
    for group in view.groups:
        if group.shortfall:
            yield "  " + printable(": ".join(filter(None, (group.group, group.shortfall))))


def _offer(view: QueryView) -> list[str]:
    if not (offer := view.counteroffer):
        return ["  There is no counteroffer: no threshold would help."]
    text = printable_lines(offer.text).replace("\n", "\n    ")
    return [f"  Counteroffer: {', '.join(offer.changes)}", f"    {text}"]


def _print_candidates(group: GroupView) -> None:
    candidates = sorted(group.candidates, key=lambda each: (_ROLES.index(each.role), each.cost))
    metrics = list(dict.fromkeys(metric for each in candidates for metric in each.figures))
    rows = (_candidate_row(each, metrics) for each in candidates)
    print_table(("  source", "role", "cost", *metrics, "objection"), rows)


def _figure(metric: str, figure: float | None) -> str:
    if figure is None:
        return "?"
    # The effect of an old miss never quite reaches 0, and would be printed with an exponent.
    return wording.amount(metric, round(figure, 4) if metric == "loss" else figure)


def _candidate_row(candidate: CandidateView, metrics: list[str]) -> tuple[str, ...]:
    figures = ((metric, candidate.figures.get(metric)) for metric in metrics)
    return (
        "  " + printable(candidate.source),
        candidate.role + (", suspect" if candidate.is_suspect else ""),
        f"{candidate.cost:.3g}",
        *(_figure(metric, figure) for metric, figure in figures),
        printable(candidate.objection) or "-",
    )
