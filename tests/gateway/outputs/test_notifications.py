"""Phones, templates, all-clears, the rate limit, the heartbeat and `bide alarms test`."""

import html
import json
import re
from urllib.parse import parse_qs, unquote

import markdown
import pytest

from bide.core.notifications import AlarmReading, Notification
from bide.core.templates import fill_body, fill_url
from bide.errors import UsageError
from support.processes import bide, eventually, free_port

HIGH = "IF x > 0 THEN 'high' GROUP BY source"
ODD_NAME = '"}<b>*a* [b](c) &x=/../ü $rule \\'


def notification(kind="lost", transition="opened", **fields):
    usual = {"alarm_id": "7", "subject": kind, "time": "now", "title": "Lost", "text": "Gone."}
    return Notification(kind=kind, transition=transition, **usual | fields)


def hook(sink, keys=""):
    return f"[[outputs.webhooks]]\nurl = '{sink.url}'\n{keys}\n"


def phone(ntfy, keys=""):
    return f"[[outputs.apprise]]\nurl = '{ntfy.apprise_url('hunter2')}'\n{keys}\n"


def settle(bench, prefix="webhook"):
    eventually(lambda: not bench.counters()[f"{prefix}_waiting"])


def test_a_phone_gets_the_alarm_and_the_all_clear_once_its_service_is_back(
    bench, ntfy, caplog, monkeypatch
):
    # Retries are so quick here that the service could return just before a bare message.
    monkeypatch.setattr("bide.service.outputs.limits.TRIES_BEFORE_BARE_MESSAGE", 10**6)
    ntfy.is_down = True
    bench.start(phone(ntfy), q=HIGH)
    bench.feed(0, 1, 0, source=ODD_NAME)
    (failure,) = eventually(lambda: bench.counters() and bench.outputs.failures())
    ntfy.is_down = False
    settle(bench, "apprise")
    titles = [f"high: {ODD_NAME}", f"Cleared: high: {ODD_NAME}"]
    assert [(each["topic"], each["title"]) for each in ntfy.messages] == [
        ("hunter2", title) for title in titles
    ]
    assert "503" in failure.cause
    assert "hunter2" not in caplog.text + repr(failure)


@pytest.mark.parametrize("takes_attachments", [True, False])
def test_a_phone_gets_the_picture_or_at_least_the_alarm(bench, ntfy, takes_attachments):
    ntfy.takes_attachments = takes_attachments
    bench.picture_of = lambda result: b"\xff\xd8"
    bench.start(phone(ntfy, "picture = true"), q=HIGH)
    bench.feed(1)
    settle(bench, "apprise")
    (message,) = ntfy.messages
    assert message["title"] == "high: lab"
    assert message.get("attachment") == (b"\xff\xd8" if takes_attachments else None)


def test_a_message_that_the_service_always_refuses_holds_up_no_other(bench, ntfy, caplog):
    ntfy.forbidden = "casino"
    bench.start(phone(ntfy), q=HIGH)
    bench.feed(1, source="casino")
    bench.feed(1, source="freezer")
    settle(bench, "apprise")
    assert [each["title"] for each in ntfy.messages] == [
        "Bide alarm 1 (q): opened",
        "high: freezer",
    ]
    assert "ntfy took an alarm only without its text" in caplog.text


def test_a_service_that_shows_html_gets_a_name_as_text(bench, sink):
    bench.start(
        f"[[outputs.apprise]]\nurl = 'json{sink.url[4:]}?format=html'\ntemplate = '$source'", q=HIGH
    )
    bench.feed(1, source="<b>")
    settle(bench, "apprise")
    assert json.loads(sink.posts[0].body)["message"] == "&lt;b&gt;"


def test_a_url_that_apprise_does_not_know_stops_the_start(bench):
    with pytest.raises(UsageError, match=r"cannot use the url that starts with nfty://\. "):
        bench.start("[[outputs.apprise]]\nurl = 'nfty://hunter2'")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        # Health alarms exist only once [alarms] asks for them.
        ("", ["rule opened", "lost opened", "lost cleared"]),
        ("health = false", ["rule opened"]),
        ("rules = ['q']", ["rule opened"]),
        ("rules = ['q']\nall_clears = true", ["rule opened", "rule cleared"]),
        ("rules = ['q']\nreminders = true", ["rule opened", "rule reminder"]),
        ("health = true\nrules = []\nall_clears = false", ["lost opened"]),
    ],
)
def test_new_kinds_of_notification_are_off_until_asked_for(bench, sink, keys, expected):
    bench.start(hook(sink, f"{keys}\nformat = 'text'\ntemplate = '$kind $transition'"))
    for kind in ("rule", "lost"):
        for transition in ("opened", "reminder", "cleared"):
            bench.outputs.notify(notification(kind, transition, rule="q"))
    settle(bench)
    assert sink.lines() == expected


def test_the_usual_body_gains_a_key_only_when_new_kinds_are_on(bench, sink):
    bench.start(hook(sink) + hook(sink, "all_clears = true").replace("'\n", "/all'\n"), q=HIGH)
    bench.feed(1, 0)
    settle(bench)
    (plain,), (opened, cleared) = (
        [json.loads(post.body) for post in sink.posts if post.path == path]
        for path in ("/", "/all")
    )
    assert opened.pop("alarm")["transition"] == "opened"
    assert plain == opened == json.loads(bench.broker.unretained[0][1])
    assert (cleared["value"], cleared["alarm"]["transition"]) == (False, "cleared")


