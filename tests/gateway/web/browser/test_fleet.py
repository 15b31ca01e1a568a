"""Someone with 150 sources finds each kind of trouble, and deals with it."""

import time

import pytest

from bide_node.agent import Agent
from bide_node.channel import Channel
from support.processes import eventually
from support.web import SENSORS, Sensor, get

pytestmark = pytest.mark.full

SIZES = {"desktop": {"width": 1280, "height": 900}, "phone": {"width": 390, "height": 844}}
CONFIG = (
    SENSORS.replace("}]", '}, { topic = "plugs/+", availability = "plugs/+/state" }]')
    + 'sensors.temperature = "ds18b20"\ntags."bench-14?".floor = "one"\n'
)


def plant_trouble(client):
    for number in range(146):
        Sensor(client, f"bench-{number}").report(
            4, temperature=20, battery=7 if number == 131 else 90
        )
    freezer = Sensor(client, "walk-in", minutes_ago=40)
    for minute in range(40):
        freezer.report(
            minute, temperature=-18 + minute % 5 / 2 if minute < 28 else -127, battery=80
        )
    client.publish("plugs/zone-heater", {"power": 40})
    client.publish("plugs/zone-heater/state", "offline")
    client.publish("sensors/yard", {"time": "2021-03-01T10:00:00Z", "temperature": 4})
    now_ms = int(time.time()) * 1000
    first, second = (Agent([Channel("level")], 60_000, boot, now_ms, {}) for boot in (1, 2))
    for board in (first, second, first):
        board.rewind()
        client.publish("bide/up/water-tank", board.next_message(now_ms))
    first.known_to_gateway = True
    first.step([100])
    first.flush()
    second.rewind()
    for board in (first, second):
        client.publish("bide/up/water-tank", board.next_message(now_ms))


@pytest.mark.parametrize("size", SIZES)
def test_each_kind_of_trouble_is_found_and_dealt_with(
    gateway, client, visit, expect, size, tmp_path
):
    running = gateway(CONFIG)
    plant_trouble(client)
    eventually(lambda: len(get(running, "/api/sources")["troubles"]) == 5)
    page = visit(running.url, viewport=SIZES[size])
    rows = page.locator("#sources bdi")

    def look(name):
        page.screenshot(path=tmp_path / f"{name}.png", full_page=name == "source")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def change(verb, name=None):
        page.locator("#source-actions").get_by_role("button", name=verb).click()
        if name:
            page.locator("#change-name").fill(name)
        look(verb.lower())
        page.get_by_role("dialog").get_by_role("button", name=verb).click()

    expect(rows).to_have_count(50)
    assert rows.all_inner_texts()[:5] == [
        "zone-heater",
        "water-tank",
        "walk-in",
        "bench-131",
        "yard",
    ]
    page.get_by_role("link", name="Fleet").click()
    look("fleet")
    expect(page.locator("#sources tr").nth(2)).to_contain_text("min ago")
    for first in ("51", "101"):
        page.get_by_role("button", name="Next").click()
        expect(page.locator("#fleet-note")).to_contain_text(f"{first}–")
    expect(rows.last).to_have_text("bench-145")
    page.get_by_label("Order of sources").select_option("battery")
    expect(rows.first).to_have_text("bench-131")
    page.get_by_label("Filter sources").fill("floor=one")
    expect(rows).to_have_count(6)

    page.get_by_role("button", name="Two boards: 1").click()
    page.get_by_role("link", name="water-tank").click()
    expect(page.locator("#source-troubles")).to_contain_text("Flash the other")
    page.go_back()

    page.get_by_role("button", name="Rejected readings: 1").click()
    page.get_by_role("link", name="walk-in").click()
    page.reload()
    expect(page.locator("#source-rejections tr").first).to_contain_text(
        "temperature-127 °Cerror value"
    )
    expect(page.locator("#source-charts canvas")).to_have_count(2)
    look("source")
    change("Replace", "bench-1455")
    expect(page.locator("#change-problem")).to_contain_text("did you mean")
    page.get_by_role("button", name="Cancel").click()
    change("Replace", "bench-145")
    expect(page.locator("#source-summary")).to_contain_text("sends as bench-145")
    expect(page.locator("#source-troubles")).to_be_empty()
    change("Rename", "cold/walk in")
    expect(page.locator("#source-title")).to_have_text("cold/walk in")

    page.get_by_role("link", name="All sources").click()
    page.get_by_role("link", name="zone-heater").click()
    change("Retire")
    expect(page.locator("#fleet-notice")).to_contain_text("Retired zone-heater.")
    expect(page.locator("#fleet-troubles button")).to_have_text(
        ["Two boards: 1", "Low battery: 1", "Wrong clock: 1"]
    )
