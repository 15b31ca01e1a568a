"""The sentence on battery life that `bide query explain` ends with."""

from bide.errors import UsageError
from bide_node.limits import MAX_EVERY_MS
from bide_tools.battery.baselines import error_bound
from bide_tools.battery.model import describe_life
from bide_tools.battery.readings import Signals
from bide_tools.battery.run import Run
from bide_tools.battery.setup import imagined_setup
from bide_tools.flash.profiles import Profile


def life_under_query(query: str, board: Profile, every_ms: int, beta: float) -> list[str]:
    """There is no sentence if one node, of which nothing more is known, cannot serve the query."""
    if every_ms > MAX_EVERY_MS:
        return []
    try:
        setup = imagined_setup(query, board, every_ms)
        run = Run(setup, Signals().at_ticks(setup).with_loss(beta))
    except UsageError:
        return []
    if run.is_on_standby:
        return []
    (plan,) = setup.plans.values()
    case = " while its readings are steady" if error_bound(plan) else ""
    return [
        f"One {board.title} that serves only this query lasts "
        f"{describe_life(setup.hardware, run.activity)}{case}. `bide battery` gives the details."
    ]
