"""A rule's card gives its delay, its warnings, and the nodes that lack it."""

import pytest

from support.web import SENSORS, SleepingNode, ask

pytestmark = pytest.mark.full


def test_a_rules_card_says_what_to_expect_of_it(gateway, client, visit, expect):
    running = gateway(SENSORS)
    node = SleepingNode(client, "shed")
    text = "IF temperature < 2 AND temperature > 8 SUSTAINED 30 MINUTES GROUP BY source THEN 'off'"
    ask(running.url, "POST", "/api/queries", {"name": "fridge", "text": text})
    page = visit(running.url)
    card = page.get_by_role("article", name="fridge")
    expect(card).to_contain_text("Its worst delay is 31 minutes")
    expect(card).to_contain_text("did you mean OR?")
    expect(card).to_contain_text("The sleeping node shed does not have it yet")
    node.check_in()
    expect(card).not_to_contain_text("does not have it yet")
