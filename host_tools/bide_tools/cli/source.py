"""bide source"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from bide_tools.cli.gateway_options import ConfigOption, JsonOption, UrlOption, find_gateway

if TYPE_CHECKING:
    from bide.service.web.fleet_shapes import Warnings

source = typer.Typer(
    help="List, inspect, retire, rename and replace a running gateway's sources.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Name = Annotated[str, typer.Argument(help="A source's name, as `bide source list` shows it.")]


@source.command("list")
def list_sources(
    words: Annotated[
        list[str] | None,
        typer.Argument(help="Parts of a name, tags such as floor=one, or trouble."),
    ] = None,
    sort: Annotated[
        str, typer.Option(help="trouble, name, heard, beta, messages, rejected or battery.")
    ] = "trouble",
    config: ConfigOption = None,
    url: UrlOption = None,
    json: JsonOption = False,
) -> None:
    """List the sources, with those in trouble first."""
    from bide_tools.cli.source_report import print_fleet
    from bide_tools.cli.status_report import print_json

    page = find_gateway(config, url).sources(" ".join(words or ()), sort)
    if json:
        print_json(page)
    else:
        print_fleet(page)


@source.command()
def show(
    name: Name, config: ConfigOption = None, url: UrlOption = None, json: JsonOption = False
) -> None:
    """Show one source: the value, age and health of each field, and its latest rejections."""
    from bide_tools.cli.source_report import print_source
    from bide_tools.cli.status_report import print_json

    detail = find_gateway(config, url).source(name)
    if json:
        print_json(detail)
    else:
        print_source(detail)


@source.command()
def retire(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Stop expecting a source. Its history stays, its alarms end, and a node loses its login."""
    gateway = find_gateway(config, url)
    if sys.stdin.isatty() and not yes:
        found = gateway.source(name).source
        typer.confirm(f"Retire the {found.kind} {name!r}, which is {found.state}?", abort=True)
    _print_done(f"retired {name!r}; its history stays", gateway.retire(name))


@source.command()
def rename(
    old: Name,
    new: Annotated[str, typer.Argument(help="The name that it is to have.")],
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Give a source another name. Its history, alarms and queries follow."""
    _print_done(f"renamed {old!r} to {new!r}", find_gateway(config, url).rename(old, new))


@source.command()
def replace(
    old: Annotated[str, typer.Argument(help="The source whose name and history go on.")],
    new: Annotated[str, typer.Argument(help="The new device, as it is listed now.")],
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Put a new device in an old one's place, under the old one's name."""
    _print_done(f"{new!r} now reports as {old!r}", find_gateway(config, url).replace(old, new))


def _print_done(done: str, answer: "Warnings") -> None:
    from bide.core.text import printable

    print(done)
    for warning in answer.warnings:
        print(f"bide: {printable(warning.message)}", file=sys.stderr)
