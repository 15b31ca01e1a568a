"""Names stay text, the token is needed, and another site's page gets nowhere."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.web import HOSTILE_NAME, PEAK, ROOMS, WITH_ROOMS, Sensor, running_queries

pytestmark = pytest.mark.full

# Gives how many of its requests it could read the answer to.
MEDDLE = """async ([gateway, text]) => {
  const body = JSON.stringify({ name: "theirs", text });
  const headers = { "Content-Type": "application/json" };
  const outcomes = await Promise.allSettled([
    fetch(`${gateway}/api/status`),
    fetch(`${gateway}/metrics`),
    fetch(`${gateway}/api/queries`, { method: "POST", body, headers }),
    fetch(`${gateway}/api/queries`, { method: "POST", body, mode: "no-cors" }),
    fetch(`${gateway}/api/queries/rooms`, { method: "DELETE" }),
  ]);
  return outcomes.filter(({ value }) => value && value.type !== "opaque").length;
}"""


@pytest.fixture
def other_site(tmp_path):
    """A folder, and the loopback address that serves it."""
    folder = tmp_path / "site"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_names_from_devices_stay_text(gateway, client, visit, expect):
    page = visit(gateway(WITH_ROOMS).url)
    for name in (HOSTILE_NAME, "__proto__"):
        Sensor(client, name).fill_window(**{"<u>field": 1})
    for place in ("#sources bdi", ".entry .group"):
        expect(page.locator(place)).to_have_text(["__proto__", HOSTILE_NAME])
    page.get_by_role("button", name="Edit rooms").click()
    page.locator("#editor-text").fill(ROOMS.replace("*", "'<img src=y>'"))
    expect(page.locator("#editor-verdict mark")).to_have_text("'<img src=y>'")
    assert page.locator("main img, main u, dialog img").count() == 0
    assert page.evaluate("window.ran") is None


def test_the_token_is_asked_for_remembered_and_forgotten(gateway, visit, expect):
    page = visit(gateway(WITH_ROOMS + 'web.token = "s3cret"').url)
    box, card = page.get_by_label("Token"), page.get_by_role("article", name="rooms")
    expect(box).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_text("The gateway refused that token.")).to_be_visible()
    assert "rooms" not in page.content()
    page.keyboard.type("s3cret\n")
    expect(card).to_be_visible()
    page.reload()
    expect(card).to_be_visible()
    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    forget = other_tab.get_by_role("button", name="Forget the token")
    expect(forget).to_be_in_viewport()
    forget.click()
    expect(other_tab.get_by_label("Token")).to_be_visible()
    expect(box).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_another_origin_can_neither_change_nor_read_nor_frame(gateway, browser, other_site):
    running, (folder, url) = gateway(WITH_ROOMS), other_site
    # As plain text, this form's one field spells a JSON body.
    (folder / "index.html").write_text(f"""
        <iframe src="{running.url}/"></iframe>
        <form method="post" enctype="text/plain" action="{running.url}/api/queries">
          <input name='{{"name": "theirs", "text": "{PEAK} -- ' value='"}}'><button>Go</button>
        </form>""")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(url)
        assert page.frames[1].locator("#dashboard").count() == 0
        assert page.evaluate(MEDDLE, [running.url, PEAK]) == 0
        with page.expect_response("**/api/queries") as posted:
            page.get_by_role("button").click()
        assert posted.value.status == 403
        assert running_queries(running) == {"rooms": ROOMS}

        # The same requests do work from the dashboard's own origin.
        page.goto(running.url)
        assert page.evaluate(MEDDLE, [running.url, PEAK]) == 5
        assert running_queries(running) == {"theirs": PEAK}
