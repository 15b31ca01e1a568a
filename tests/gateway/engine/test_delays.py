"""What `explain`, `status` and the page say of a rule's delay is what the engine does."""

import pytest

from bide.engine.delays import rule_delay
from bide.engine.explain import explain
from bide.query.parser import parse
from bide_node.limits import HOLDS_FRAMES
from support.engines import Live, at


def delay_of(live, name):
    return rule_delay(live.engine.plans[name], live.settings, list(live.engine.sources.values()))


@pytest.mark.parametrize("is_node", [False, True])
@pytest.mark.parametrize(
    "rule",
    [
        "x > 8",
        "x > 8 SUSTAINED 45 SECONDS GROUP BY source",
        "MAX(x) > 8 WITHIN 1 MINUTE",
        "MAX(x) > 8 WITHIN 1 MINUTE WHERE x > 0",
        "MIN(x) > 8 WITHIN 1 MINUTE",
        "MIN(x) > 8 [RANGE 1 MINUTE SLIDE 30 SECONDS] SUSTAINED 40 SECONDS",
        "MIN(x) > 8 [LAST 3 READINGS SLIDE 2 READINGS]",
    ],
)
def test_the_worst_delay_is_reached_but_not_passed(rule, is_node):
    def delay_after(first_tick):
        """The condition begins just after the reading before that tick."""
        live = Live(f"IF {rule} THEN 'r'")
        if is_node:
            live.add_node("a", traits={HOLDS_FRAMES: 1})
        for second in range(0, 400, 5):
            live.wait_until(second)
            if not second % 10:
                (live.tick if is_node else live.send)(
                    second, "a", 4 + 5 * (second >= 10 * first_tick)
                )
            if any(each.value for each in live.results):
                return second - 10 * (first_tick - 1), delay_of(live, "q1").worst_ms / 1000
        raise AssertionError("it never turned true")

    measured, promised = max(map(delay_after, (6, 7, 8)))
    # It is measured in steps of 5 s, and a node's run is given 5 s for its frame.
    assert promised - 15 <= measured <= promised + 10


@pytest.mark.parametrize(
    ("traits", "window", "minute"),
    [
        ({HOLDS_FRAMES: 1}, "RANGE 1 DAY", 119),
        (None, "RANGE 1 DAY", 119),
        (None, "ENOUGH 100 READINGS WITHIN 150 MINUTES", 99),
    ],
)
def test_a_sleeping_node_is_awaited_until_it_has_the_rule(traits, window, minute):
    live = Live(f"SELECT MAX(x) FROM * [{window}]", every=60)
    agent = live.add_node("shed", traits=traits)
    for tick in range(70):
        live.tick(60 * tick, "shed", 5)
    # It hears nothing while it sleeps.
    del live.nodes["shed"]
    live.set_query("frost", "IF x < 1 THEN 'frost'")
    live.restart()
    live.nodes["shed"] = agent
    ((_, by_ms),) = delay_of(live, "frost").awaited
    for tick in range(70, minute + 1):
        assert delay_of(live, "frost").awaited == [("shed", by_ms)]
        live.tick(60 * tick, "shed", 5)
    assert live.now_ms <= by_ms
    assert delay_of(live, "frost").awaited == []
    assert live.tick(60 * (minute + 1), "shed", 0)
    assert live.results[-1].value is True


def test_explain_says_when_sleeping_nodes_would_get_a_new_rule():
    live = Live("SELECT MAX(x) FROM * [RANGE 1 DAY]", every=60)
    live.add_node("shed", traits={HOLDS_FRAMES: 1})
    live.add_node("mains", traits={})
    plan = parse("IF MIN(x) < 1 WITHIN 10 MINUTES THEN 'frost'")
    said = explain(plan, live.settings, list(live.engine.sources.values()), now_ms=at(1200))
    assert said[2:5] == [
        "It turns true as soon as a reading settles it, and false only when a window closes.",
        "Its worst delay is 1 minute, until the next reading.",
        "The sleeping node shed does not have it yet, and will by 01:01, in 41 minutes.",
    ]
    assert "mains" not in " ".join(said)
