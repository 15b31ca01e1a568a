"""bide query try"""

from typing import TYPE_CHECKING, Annotated

import typer

from bide.core.text import is_one_word, printable
from bide_tools.cli.gateway_options import (
    USUAL_CONFIG,
    ConfigOption,
    JsonOption,
    UrlOption,
    find_gateway,
)
from bide_tools.cli.past_options import FromOption, ToOption, print_notes

if TYPE_CHECKING:
    from bide.service.history.shapes import Trial


def try_rule(
    rule: Annotated[str, typer.Argument(metavar="RULE", help="A rule, or the name of one.")],
    start: FromOption = None,
    end: ToOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
    json: JsonOption = False,
) -> None:
    """Say how often a rule would have fired, by default in the last 7 days. Nothing is saved."""
    from bide.config import load_config
    from bide.service.history.opening import try_stored
    from bide.service.history.shapes import QueryQuestion
    from bide_tools.cli.status_report import print_json

    if url is None:
        trial = try_stored(load_config(config or USUAL_CONFIG), rule, start, end)
    else:
        name, text = (rule, None) if is_one_word(rule) else (None, rule)
        question = QueryQuestion(name=name, text=text, from_=start, to=end)
        trial = find_gateway(config, url).try_rule(question)
    (print_json if json else _print_trial)(trial)


def _print_trial(trial: "Trial") -> None:
    from bide_tools.cli.printing import print_table

    print(trial.summary)
    if trial.firings:
        rows = (
            (printable(each.group) or "-", each.start, each.end or "-") for each in trial.firings
        )
        print_table(("source", "fired", "cleared"), rows)
    if trial.count > len(trial.firings):
        print(f"And {trial.count - len(trial.firings):,} more.")
    print_notes(trial.notes)
