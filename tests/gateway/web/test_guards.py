"""Who may ask. Every request goes to the test's own gateway; only its headers vary."""

import pytest

from bide.config import WebConfig
from support.web import PEAK, ROOMS, WITH_ROOMS, ask, running_queries

NEW = {"name": "peak", "text": PEAK}
GUARDED = [
    ("GET", "/api/status", None),
    ("GET", "/api/results", None),
    ("GET", "/api/queries", None),
    ("GET", "/api/queries/rooms/results", None),
    ("GET", "/metrics", None),
    ("POST", "/api/explain", {"text": PEAK}),
    ("POST", "/api/queries", NEW),
    ("PUT", "/api/queries/rooms", {"text": PEAK}),
    ("DELETE", "/api/queries/rooms", None),
]
PUBLIC = ["/", "/healthz", "/static/main.js"]


def statuses(gateway, headers):
    return {ask(gateway.url, *request, headers).status for request in GUARDED}


def test_a_token_guards_everything_but_health_and_the_shell(gateway):
    running = gateway(WITH_ROOMS + 'web.token = "s3cret"')
    for wrong in ("", "Bearer", "Bearer s3cre", "Bearer s3cret2", "Basic s3cret", "Bearer é"):
        assert statuses(running, {"Authorization": wrong} if wrong else {}) == {401}
    assert ask(running.url, "GET", "/api/status?token=s3cret").status == 401
    assert ask(running.url, "GET", "/static/../api/status").status == 404
    assert ask(running.url, "GET", "/static/../guards.py").status == 404
    assert [ask(running.url, "GET", path).status for path in PUBLIC] == [200, 200, 200]

    right = {"Authorization": "Bearer s3cret", "Host": "pi.test:8080"}
    assert statuses(running, right | {"Origin": "http://other.test"}) == {403}
    assert statuses(running, right | {"Origin": "http://pi.test:8080"}) == {200, 201}


def test_other_sites_and_other_names_are_refused(gateway):
    running = gateway(WITH_ROOMS)
    for headers in [
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.test", "Origin": "http://other.test", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.other.test:8080"},
        {"Host": "other.test@127.0.0.1"},
    ]:
        assert statuses(running, headers) == {403}, headers
    assert running_queries(running) == {"rooms": ROOMS}
    for host in ("localhost", "LOCALHOST:9", "[::1]", "[::1]:8080"):
        assert ask(running.url, "GET", "/api/status", None, {"Host": host}).status == 200
    # A link from another site may open the page.
    assert ask(running.url, "GET", "/", None, {"Sec-Fetch-Site": "cross-site"}).status == 200

    for path in [*PUBLIC, "/api/status", "/nothing"]:
        headers = ask(running.url, "GET", path).headers
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert "Access-Control-Allow-Origin" not in headers


def test_a_body_must_be_json_and_small(gateway):
    running = gateway("")
    for kind in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data"):
        assert ask(running.url, "POST", "/api/queries", NEW, {"Content-Type": kind}).status == 415
    assert ask(running.url, "POST", "/api/queries", NEW | {"text": " " * 66_000}).status == 413
    # With no length to go by.
    chunks, json = iter([b" " * 66_000]), {"Content-Type": "application/json"}
    assert ask(running.url, "POST", "/api/queries", chunks, json).status == 413
    assert running_queries(running) == {}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"listen": "0.0.0.0:8080"}, "needs a token"),
        ({"listen": "0.0.0.0:8080", "token": ""}, "needs a token"),
        ({"token": "schlüssel"}, "ASCII"),
    ],
)
def test_the_configuration_insists_on_a_usable_token(settings, complaint):
    assert WebConfig().address.is_loopback
    with pytest.raises(ValueError, match=complaint):
        WebConfig(**settings)


def test_a_short_token_is_guessable_only_beyond_loopback():
    assert WebConfig("0.0.0.0:8080", "...").has_guessable_token
    assert not WebConfig("0.0.0.0:8080", "pX4v-9Lq2sKd_7Tn").has_guessable_token
    assert not WebConfig("127.0.0.1:8080", "...").has_guessable_token
