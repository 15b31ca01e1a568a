"""bide alarms"""

import typer

from bide.errors import UsageError
from bide_tools.cli.gateway_options import USUAL_CONFIG, ConfigOption

alarms = typer.Typer(help="Work with alarms and the outputs that send them.", no_args_is_help=True)


@alarms.command("test")
def send_test(config: ConfigOption = None) -> None:
    """Send a trial message through each output, and say what happened."""
    from bide.config import load_config
    from bide.core.text import printable
    from bide.service.outputs.destination import Outcome
    from bide.service.outputs.trials import send_trials

    path, outcomes = config or USUAL_CONFIG, []
    for place, answer in send_trials(load_config(path)):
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
    raise typer.Exit(int(any(each is not Outcome.DELIVERED for each in outcomes)))
