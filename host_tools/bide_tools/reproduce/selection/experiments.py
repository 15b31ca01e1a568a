"""Both scenarios for each strategy, number of queries and seed, and then pacing."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from statistics import fmean
from typing import TypeVar

from bide.settings import StrategyName
from bide_tools.report.tables import Row, Table
from bide_tools.reproduce.selection import loss, pacing, zone
from bide_tools.reproduce.selection.recordings import Recordings
from bide_tools.reproduce.study import Experiment, Step

QUERY_COUNTS = range(1, 6)

_World = TypeVar("_World")
_SUMMARY = ("strategy", "queries", "energy", "switches", "violation", "f_score")
_TITLES = {
    "loss": (
        "Water temperatures under a policy on loss, as means of {} seeds. `energy` is modelled, in "
        "joules. `violation` is the share of time in which the serving sensor's true loss exceeds "
        "the limit, `least_violation` that in which every sensor's does, and `lost` the share of "
        "readings that never came."
    ),
    "zone": (
        "Alarms near dangerous areas, as means of {} seeds. `energy` is modelled, in joules, and "
        "`least_energy` is what meeting the policy takes at the least. `violation` is the share of "
        "time in which the serving sensor is out of range or too coarse. `f_score` is of visits."
    ),
}


def experiments(
    recordings: Recordings, seeds: Sequence[int], cases: Sequence[pacing.Case], pool: Executor
) -> list[Experiment]:
    """All runs start in the pool at once, and each step waits for its own runs."""
    lakes = [loss.lake(recordings, seed) for seed in seeds]
    sites = [zone.works(recordings, seed) for seed in seeds]
    steps = {
        "loss": list(_steps(loss.run, lakes, loss.STRATEGIES, pool)),
        "zone": list(_steps(zone.run, sites, zone.STRATEGIES, pool)),
    }
    found = [Experiment(name, _TITLES[name].format(len(seeds)), steps[name]) for name in steps]
    if cases:
        paced = [pool.submit(pacing.rows, case).result for case in cases]
        found.append(Experiment("pacing", pacing.TITLE, paced))
    return found


def summary(tables: Mapping[str, Table]) -> list[Row]:
    return [
        {"scenario": name} | {key: row[key] for key in _SUMMARY}
        for name in _TITLES
        for row in tables[name].rows
    ]


def _steps(
    run: Callable[[_World, StrategyName, int], dict[str, float]],
    worlds: Sequence[_World],
    strategies: Sequence[StrategyName],
    pool: Executor,
) -> Iterator[Step]:
    for queries in QUERY_COUNTS:
        for strategy in strategies:
            runs = [pool.submit(run, world, strategy, queries) for world in worlds]
            yield partial(_mean, {"strategy": strategy, "queries": queries}, runs)


def _mean(label: Row, runs: Sequence[Future[dict[str, float]]]) -> Iterable[Row]:
    figures = [each.result() for each in runs]
    return [label | {key: fmean(each[key] for each in figures) for key in figures[0]}]
