"""The distribution of one tick's usable count Y, in integers.

`weights` runs only when a window closes, so it may use long integers, which allocate.
"""

FRACTION_BITS = 28
ONE = 1 << FRACTION_BITS

_MODE_WEIGHT = 1 << 48


def weights(streams: int, beta: int, binomial: bool) -> "tuple[int, list[int]]":
    """Give the lowest likely count, and unnormalised probabilities from that count upward.

    P(0) underflows for a large mean, so the weights grow outward from the mode.
    """

    def ratio(count: int) -> "tuple[int, int]":
        """P(count + 1) / P(count), as a numerator and a denominator."""
        if binomial:
            return (streams - count) * beta, (count + 1) * (ONE - beta)
        return streams * beta, (count + 1) * ONE

    mode = min(streams, (streams + 1 if binomial else streams) * beta >> FRACTION_BITS)
    table = [_MODE_WEIGHT]
    least = mode
    while least and table[-1]:
        least -= 1
        above, below = ratio(least)
        table.append(table[-1] * below // above)
    table.reverse()
    while table[-1]:
        above, below = ratio(least + len(table) - 1)
        table.append(table[-1] * above // below if above else 0)
    return least, table


def times(amount: int, fraction: int) -> int:
    """amount * fraction / ONE for 0 <= amount < 2**29, with no intermediate of 2**30."""
    amount_high, amount_low = amount >> 14, amount & 0x3FFF
    fraction_high, fraction_low = fraction >> 14, fraction & 0x3FFF
    cross = amount_high * fraction_low + amount_low * fraction_high
    return amount_high * fraction_high + ((cross + (amount_low * fraction_low >> 14)) >> 14)
