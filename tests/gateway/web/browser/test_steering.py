"""Plans, offers, pins, previews, the timeline and cameras."""

import re

import pytest

from bide_tools.simulate.video import luma_of, write_frames
from support.cameras import camera_node, texture, with_patch
from support.ponds import POND, stock, within
from support.processes import eventually
from support.web import HOSTILE_NAME, PHONE, SENSORS, Sensor, ask, get, running_queries

pytestmark = pytest.mark.full

# The opacity of a canvas's pixel.
OPACITY = "(canvas, [x, y]) => canvas.getContext('2d').getImageData(x, y, 1, 1).data[3]"


def test_a_plan_is_previewed_negotiated_and_pinned(gateway, client, visit, expect):
    running = gateway(POND)
    stock(running, client, ["a", "b", HOSTILE_NAME + "c"])
    page = visit(running.url, **PHONE)
    card, verdict = page.get_by_role("article", name="fine"), page.locator("#editor-verdict")

    page.get_by_role("button", name="New query").click()
    page.get_by_label("Name", exact=True).fill("fine")
    page.locator("#editor-text").fill(within(0.5))
    page.get_by_role("button", name="Preview the plan").click()
    expect(verdict).to_contain_text("This query: policy not met")
    expect(verdict.locator("pre")).to_have_text(within(1))
    assert running_queries(running) == {}
    page.get_by_role("button", name="Add").click()
    expect(card.locator(".offer pre")).to_have_text(within(1))
    expect(card.locator("[data-role=serving] bdi")).to_have_text(HOSTILE_NAME + "c")
    expect(page.locator("#decision-list li").last).to_contain_text("its accuracy is 1, against 0.5")
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    # The page is kept from hearing that a rival has taken the source on offer.
    shown = get(running, "/api/status")
    page.route("**/api/status*", lambda route: route.fulfill(json=shown))
    ask(running.url, "POST", "/api/queries", {"name": "rival", "text": within(0.5, " PRIORITY 1")})
    card.get_by_role("button", name="Accept").click()
    expect(page.locator("#notice")).to_contain_text("has changed, to accuracy <= 2")
    page.unroute("**/api/status*")
    expect(card.locator(".offer pre")).to_have_text(within(2))
    card.get_by_role("button", name="Accept").dblclick()
    expect(card.locator(".policy")).to_have_text("policy met")
    expect(page.locator("#notice")).to_contain_text("Revised fine as offered.")

    page.get_by_label("Whose decisions").select_option("rival")
    expect(page.locator("#decision-list .badge")).to_have_text(["rival", "rival"])
    page.get_by_role("button", name="Cancel the query").click()
    page.get_by_role("button", name="Yes, remove it").click()
    expect(page.locator("#decision-list li").first).to_contain_text("Ended")
    assert running_queries(running) == {"fine": within(2)}

    card.get_by_role("button", name="Pin a", exact=True).click()
    page.locator("#sources").get_by_role("button", name="Unpin a", exact=True).click()
    expect(page.locator("#decision-list li").first).to_contain_text("Unpinned a")
    assert page.locator("main img, dialog img").count() == 0


def test_a_policy_over_many_sources_lists_a_few(gateway, client, visit, expect):
    text = "SELECT AVG(t) FROM ANY 20 OF * [RANGE 1 MINUTE] QUALITY loss <= 90%"
    running = gateway(f'{SENSORS}queries.all = "{text}"')
    for number in range(20):
        Sensor(client, f"s{number}", minutes_ago=0).report(0, t=1)
    page = visit(running.url)
    expect(page.get_by_text("And 8 more in use.")).to_be_visible()
    expect(page.locator(".candidates li")).to_have_count(12)


def test_a_camera_is_seen_behind_a_token(gateway, broker, micropython, visit, expect, tmp_path):
    write_frames([with_patch(texture(), grey=grey) for grey in (10, 245)], tmp_path / "clip")
    running = gateway('cameras = { stages = [], max_delay = "20s" }\nweb.token = "s3cret"')
    page = visit(running.url, **PHONE)
    page.get_by_label("Token").fill("s3cret")
    page.keyboard.press("Enter")
    card = page.get_by_role("article", name="yard/1")
    with camera_node(micropython, broker, "yard/1", files=str(tmp_path / "clip"), ring=64):
        expect(card.get_by_role("img")).to_have_js_property("width", 96)
        expect(card.locator("figcaption")).to_contain_text(re.compile(r"; [1-9]\d? of 96 tiles"))
        tiles = card.locator(".tiles")
        # Only the patch changes.
        eventually(lambda: tiles.evaluate(OPACITY, [42, 26]) > tiles.evaluate(OPACITY, [90, 58]))
        expect(card.locator(".bytes .big")).to_contain_text("%")
        card.get_by_role("button", name="Take a snapshot").click()
        with page.expect_download() as saved:
            page.get_by_role("link", name="Save the picture").click()
    assert luma_of(saved.value.path().read_bytes()).shape == (64, 96)
    assert re.fullmatch(r"yard-1-\d{8}T\d{6}Z\.jpg", saved.value.suggested_filename)
    page.get_by_role("button", name="Close").click()
    page.get_by_label("Show the tiles fetched").uncheck()
    expect(tiles).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    metrics = ask(running.url, "GET", "/metrics", headers={"Authorization": "Bearer s3cret"}).text
    assert re.search(r'^bide_camera_frames_total\{camera="yard/1"\} [1-9]', metrics, re.MULTILINE)
