"""`bide query` and `bide status`, against a real gateway process."""

import json
import socket

import pytest
import urllib3  # noqa: F401  # It opens a socket when it is first imported.
from typer.testing import CliRunner

from bide.errors import UsageError
from bide_tools.cli import app
from bide_tools.cli.gateway_options import find_gateway
from support.processes import bide, eventually
from support.web import MISSPELT, PEAK, ROOMS, WITH_ROOMS, Sensor, get, running_queries


def test_queries_are_added_revised_listed_and_removed(gateway):
    running = gateway(WITH_ROOMS)

    def query(*arguments):
        return bide("query", *arguments, "--config", running.config)

    assert query("add", "attic peak", ROOMS).returncode == 0
    assert query("revise", "attic peak", PEAK).returncode == 0
    revised = query("revise", "rooms", PEAK)
    assert (revised.returncode, revised.stdout) == (0, "")
    assert "goes back to the file's text at the next start" in revised.stderr
    assert query("list").stdout.splitlines() == [
        "query       from           text",
        f"attic peak  added          {PEAK}",
        f"rooms       file, revised  {PEAK}",
    ]
    wrong = query("add", "wrong", MISSPELT)
    assert wrong.returncode == 2
    assert wrong.stderr.endswith("\n  FROM * [ENOGH 3 READINGS]\n          ^\n")
    unknown = query("remove", "roms")
    assert (unknown.returncode, "did you mean 'rooms'?" in unknown.stderr) == (2, True)
    assert query("remove", "attic peak").returncode == 0
    assert running_queries(running) == {"rooms": PEAK}


@pytest.mark.full
def test_status_and_explain_speak_of_the_real_sources(gateway, client):
    running = gateway(WITH_ROOMS)
    for name in ("attic", "[bold]cellar"):
        Sensor(client, name).fill_window(battery=87)
    eventually(lambda: get(running, "/api/status")["results"] == 2)

    lines = bide("status", "--url", running.url).stdout.splitlines()
    assert "Messages: 6. Results: 2." in lines
    (row,) = (line.split() for line in lines if line.startswith("[bold]cellar"))
    assert (row[1:3], row[-5:]) == (["device", "online"], ["87", "%", "3", "-", "-"])
    status = json.loads(bide("status", "--json", "--url", running.url).stdout)
    assert status["sources"] == get(running, "/api/status")["sources"]

    by_name = bide("query", "explain", "rooms", "--url", running.url).stdout
    assert "2 sources" in by_name
    assert "T = 3" in by_name
    assert bide("query", "explain", ROOMS, "--url", running.url).stdout == by_name


def test_the_token_comes_from_the_file_or_the_environment(gateway, monkeypatch):
    running = gateway(WITH_ROOMS + 'web.token = "s3cret"')

    def status(token, *options):
        monkeypatch.setenv("BIDE_TOKEN", token)
        return bide("status", *options)

    refused = status("", "--url", running.url)
    assert (refused.returncode, "BIDE_TOKEN" in refused.stderr) == (2, True)
    assert status("s3cret", "--url", running.url).returncode == 0
    assert status("", "--config", running.config).returncode == 0


def test_a_gateway_that_is_not_there_is_a_failure():
    # A port that is ours, and that takes no connections.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = bide("status", "--url", url)
    assert done.returncode == 1
    assert f"cannot reach a gateway at {url}" in done.stderr


@pytest.fixture
def offline(monkeypatch):
    """Runs the command in this process, where it can open no socket."""
    monkeypatch.setattr(socket.socket, "__init__", lambda *_, **__: pytest.fail("it connected"))
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_explain_needs_no_gateway(offline):
    text = "SELECT AVG(temperature) FROM * [ENOUGH 10 READINGS]"
    said = offline("query", "explain", text, "--every", "2m", "--beta", "1", "--sources", "4")
    for words in ("4 sources", "T = 40", "20 minutes"):
        assert words in said


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("query", "explain", MISSPELT), "line 2, column 9"),
        (("query", "explain", "rooms"), "add --config or --url"),
        (("query", "explain", ROOMS, "--beta", "0"), "--beta"),
        (("query", "explain", ROOMS, "--beta", "nan"), "--beta"),
        (("query", "explain", ROOMS, "--sources", "0"), "--sources"),
        (("query", "explain", ROOMS, "--every", "soon"), "not a duration"),
        (("query", "remove", "a/b"), "cannot name a query"),
        (("status", "--url", "mqtt://127.0.0.1"), "--url"),
        (("status", "--url", "http://127.0.0.1:port"), "--url"),
        (("status", "--url", ""), "--url"),
        (("status", "--config", "missing.toml"), "cannot read missing.toml"),
    ],
)
def test_a_wrong_call_is_refused_before_any_connection(offline, arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        offline(*arguments)


def test_the_folders_configuration_says_where_the_gateway_is(tmp_path, monkeypatch):
    (tmp_path / "bide.toml").write_text('[web]\nlisten = "127.0.0.1:50123"')
    monkeypatch.chdir(tmp_path)
    assert find_gateway(None, None).url == "http://127.0.0.1:50123"
    (tmp_path / "bide.toml").write_text("not read with --url")
    assert find_gateway(None, "http://127.0.0.1:50124").url == "http://127.0.0.1:50124"