def test_a_rate_limit_holds_the_final_state_through_a_kill_and_delays_no_other_alarm(bench, sink):
    table = hook(sink, "all_clears = true\nmin_interval = '1m'")

    def told():
        settle(bench)
        calls = [json.loads(line) for line in sink.lines()]
        return [(each["source"], each["value"], each["alarm"]["skipped"]) for each in calls]

    bench.start(table, q=HIGH)
    bench.feed(1, 0, 1, 0)
    bench.feed(1, source="shed")
    assert told() == [("lab", True, 0), ("shed", True, 0)]
    bench.wait()
    bench.kill()
    bench.start(table, q=HIGH)
    bench.wait(50, stride=10)
    assert len(told()) == 2
    bench.wait(10)
    assert told()[2:] == [("lab", False, 2)]
    bench.wait(60, stride=10)
    assert bench.store.connection.execute("SELECT * FROM rate_limits").fetchall() == []


@pytest.mark.parametrize(("keys", "step_ms"), [("", 0), ("min_interval = '1m'", -3_600_000)])
def test_a_held_message_is_not_stranded_by_a_new_interval_or_clock(bench, sink, keys, step_ms):
    bench.start(hook(sink, "all_clears = true\nmin_interval = '1m'"), q=HIGH)
    bench.feed(1, 0)
    settle(bench)
    bench.start(hook(sink, f"all_clears = true\n{keys}"), q=HIGH)
    for output in bench.outputs:
        output.on_second(bench.now_ms + step_ms)
    settle(bench)
    assert [json.loads(line)["value"] for line in sink.lines()] == [True, False]


def test_a_devices_name_stays_text_in_a_url_a_header_and_a_body(bench, sink, ntfy):
    json_keys = """template = '{"name": "$source", "value": $value}'"""
    bench.start(
        hook(sink, json_keys).replace("'\n", "/$source?name=$source'\n", 1)
        + f"[[outputs.webhooks]]\nurl = 'http://{ntfy.address}/topic'\nformat = 'text'\n"
        "template = '$source'\nheaders.Title = 'From $source'",
        q=HIGH,
    )
    bench.feed(1, source=ODD_NAME)
    settle(bench)
    (post,) = sink.posts
    path, query = post.path.split("?")
    assert [unquote(each) for each in path.split("/")] == ["", ODD_NAME]
    assert parse_qs(query) == {"name": [ODD_NAME]}
    assert json.loads(post.body) == {"name": ODD_NAME, "value": 1}
    assert ntfy.messages == [{"topic": "topic", "title": f"From {ODD_NAME}", "message": ODD_NAME}]


def test_a_devices_name_stays_text_in_markup_and_forms():
    odd = notification(sources=(ODD_NAME,), reading=AlarmReading("t", -0.5, "°C"))
    text = json.loads(fill_body('"**$source** $reading"', odd, "json", "markdown"))
    shown = re.fullmatch(r"<p><strong>([^<]*)</strong> -0.5 °C</p>", markdown.markdown(text))
    assert html.unescape(shown[1]) == ODD_NAME
    assert parse_qs(fill_body("a=$source", odd, "form")) == {"a": [ODD_NAME]}
    assert fill_body("[$value]", notification(), "json") == "[null]"
    assert fill_url("/a/$source/b", notification(sources=("..",))) == "/a/__/b"
    assert fill_body("$title", notification(title="a\r\nb")) == r"a\r\nb"


def test_a_dollar_sign_means_nothing_without_a_template(bench, sink):
    bench.start(hook(sink, "headers.Key = '$a$'").replace("'\n", "/$source'\n", 1), q=HIGH)
    bench.feed(1)
    settle(bench)
    assert (sink.posts[0].path, sink.posts[0].headers["Key"]) == ("/$source", "$a$")


def test_the_heartbeat_beats_only_while_the_broker_is_there(bench, sink):
    bench.start(f"outputs.heartbeat = {{ url = '{sink.url}/ping', every = '1m' }}")
    bench.wait()
    eventually(lambda: bench.counters()["heartbeat_sent"])
    bench.wait(50, stride=10)
    bench.broker.is_connected = False
    bench.wait(600, stride=60)
    bench.broker.is_connected, sink.answer = True, lambda body: 404
    eventually(lambda: bench.wait() or bench.counters()["heartbeat_failed"])
    assert [(each.path, each.status) for each in sink.posts[:2]] == [("/ping", 204), ("/ping", 404)]
    assert bench.counters()["heartbeat_sent"] == 1
    assert bench.outputs.failures()[0].cause == "HTTP 404"


def test_a_trial_goes_through_each_output_and_says_what_happened(tmp_path, sink, ntfy):
    (tmp_path / "bide.toml").write_text(f"""
        outputs.influx = {{ url = "{sink.url}", bucket = "b" }}
        outputs.webhooks = [{{ url = "http://127.0.0.1:{free_port()}/hunter2" }}]
        outputs.mqtt = [{{ rule = "r", topic = "t", on_true = "1", on_false = "0" }}]
        {phone(ntfy)}""")
    done = bide("alarms", "test", "--config", tmp_path / "bide.toml")
    assert done.stdout.splitlines() == [
        "outputs.influx: delivered (HTTP 204)",
        "outputs.webhooks[1]: FAILED (Connection refused)",
        "outputs.apprise[1]: delivered",
        "outputs.mqtt[1]: not tried, since it has no harmless message to send",
    ]
    assert (done.returncode, ntfy.messages[0]["title"]) == (1, "A test from Bide")
