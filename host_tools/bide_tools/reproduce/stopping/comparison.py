"""The paper's section 7: DQM and DAQM against sliding windows that fill their gaps."""

from collections.abc import Iterator

import numpy as np

from bide_tools.report.tables import Row
from bide_tools.reproduce.stopping.imputation import MODELS, impute
from bide_tools.reproduce.stopping.windows import (
    Bounds,
    Scorer,
    Values,
    fixed_bounds,
    mean_length,
    papers_rule,
    random_loss,
    stopped_bounds,
)

_AGING = 0.95
_COST = 0.5
# IMM keeps a running mean. These go through the window again for each value that they fill in.
_REREAD_WINDOW = ("SSM", "ANESM", "EMAM")


def models(complete: Values, readings: int, beta: float) -> Iterator[Row]:
    ticks, streams = complete.shape
    usable, scorer = random_loss(complete.shape, beta), Scorer(complete)

    def row(model: str, seen: Values, bounds: Bounds, calls: int, accesses: float) -> Row:
        average, maximum = (scorer.score(each, seen, bounds) for each in ("AVG", "MAX"))
        return {
            "h": readings,
            "beta": beta,
            "model": model,
            "AVG": average.error,
            "MAX": maximum.error,
            "empty_%": 100 * average.empty,
            "window": mean_length(bounds),
            "C": calls,
            "M": accesses / ticks,
        }

    # The paper's "c = 0.5" may be a share of lambda, as in its section 6, or the cost itself.
    rules = {
        "DQM": papers_rule(readings),
        "DAQM": papers_rule(readings, _AGING, _COST / (streams * beta)),
        "DAQM, c = λ/2": papers_rule(readings, _AGING, _COST),
    }
    windows = {name: stopped_bounds(usable, rule) for name, rule in rules.items()}
    windows["fixed"] = fixed_bounds(ticks, round(mean_length(windows["DQM"])))
    with_gaps = np.where(usable, complete, np.nan)
    for name, bounds in windows.items():
        yield row(name, with_gaps, bounds, len(bounds) - 1, int(bounds[-1]))
    calls = ticks - readings + 1
    gaps_per_stream = int((~usable[readings - 1 :]).sum()) / streams
    for model in MODELS:
        accesses = readings * (calls + (gaps_per_stream if model in _REREAD_WINDOW else 0))
        seen = impute(model, complete, usable, readings)
        yield row(model, seen, fixed_bounds(ticks, readings), calls, accesses)
