"""bide query add|list|revise|remove|explain|try"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from bide.core.text import is_one_word, printable
from bide.errors import UsageError
from bide_tools.cli.backfill import await_backfill
from bide_tools.cli.gateway_options import (
    ConfigOption,
    JsonOption,
    UrlOption,
    find_gateway,
    options_for,
)
from bide_tools.cli.trial import try_rule

if TYPE_CHECKING:
    from bide.service.web.shapes import Change, Explanation, Problem, Question
    from bide_tools.client import ApiClient

Name = Annotated[str, typer.Argument(metavar="NAME", help="The query's name.")]
Text = Annotated[str, typer.Argument(metavar="QUERY", help="The query, in quotes.")]

_USUAL_BOARD = "esp32"

query = typer.Typer(
    help="Explain a query, or change those of a running gateway.", no_args_is_help=True
)


@query.command()
def add(
    name: Name,
    text: Text,
    config: ConfigOption = None,
    url: UrlOption = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Fill its past from then, as in 7d. Nobody is notified."),
    ] = None,
) -> None:
    """Start a query. It is kept across restarts."""

    client = find_gateway(config, url)
    outcome = f"added {name!r}; its results go to bide/results/{name}"
    report_change(client.add(name, text, since), outcome, options_for(config, url))
    if since is not None:
        await_backfill(client, name)


query.command("try")(try_rule)


@query.command("list")
def list_queries(
    config: ConfigOption = None, url: UrlOption = None, json: JsonOption = False
) -> None:
    """Show the queries that are running."""
    from bide_tools.cli.status_report import print_json, print_queries

    (print_json if json else print_queries)(find_gateway(config, url).queries())


@query.command()
def revise(name: Name, text: Text, config: ConfigOption = None, url: UrlOption = None) -> None:
    """Give a running query a new text."""

    change = find_gateway(config, url).revise(name, text)
    report_change(change, f"revised {name!r}", options_for(config, url))


@query.command()
def remove(name: Name, config: ConfigOption = None, url: UrlOption = None) -> None:
    """Stop a query. Its results stay in the store."""

    change = find_gateway(config, url).remove(name)
    report_change(change, f"removed {name!r}", options_for(config, url))


@query.command()
def explain(
    text: Annotated[
        str, typer.Argument(metavar="QUERY", help="A query, or the name of a running one.")
    ],
    every: Annotated[str | None, typer.Option(help="Assume this period, such as 30s.")] = None,
    beta: Annotated[
        float | None, typer.Option(help="Assume that this share of readings is usable.")
    ] = None,
    sources: Annotated[int | None, typer.Option(help="Assume this many sources.")] = None,
    board: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Give a node's battery life on this board."),
    ] = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Say what a query will do. It asks a gateway only if given --config or --url."""
    from bide.core.times import parse_duration
    from bide.service.web.shapes import MAX_ASSUMED_SOURCES, Question

    if beta is not None and not 0 < beta <= 1:
        raise UsageError("--beta must be above 0 and at most 1")
    if sources is not None and not 1 <= sources <= MAX_ASSUMED_SOURCES:
        raise UsageError(f"--sources must lie between 1 and {MAX_ASSUMED_SOURCES:,}")
    every_ms = None if every is None else parse_duration(every)
    question = Question(every_ms=every_ms, beta=beta, sources=sources)
    if config or url is not None:
        if board:
            raise UsageError("--board imagines a node; for one of yours, use `bide battery`")
        explanation = _explain_there(text, question, find_gateway(config, url))
    else:
        explanation = _explain_here(text, question)
        explanation.sentences += _battery_life(text, question, board or _USUAL_BOARD)
    print("\n".join(map(printable, explanation.sentences)))
    warn(explanation.warnings)


def _explain_there(text: str, question: "Question", client: "ApiClient") -> "Explanation":
    if is_one_word(text) or any(each.name == text for each in client.queries()):
        question.name = text
    else:
        question.text = text
    return client.explain(question)


def _explain_here(text: str, question: "Question") -> "Explanation":
    from bide.engine.explain import explain
    from bide.query.parser import parse
    from bide.query.warnings import rule_warnings
    from bide.service.web.shapes import Explanation, Problem
    from bide.settings import Settings

    if is_one_word(text):
        raise UsageError(f"{text!r} is not a query; for a running one, add --config or --url")
    plan = parse(text)
    sentences = explain(
        plan,
        Settings(live=True),
        every_ms=question.every_ms,
        beta=question.beta,
        assumed_sources=question.sources,
    )
    found = rule_warnings("", plan)
    return Explanation(sentences, [Problem(str(e), e.problem, e.line, e.column) for e in found])


def _battery_life(text: str, question: "Question", board: str) -> list[str]:
    from bide.engine.delays import ASSUMED_EVERY_MS
    from bide.engine.explain import ASSUMED_BETA
    from bide_tools.battery.sentence import life_under_query
    from bide_tools.flash.profiles import load_profile

    every_ms, beta = question.every_ms or ASSUMED_EVERY_MS, question.beta or ASSUMED_BETA
    return life_under_query(text, load_profile(board), every_ms, beta)


def report_change(change: "Change", outcome: str, where: list[str]) -> None:
    from bide_tools.cli.control_report import negotiation

    warn(change.warnings)
    print(outcome, file=sys.stderr)
    if change.query and change.query.delay:
        print("\n".join(map(printable, change.query.delay.sentences)), file=sys.stderr)
    if change.control and change.control.state == "unmet":
        print(negotiation(change.control, where), file=sys.stderr)
    elif change.control and change.control.state == "waiting":
        print("It waits: no source that it could use has been heard yet.", file=sys.stderr)


def warn(warnings: "list[Problem]") -> None:
    from bide_tools.client import printable_lines

    for warning in warnings:
        print(f"bide: warning: {printable_lines(warning.message)}", file=sys.stderr)
