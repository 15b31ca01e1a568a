"""The manual's examples work, and its links lead somewhere."""

import re
import subprocess
from pathlib import Path

import pytest

from bide.config import load_config
from bide.query.parser import parse
from support import firmware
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
