"""bide alarms"""

import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bide.errors import UsageError
from bide_tools.cli.gateway_options import (
    USUAL_CONFIG,
    ConfigOption,
    JsonOption,
    UrlOption,
    find_gateway,
)

if TYPE_CHECKING:
    from bide.service.web.alarm_shapes import AlarmView
    from bide_tools.client import ApiClient

alarms = typer.Typer()

_ID_HELP = "As `bide alarms` lists it."


@alarms.callback(invoke_without_command=True)
def list_open(
    context: typer.Context,
    config: ConfigOption = None,
    url: UrlOption = None,
    json: JsonOption = False,
) -> None:
    """List, acknowledge and snooze alarms, or test the outputs that send them."""
    # The options may also stand before a subcommand.
    context.obj = config, url
    if context.invoked_subcommand is None:
        _print(find_gateway(config, url).alarms(), json, "No alarm is open.")


@alarms.command()
def history(
    context: typer.Context,
    source: Annotated[str | None, typer.Option(help="Only those about this source.")] = None,
    rule: Annotated[str | None, typer.Option(help="Only those of this rule.")] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="The most to list.")] = 20,
    config: ConfigOption = None,
    url: UrlOption = None,
    json: JsonOption = False,
) -> None:
    """List the latest alarms, whether open or closed."""
    found = _gateway(context, config, url).alarm_history(count, source, rule)
    _print(found, json, "No such alarm is stored.")


@alarms.command()
def ack(
    context: typer.Context,
    ids: Annotated[list[int], typer.Argument(metavar="ID...", help=_ID_HELP)],
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Stop an alarm's reminders. It stays open until its trouble is over."""
    gateway = _gateway(context, config, url)
    for alarm_id in ids:
        print(f"Acknowledged alarm {alarm_id}, {gateway.acknowledge(alarm_id).title}")


@alarms.command()
def snooze(
    context: typer.Context,
    alarm_id: Annotated[int, typer.Argument(metavar="ID", help=_ID_HELP)],
    duration: Annotated[str, typer.Argument(help="Such as 30m, 8h or 2d.")],
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Keep an alarm quiet for a while, and then be reminded if it is still open."""
    alarm = _gateway(context, config, url).snooze(alarm_id, duration)
    print(f"Snoozed alarm {alarm_id} until {_minute(alarm.snoozed_until)}, {alarm.title}")


@alarms.command("test")
def send_test(context: typer.Context, config: ConfigOption = None) -> None:
    """Send a trial message through each output, and say what happened."""
    from bide.config import load_config
    from bide.core.text import printable
    from bide.service.outputs.destination import Outcome
    from bide.service.outputs.trials import send_trials

    path = config or context.obj[0] or USUAL_CONFIG
    loaded, outcomes = load_config(path), []
    for place, answer in send_trials(loaded):
        if answer is None:
            verdict = "not tried, since it has no harmless message to send"
        else:
            outcomes.append(answer.outcome)
            verdict = "delivered" if answer.outcome is Outcome.DELIVERED else "FAILED"
            verdict += f" ({printable(answer.explanation)})" if answer.explanation else ""
        print(f"{place}: {verdict}", flush=True)
    if not outcomes:
        raise UsageError(
            f"{path} has no output that can be tested. Add [[outputs.apprise]] for a phone,"
            " [outputs.email] or [[outputs.webhooks]]"
        )
    if not loaded.alarms.health:
        hint = "To hear of a lost source or a low battery too, set health = true under [alarms]."
        print(hint, file=sys.stderr)
    raise typer.Exit(int(any(each is not Outcome.DELIVERED for each in outcomes)))


def _gateway(context: typer.Context, config: Path | None, url: str | None) -> "ApiClient":
    return find_gateway(config or context.obj[0], url or context.obj[1])


def _print(found: "list[AlarmView]", json: bool, if_none: str) -> None:
    from bide_tools.cli.status_report import print_json

    if json:
        print_json(found)
    elif found:
        print_alarms(found)
    else:
        print(if_none)


def print_alarms(found: "Iterable[AlarmView]") -> None:
    from bide_tools.cli.printing import print_table

    print_table(("id", "opened", "state", "alarm", "details"), map(_row, found))


def _row(alarm: "AlarmView") -> tuple[str, ...]:
    state = str(alarm.state)
    if alarm.snoozed_until:
        state += f" until {_minute(alarm.snoozed_until)}"
    elif alarm.closed:
        state += f" {_minute(alarm.closed)}"
    if alarm.unknown_since:
        state += ", rule unknown"
    details = alarm.details[0] if alarm.details else ""
    if len(alarm.sources) > 1:
        names = [each for each in alarm.sources if alarm.closed or each not in alarm.recovered]
        details = ", ".join(names[:5]) + ", …" * (len(names) > 5)
    return str(alarm.id), _minute(alarm.opened), state, alarm.title, details


def _minute(time: str | None) -> str:
    return f"{datetime.fromisoformat(time):%Y-%m-%d %H:%M}" if time else ""
