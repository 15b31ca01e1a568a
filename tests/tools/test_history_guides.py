"""The guides to the past show what their commands print."""

import re
import shlex
from pathlib import Path

import pytest

from bide.core.times import DAY_MS, HOUR_MS, MINUTE_MS, parse_time, parse_zone
from support.past import fill_store
from support.processes import bide

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
MONDAY_MS = parse_time("2025-03-03", parse_zone("UTC"), 0)


def temperature(name, time_ms):
    """The fridge is opened at noon on three days, fails on Tuesday, and is silent on Wednesday."""
    day, time_of_day_ms = divmod(time_ms - MONDAY_MS, DAY_MS)
    hour, cycle = time_of_day_ms / HOUR_MS, time_ms // (10 * MINUTE_MS) % 4 / 2
    if name == "freezer":
        return -20 + cycle
    if day == 2 and hour < 6:
        return None
    if day == 1 and 2 <= hour < 5:
        return 10 + cycle
    return 9 if day in (0, 3, 5) and hour == 12 else 3 + cycle


def run_session(session, config):
    """Returns the session as it really goes. Files are in the configuration's folder."""
    lines = []
    for line in (each for each in session.splitlines() if each.startswith("$ ")):
        command, _, target = line.rpartition(" > ") if line.endswith(".csv") else (line, "", "")
        words = shlex.split(command)[2:]
        paths = (
            config.parent / each if each.endswith((".csv", ".html")) else each for each in words
        )
        done = bide(*paths, "--config", config)
        if target:
            (config.parent / target).write_text(done.stdout, "utf-8")
        printed = (done.stderr if target else done.stdout + done.stderr).splitlines()
        lines += [line, *(each.replace(f"{config.parent}/", "") for each in printed)]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("guide", ["look-back.md", "monthly-report.md"])
def test_the_guide(guide, gateway, tmp_path):
    names, every_ms = ["fridge", "freezer"], 10 * MINUTE_MS
    fill_store(
        tmp_path / "bide.db", names, MONDAY_MS, MONDAY_MS + 7 * DAY_MS, every_ms, temperature
    )
    config = gateway("").config
    sessions = re.findall(
        r"^```console\n(.*?)^```", (GUIDES / guide).read_text("utf-8"), re.M | re.S
    )
    assert sessions
    assert [run_session(each, config) for each in sessions] == sessions


@pytest.mark.parametrize(
    ("name", "advice"), [("march.pdf", "print that from a browser"), ("no/a.html", "no folder")]
)
def test_a_report_is_not_written_where_it_could_not_be_opened(name, advice, tmp_path):
    done = bide("report", "--out", tmp_path / name, "--config", tmp_path / "bide.toml")
    assert (advice in done.stderr, list(tmp_path.iterdir())) == (True, [])
