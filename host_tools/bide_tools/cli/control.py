"""bide control plan|log|preview|pin|unpin|accept|cancel"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from bide.errors import UsageError, suggest
from bide_tools.cli.gateway_options import (
    ConfigOption,
    JsonOption,
    UrlOption,
    find_gateway,
    options_for,
)
from bide_tools.cli.query import Name, Text, report_change, warn

if TYPE_CHECKING:
    from bide.control.views import QueryView

OnlyName = Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only this query.")]
Source = Annotated[str, typer.Argument(metavar="SOURCE", help="The source's name.")]

control = typer.Typer(help="See and steer which sources serve each query.", no_args_is_help=True)


@control.command()
def plan(
    name: OnlyName = None,
    config: ConfigOption = None,
    url: UrlOption = None,
    json: JsonOption = False,
) -> None:
    """Show each controlled query's sources, their roles, and why others were not chosen."""
    from bide.core.times import parse_zone
    from bide_tools.cli.control_report import negotiation, print_plan
    from bide_tools.cli.status_report import print_json

    client = find_gateway(config, url)
    views = client.control() if name is None else [_find(name, client.control())]
    if json:
        print_json(views)
        return
    if not views:
        print("No query has a policy. Give one FROM ANY 1 OF or QUALITY.", file=sys.stderr)
    zone = parse_zone(client.status().timezone)
    for view in views:
        if view is not views[0]:
            print()
        print_plan(view, zone)
        if view.state == "unmet":
            print(negotiation(view, options_for(config, url)))


@control.command()
def log(
    name: OnlyName = None,
    count: Annotated[int, typer.Option("--count", "-n", help="How many of the latest.")] = 20,
    config: ConfigOption = None,
    url: UrlOption = None,
    json: JsonOption = False,
) -> None:
    """Show the latest decisions with their reasons, oldest first."""
    from bide.core.times import parse_zone
    from bide.service.web.shapes import MAX_DECISIONS
    from bide_tools.cli.control_report import print_decisions
    from bide_tools.cli.status_report import print_json

    if not 1 <= count <= MAX_DECISIONS:
        raise UsageError(f"--count must lie between 1 and {MAX_DECISIONS:,}")
    client = find_gateway(config, url)
    decisions, status = client.decisions(count, name), client.status()
    # A query that has been removed is still accepted here if it has decisions.
    if name is not None and not decisions:
        _find(name, status.control)
    if json:
        print_json(decisions)
    elif decisions:
        print_decisions(decisions, parse_zone(status.timezone))
    else:
        print("Nothing has been decided yet.", file=sys.stderr)


@control.command()
def preview(
    text: Text,
    name: Annotated[
        str | None, typer.Option(help="The running query whose place it would take.")
    ] = None,
    config: ConfigOption = None,
    url: UrlOption = None,
    json: JsonOption = False,
) -> None:
    """Show what a query would get, and at whose cost. Nothing changes."""
    from bide.core.times import parse_zone
    from bide_tools.cli.control_report import print_preview
    from bide_tools.cli.status_report import print_json

    client = find_gateway(config, url)
    outcome = client.preview(text, name)
    if json:
        print_json(outcome)
    else:
        print_preview(outcome, parse_zone(client.status().timezone))
    warn(outcome.warnings)


@control.command()
def pin(source: Source, config: ConfigOption = None, url: UrlOption = None) -> None:
    """Keep a source awake, whether or not a query chooses it. The pin survives a restart."""

    find_gateway(config, url).pin(source, True)
    print(f"pinned {source!r}", file=sys.stderr)


@control.command()
def unpin(source: Source, config: ConfigOption = None, url: UrlOption = None) -> None:
    """Let the controller decide again whether a source stays awake."""

    find_gateway(config, url).pin(source, False)
    print(f"unpinned {source!r}", file=sys.stderr)


@control.command()
def accept(
    name: Name,
    offer: Annotated[
        str | None, typer.Option(metavar="ID", help="Only if it is still the offer with this id.")
    ] = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Revise a query to its counteroffer."""
    from bide_tools.cli.control_report import negotiation, offer_id
    from bide_tools.client import printable_lines

    client, where = find_gateway(config, url), options_for(config, url)
    view = _find(name, client.control())
    if not (present := view.counteroffer):
        raise UsageError(f"{name!r} has no counteroffer now: its policy is {view.state}")
    if offer not in (None, offer_id(present)):
        raise UsageError(f"the counteroffer has changed.\n{negotiation(view, where)}")
    change = client.accept(name, present.text)
    report_change(change, f"revised {name!r} to: {printable_lines(present.text)}", where)


@control.command()
def cancel(name: Name, config: ConfigOption = None, url: UrlOption = None) -> None:
    """Turn a counteroffer down, and remove the query. Its results stay in the store."""

    client = find_gateway(config, url)
    _find(name, client.control())
    report_change(client.remove(name), f"removed {name!r}", options_for(config, url))


def _find(name: str, views: "list[QueryView]") -> "QueryView":
    by_name = {view.query: view for view in views}
    if name not in by_name:
        hint = suggest(name[:80], by_name) if views else "no query has one"
        raise UsageError(f"there is no query {name[:80]!r} with a policy; {hint}")
    return by_name[name]
