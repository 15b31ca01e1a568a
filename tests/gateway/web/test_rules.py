"""A rule's warnings and its delay reach the user through every interface."""

from support.processes import bide, eventually
from support.web import SENSORS, SleepingNode, get

MISREAD = "IF temperature > 8 FOR 30 MINUTES THEN 'warm'"
FROST = "IF MIN(temperature) < 1 WITHIN 10 MINUTES THEN 'frost'"


def test_a_running_gateway_warns_and_names_the_nodes_that_lack_a_rule(gateway, client):
    running = gateway(f"{SENSORS}queries.never = \"IF COUNT(*) < 0 WITHIN 1 HOUR THEN 'r'\"")
    eventually(lambda: "'never', line 1, column 13: this rule can never be true" in running.log)
    SleepingNode(client, "shed")

    added = bide("query", "add", "frost", FROST, "--url", running.url).stderr
    assert "Its worst delay is 1 minute, until the next reading." in added
    assert "The sleeping node shed does not have it yet, and will by" in added
    delay = get(running, "/api/queries/frost")["delay"]
    assert (delay["worst_ms"], delay["awaited"][0]["source"]) == (60_000, "shed")

    assert "write SUSTAINED" in bide("query", "add", "warm", MISREAD, "--url", running.url).stderr
    assert "write SUSTAINED" in running.log
    status = bide("status", "--url", running.url).stdout
    assert "frost: Its worst delay is 1 minute" in status
    assert "shed does not have it yet" in status
    assert "Warning: this rule can never be true" in status


def test_explain_and_replay_warn_without_a_gateway(tmp_path):
    (tmp_path / "log.csv").write_text("time,temperature\n2026-01-05T00:00:00Z,9\n")
    for command in (("query", "explain"), ("replay", tmp_path / "log.csv", "-q")):
        done = bide(*command, MISREAD)
        assert (done.returncode, "bide: warning: " in done.stderr) == (0, True)
