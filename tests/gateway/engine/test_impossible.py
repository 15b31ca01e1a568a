"""What is physically impossible in a known unit is rejected, with no preset."""

import pandas
import pytest

from bide import run_query
from bide.events import Description
from support.engines import Live


def lowest_and_highest(heading, wrong, **options):
    """The wrong value lies deep in a long table, which the engine takes in bulk."""
    rows = [(1_767_600_000 + n, wrong if n == 900 else 5) for n in range(1000)]
    field = heading.split()[0]
    query = f"SELECT MIN({field}), MAX({field}) FROM * [RANGE 1 DAY]"
    low, high = run_query(pandas.DataFrame(rows, columns=["time", heading]), query, **options)
    return low.value, high.value, low.rejected


@pytest.mark.parametrize(
    ("heading", "value"),
    [("temperature", -327.68), ("probe (°C)", -500), ("humidity", 655.35), ("light (lx)", -1)],
)
def test_an_impossible_value_is_rejected(heading, value):
    assert lowest_and_highest(heading, value) == (5, 5, 1)


@pytest.mark.parametrize(
    ("heading", "value"),
    [("temperature", -196), ("humidity", 101.5), ("x", -500), ("power (W)", -3000)],
)
def test_an_unusual_value_and_one_of_unknown_unit_are_kept(heading, value):
    assert lowest_and_highest(heading, value) == (min(value, 5), max(value, 5), 0)


def test_only_a_presets_own_limit_replaces_the_physical_one():
    assert lowest_and_highest("temperature", -500, sensors={"temperature": {"min": -4000}})[2] == 0
    assert lowest_and_highest("temperature", -500, sensors={"temperature": {"max": 50}})[2] == 1


def test_a_node_goes_on_summarising_and_an_impossible_summary_is_rejected():
    live = Live("SELECT MIN(x) FROM * [ENOUGH 3 READINGS EACH] GROUP BY source")
    live.add_node("a")
    live.step(Description("a", units={"x": "°C"}))
    for tick, value in enumerate([1, 2, 3, 4, 5, 6, 7, -300, 9, 10, 11, 12]):
        live.tick(10 * tick, "a", value)
    assert live.engine.sources["a"].node.summarises
    assert live.engine.sources["a"].rejections == {"out_of_range": 3}
    assert -300 not in [each.value for each in live.stored()]
