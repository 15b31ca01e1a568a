"""How sources are chosen: Bide's way, AQuA-CEP's, and that paper's baselines."""

from dataclasses import dataclass
from typing import NamedTuple

from bide.control.health.candidate import Candidate, Fields
from bide.control.health.monitors import Monitor, SequentialTest, WindowTest
from bide.control.selection.requirement import Requirement, meets
from bide.control.selection.tracking import Forecast, Outlook
from bide.settings import StrategyName

_UNKNOWN_FIGURE = 1e12


class Fit(NamedTuple):
    """How well a candidate suits one group. A new plan is made whenever one of these changes."""

    is_available: bool
    covers: bool
    # The metrics whose thresholds it misses.
    unmet: tuple[str, ...]
    is_suspect: bool
    outlook: Outlook
    # The shared cost is paid once however many groups it serves, the own cost by each of them.
    shared_cost: float
    own_cost: float
    capacity: int | None

    @property
    def can_serve(self) -> bool:
        return self.is_available and self.covers

    @property
    def is_good(self) -> bool:
        return self.can_serve and not self.unmet


@dataclass(frozen=True)
class Strategy:
    """The switches in which the ways of choosing sources differ."""

    monitor: type[Monitor] = WindowTest
    # The metric whose best source is taken. With none, the cheapest in energy is.
    ranks_by: str | None = None
    heeds_policies: bool = False
    # Whether it ever changes its first choice.
    adapts: bool = True
    # Whether standby nodes take test readings.
    probes: bool = False
    # Whether a source costs more as its battery drains.
    counts_charge: bool = False
    # After a change, a group does not switch just to save cost for this many ticks.
    dwell_ticks: int = 0
    # It wakes the next source before that is needed, and prefers one that is likely to last.
    looks_ahead: bool = False
    # Queries that leave a source together do not each pay for a whole switch.
    shares_switching: bool = False

    def fit(
        self,
        candidate: Candidate,
        fields: Fields,
        requirement: Requirement,
        forecast: Forecast | None,
        coverage: tuple[bool, Outlook],
    ) -> Fit:
        """`coverage` is whether it covers the place, and how likely that is to last."""
        (covers, outlook), monitor = coverage, candidate.monitor(fields)
        verdict = monitor.verdict(requirement.loss_limit)
        unmet = _unmet(candidate, fields, requirement)
        if forecast and _unmet(candidate, fields, forecast.soon):
            outlook = Outlook.FADING
        elif monitor.is_shaky(requirement.loss_limit) or (
            forecast and _unmet(candidate, fields, forecast.later)
        ):
            outlook = min(outlook, Outlook.DOUBTFUL)
        shared_cost, own_cost = candidate.energy(self.counts_charge), 0.0
        if self.ranks_by:
            figure = candidate.figure(self.ranks_by, fields)
            shared_cost, own_cost = 0.0, _UNKNOWN_FIGURE if figure is None else figure
        return Fit(
            candidate.is_available,
            covers,
            ("loss", *unmet) if verdict == "failed" else unmet,
            verdict == "suspect",
            outlook,
            shared_cost,
            own_cost,
            candidate.source.traits.capacity,
        )

    def admits(self, fit: Fit) -> bool:
        return fit.is_good if self.heeds_policies else fit.can_serve


def _unmet(candidate: Candidate, fields: Fields, requirement: Requirement) -> tuple[str, ...]:
    return tuple(
        metric
        for metric, limit in requirement.limits.items()
        if metric not in ("loss", "error")
        and not meets(metric, candidate.figure(metric, fields), limit)
    )


STRATEGIES: dict[StrategyName, Strategy] = {
    "bide": Strategy(
        SequentialTest,
        heeds_policies=True,
        probes=True,
        counts_charge=True,
        dwell_ticks=5,
        looks_ahead=True,
        shares_switching=True,
    ),
    "aqua": Strategy(heeds_policies=True),
    "oslr": Strategy(ranks_by="loss", adapts=False),
    "odlr": Strategy(ranks_by="loss"),
    "oda": Strategy(ranks_by="accuracy"),
    "ode": Strategy(),
}
