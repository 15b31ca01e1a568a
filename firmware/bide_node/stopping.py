"""When a window has enough usable readings: the one copy of the rule, for nodes and gateway.

After Anagnostopoulos and Kolomvatsos (2016). Each of n streams is usable in a tick with
probability beta. Y is a tick's usable count, with mean lambda = n * beta; Z is their sum in the
window, T = n * h the target and g = T - Z the gap. Fractions are multiples of 1 / ONE.
"""

from bide_node.distribution import FRACTION_BITS, ONE, times, weights
from bide_node.limits import MAX_TARGET, MAX_WINDOW_TICKS, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bide_node.daqm import Daqm

AUTOMATIC, BINOMIAL, POISSON = 0, 1, 2
DEFAULT_MEMORY_TICKS = 32
NEVER_FORGET = 0

_BINOMIAL_UP_TO_STREAMS = const(64)
_DAQM_FORESIGHT_TICKS = const(64)
_LEAST_BETA = ONE >> 10


class Estimate:
    """Estimates beta as a running mean, which becomes an exponential one after `memory_ticks`."""

    def __init__(self, memory_ticks: int = DEFAULT_MEMORY_TICKS) -> None:
        self.beta = ONE
        self._ticks = 0
        self._memory_ticks = memory_ticks or ONE

    def update(self, usable: int, streams: int) -> None:
        if self._ticks < self._memory_ticks:
            self._ticks += 1
        share = ONE if usable >= streams else usable * (ONE // streams)
        self.beta += (share - self.beta + (self._ticks >> 1)) // self._ticks


class Dqm:
    """Come as near to the target as possible: stop when E[min(Y, g)] <= lambda / 2."""

    def __init__(self, streams: int, beta: int, target: int, binomial: bool) -> None:
        least, table = weights(streams, beta, binomial)
        total = sum(table)
        limit = streams * beta * total >> FRACTION_BITS + 1
        # E[min(Y, g + 1)] = E[min(Y, g)] + P(Y > g), here in units of 1 / total.
        gap = min(least, limit // total)
        expected, above = gap * total, total
        while True:
            if gap >= least:
                above -= table[gap - least]
            expected += above
            if expected > limit:
                break
            gap += 1
        self.stop_gap = gap
        self._enough = max(1, target - gap)

    def stops(self, usable: int, ticks: int, aged: int) -> bool:
        return usable >= self._enough

    def least_to_stop(self, usable: int, ticks: int, aged: int, more_ticks: int) -> int:
        return self._enough


class Policy:
    """What a query asks for. An `aging` of 0 selects DQM; `cost` is a share of lambda."""

    def __init__(
        self,
        readings: int,
        aging: int = 0,
        cost: int = 0,
        model: int = AUTOMATIC,
        memory_ticks: int = DEFAULT_MEMORY_TICKS,
    ) -> None:
        self.readings = readings
        self.aging = aging
        self.cost = cost
        self.model = model
        self.memory_ticks = memory_ticks

    def foreseeable_ticks(self) -> int:
        """How far ahead `Stopper.needed` should look. DAQM's answer blurs with the distance."""
        return min(2 * self.readings, _DAQM_FORESIGHT_TICKS) if self.aging else MAX_WINDOW_TICKS

    def rule(self, streams: int, beta: int) -> "Dqm | Daqm":
        target = min(streams * self.readings, MAX_TARGET)
        few = self.model == AUTOMATIC and streams <= _BINOMIAL_UP_TO_STREAMS
        binomial = few or self.model == BINOMIAL
        if self.aging:
            from bide_node.daqm import Daqm

            return Daqm(streams, beta, target, binomial, self.aging, self.cost)
        return Dqm(streams, beta, target, binomial)


class Stopper:
    """Applies a policy to one set of streams: it counts their readings, and says when to stop."""

    def __init__(self, policy: Policy, streams: int = 1) -> None:
        self.policy = policy
        self.estimate = Estimate(policy.memory_ticks)
        self.streams = 0
        self.usable = 0
        self._ticks = 0
        self._aged = ONE
        self._rule_beta = ONE
        self.tune(streams)

    def tick(self, usable: int) -> bool:
        """Count one tick's usable readings; say whether to stop. Allocates nothing."""
        self.estimate.update(usable, self.streams)
        self.usable += usable
        self._ticks += 1
        if self.policy.aging:
            self._aged = times(self._aged, self.policy.aging)
        return self._rule.stops(self.usable, self._ticks, self._aged)

    def needed(self, more_ticks: int) -> int:
        """How many more usable readings it takes, at the least, to stop within so many ticks."""
        usable = self.usable
        return self._rule.least_to_stop(usable, self._ticks, self._aged, more_ticks) - usable

    def reopen(self, streams: int = 1) -> None:
        self.usable = self._ticks = 0
        self._aged = ONE
        self.tune(streams)

    def tune(self, streams: int) -> None:
        """Rebuild the rule if the streams have changed, or beta has by more than 3%."""
        beta = max(self.estimate.beta, _LEAST_BETA)
        if streams != self.streams or abs(beta - self._rule_beta) > self._rule_beta >> 5:
            self.streams = streams
            self._rule_beta = beta
            self.rebuild()

    def rebuild(self) -> None:
        self._rule: Dqm | Daqm = self.policy.rule(self.streams, self._rule_beta)
