"""Which experiments are run, and over which settings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from statistics import fmean
from typing import get_args

from bide_tools.report.tables import Row
from bide_tools.reproduce.progressive import stability
from bide_tools.reproduce.progressive.simulation import Phases, Setup, simulate
from bide_tools.reproduce.study import Experiment, sweep

CONVENTIONAL = "conventional"
# By FProb.
METHODS = {
    CONVENTIONAL: Setup(levels=1),
    **{str(chance): Setup(final_chance=chance) for chance in (0.1, 0.3, 0.5, 0.7, 1.0)},
}
_PROGRESSIVE = [name for name in METHODS if name != CONVENTIONAL]
_INTERVALS_MS = (50, 60, 70, 80, 90, 100, 120, 150)


def experiments() -> list[Experiment]:
    return [
        Experiment(
            "capacity",
            "The most streams at 100 ms, and the shortest interval for 8 streams, at which delays "
            "do not grow. A method is conventional, or two levels with that FProb.",
            sweep(_capacity, METHODS),
        ),
        Experiment(
            "course",
            "Figure 5: delay in each three seconds of one run, at FProb 0.7.",
            sweep(_course, (8, 9, 10)),
        ),
        Experiment(
            "streams",
            "Figure 6: delay_ms is the mean over frames that reach the last level, and "
            "all_frames_ms over every frame. growth is the delay gained each second, in ms.",
            sweep(_streams, METHODS, range(1, 16)),
        ),
        Experiment(
            "intervals",
            "Figure 7: 8 streams. The columns are those of streams.",
            sweep(_interval, METHODS, _INTERVALS_MS),
        ),
        Experiment(
            "levels",
            "Figure 8: 8 streams. One level is the conventional approach.",
            sweep(_levels, _PROGRESSIVE, (1, 2, 3, 4, 6, 10)),
        ),
        Experiment(
            "phases",
            "The two delays that the paper quotes, by when in an interval the cameras capture.",
            [
                *sweep(_phases, [CONVENTIONAL], [8], get_args(Phases)),
                *sweep(_phases, ["0.5"], [9], get_args(Phases)),
            ],
        ),
        Experiment(
            "processors",
            "The paper's future work: the most stable streams when processors share one queue, "
            "behind its 10 Mbit/s link or a faster one.",
            sweep(_processors, METHODS, (10, 100), (1, 2, 3)),
        ),
    ]


def _capacity(method: str) -> Iterator[Row]:
    yield {
        "method": method,
        "max_stable_streams": stability.most_stable_streams(METHODS[method]),
        "min_stable_interval_ms": stability.shortest_stable_interval_ms(METHODS[method]),
    }


def _course(streams: int) -> Iterator[Row]:
    setup = replace(METHODS["0.7"], streams=streams)
    full = sorted(each for each in simulate(setup, seed=0) if each.level == setup.levels)
    for second, frames in groupby(full, key=lambda each: 3 * int(each.captured / 3)):
        delay_ms = 1000 * fmean(each.delay for each in frames)
        yield {"streams": streams, "second": second, "delay_ms": delay_ms}


def _streams(method: str, streams: int) -> Iterator[Row]:
    setup = replace(METHODS[method], streams=streams)
    yield {"method": method, "streams": streams, **_delays(setup)}


def _interval(method: str, interval_ms: int) -> Iterator[Row]:
    setup = replace(METHODS[method], interval_seconds=interval_ms / 1000)
    yield {"method": method, "interval_ms": interval_ms, **_delays(setup)}


def _levels(method: str, levels: int) -> Iterator[Row]:
    yield {"method": method, "levels": levels, **_delays(replace(METHODS[method], levels=levels))}


def _phases(method: str, streams: int, phases: Phases) -> Iterator[Row]:
    setup = replace(METHODS[method], streams=streams, phases=phases)
    yield {"method": method, "streams": streams, "phases": phases, **_delays(setup)}


def _processors(method: str, link_mbps: int, processors: int) -> Iterator[Row]:
    setup = replace(METHODS[method], gateway_mbps=link_mbps, processors=processors)
    yield {
        "method": method,
        "link_mbps": link_mbps,
        "processors": processors,
        "max_stable_streams": stability.most_stable_streams(setup),
    }


def _delays(setup: Setup) -> Row:
    delays = stability.measure(setup)
    return {
        "delay_ms": 1000 * delays.full_seconds,
        "all_frames_ms": 1000 * delays.all_seconds,
        "growth": round(1000 * delays.growth, 1) + 0.0,
        "stable": "yes" if stability.is_stable(setup) else "no",
    }
