"""`bide control`, and what `bide query` and `bide status` say of policies."""

import json
import re
import shlex

import pytest

from support.ponds import POND, stock, within
from support.processes import bide
from support.web import running_queries


def suggested(label, text):
    return shlex.split(re.search(f"{label}: bide (.*)", text)[1])


@pytest.mark.full
def test_the_commands_that_an_unmet_policy_suggests_work(gateway, client):
    running = gateway(POND)
    where = "--config", running.config
    assert "It waits" in bide("query", "add", "deep end", within(0.5), *where).stderr
    stock(running, client)
    revised = bide("query", "revise", "deep end", within(0.2), *where)
    assert (revised.returncode, revised.stdout) == (0, "")
    for words in ("is not met", "c: its accuracy is 1, against 0.2", within(1)):
        assert words in revised.stderr

    rival = bide("query", "add", "rival", within(0.5, " PRIORITY 1"), *where)
    assert within(1, " PRIORITY 1") in rival.stderr
    assert bide(*suggested("Accept", rival.stderr)).returncode == 0
    stale = bide(*suggested("Accept", revised.stderr))
    assert (stale.returncode, within(2) in stale.stderr) == (2, True)

    status = bide("status", *where).stdout
    assert re.search(r"^c +device +online +serves rival ", status, re.MULTILINE)
    assert re.search(r"deep end +handover +b +seamless; c gives way", status)
    assert suggested("Accept", status) == suggested("Accept", stale.stderr)
    assert bide(*suggested("Cancel", status)).returncode == 0
    assert running_queries(running) == {"rival": within(1, " PRIORITY 1")}
    assert "was removed" in bide("control", "log", "deep end", "-n", 1, *where).stdout


@pytest.mark.full
def test_plan_preview_pin_and_log(gateway, client):
    running = gateway(POND + f'queries.fine = "{within(1)}"')
    stock(running, client)

    def control(*arguments):
        return bide("control", *arguments, "--url", running.url)

    assert [line.split() for line in control("plan").stdout.splitlines()][:4] == [
        ["fine", "(any", "1,", "priority", "0):", "met"],
        ["In", "force:", "accuracy", "<=", "1"],
        ["source", "role", "cost", "loss", "accuracy", "objection"],
        ["c", "serving", "9", "0%", "1", "-"],
    ]
    preview = control("preview", within(1, " PRIORITY 1")).stdout
    assert "It would change fine (any 1, priority 0): NOT met" in preview
    assert (control("pin", "a").returncode, control("unpin", "a").returncode) == (0, 0)
    latest = json.loads(control("log", "-n", 2, "--json").stdout)
    assert [(each["kind"], each["source"]) for each in latest] == [
        ("pinned", "a"),
        ("unpinned", "a"),
    ]
    for arguments, complaint in (
        (("accept", "fine"), "its policy is met"),
        (("log", "fien"), "did you mean 'fine'?"),
        (("pin", "z"), "there is no source 'z'"),
    ):
        refused = control(*arguments)
        assert (refused.returncode, complaint in refused.stderr) == (2, True)
