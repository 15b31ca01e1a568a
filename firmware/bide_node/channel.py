"""A quantity that a node measures, and the ways in which a reading of it can be unusable."""

from bide_node.limits import MAX_TEXT_BYTES, MAX_VALUE

# A reading is a scaled integer. An unusable one is one of these codes, which lie above every value.
MISSING = MAX_VALUE + 1
FAILED = MISSING + 1
NOT_FINITE = MISSING + 2
OUT_OF_RANGE = MISSING + 3
EXPIRED = MISSING + 4
# In the order of the codes from FAILED on.
REASONS = ("failed", "not_finite", "out_of_range", "expired")

MAX_DECIMALS = 9


class Channel:
    """A measured quantity, whose values are sent as whole multiples of 10**-decimals.

    A reading outside `low` to `high`, which are given in the unit, is rejected.
    """

    def __init__(
        self,
        name: str,
        unit: str = "",
        decimals: int = 2,
        low: "float | None" = None,
        high: "float | None" = None,
    ) -> None:
        if not 0 < len(name.encode()) <= MAX_TEXT_BYTES or len(unit.encode()) > MAX_TEXT_BYTES:
            raise ValueError(f"channel '{name}': a name takes 1 to 64 bytes, a unit up to 64")
        if not 0 <= decimals <= MAX_DECIMALS:
            raise ValueError(f"channel '{name}': decimals must be from 0 to {MAX_DECIMALS}")
        self.name = name
        self.unit = unit
        self.decimals = decimals
        self.scale: int = 10**decimals
        self.low = -MAX_VALUE if low is None else round(low * self.scale)
        self.high = MAX_VALUE if high is None else round(high * self.scale)
        if not -MAX_VALUE <= self.low <= self.high <= MAX_VALUE:
            limit = MAX_VALUE // self.scale
            raise ValueError(
                f"channel '{name}': with {decimals} decimals, low to high must fit in +-{limit}"
            )
