"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from bide.config import load_config
from bide.query.parser import parse
from support import firmware
from support.additions import released
from support.processes import eventually

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text("utf-8"))]


# A query goes on over lines that are indented.
QUERIES = [each for block in blocks("sql") for each in re.split(r"\n(?=\S)", block.strip())]


@pytest.mark.parametrize("query", QUERIES)
def test_queries_parse(query):
    assert parse(query).outputs


@pytest.mark.parametrize("toml", blocks("toml"), ids=lambda toml: toml.split()[0])
def test_configurations_load(toml, tmp_path):
    (tmp_path / "bide.toml").write_text(toml, "utf-8")
    assert load_config(tmp_path / "bide.toml").settings(live=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [each for each in targets if not (page.parent / each).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_to_headings(page):
    def anchors(target):
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text("utf-8"))
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links
        if anchor not in anchors(page.parent / path if path else page)
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_released_python_name_is_listed():
    rows = (ROOT / "docs" / "reference" / "python.md").read_text("utf-8").splitlines()
    for released_name in released("python_names.json")["names"]:
        module, name = released_name.split(":")
        words = [f"`{each}`" for each in (module, *name.split("."))]
        assert any(all(word in row for word in words) for row in rows), released_name


@pytest.mark.full
def test_the_first_guide_shows_what_its_commands_print(tmp_path):
    guide = [ROOT / "docs" / "guides" / "first-results.md"]
    (tmp_path / "log.csv").write_text(blocks("csv", guide)[0], "utf-8")
    for session in blocks("console", guide):
        command, *shown = session.splitlines()
        arguments = [sys.executable, "-m", "bide_tools", *shlex.split(command)[2:]]
        run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (run.stdout + run.stderr).splitlines() == shown


@pytest.mark.full
def test_the_example_node_is_answered(micropython, gateway, broker, client):
    gateway('[queries]\nq = "SELECT AVG(temperature) FROM * [ENOUGH 2 READINGS] GROUP BY source"')
    (program,) = blocks("python", [ROOT / "docs" / "guides" / "own-node.md"])
    command = [micropython, "-c", program.replace("1883", str(broker.address.port))]
    with subprocess.Popen(command, env=firmware.environment()) as node:
        try:
            result = eventually(lambda: client.results("q"))[0]
        finally:
            node.kill()
    assert (result["source"], result["used"]) == ("lab/7", 2)
    assert 20 <= result["value"] <= 21
