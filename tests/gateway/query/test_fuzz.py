"""Whatever is typed as a query gives a plan that runs, or a message that points into the text."""

import random
import re
from pathlib import Path

import pytest

from bide.core.limits import MAX_QUERY_CHARACTERS
from bide.errors import UsageError
from bide.query.parser import parse
from support.engines import Live

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLES = [
    re.findall(r"'[^']*'|[\w.]+|\S+?", query)
    for page in sorted(DOCS.rglob("*.md"))
    for block in re.findall(r"^```sql\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    for query in re.split(r"\n(?=\S)", re.sub(r"--.*", "", block).strip())
]
WORDS = sorted({word for example in EXAMPLES for word in example})
NUMBERS = ("0", "-1", "1", "0.0001", "1e308", "1e999", "1e-320", "9" * 30, "9" * 400, "25:61", "٣")
ODD = ("'", '"', "''", '""', "\0", "\n", "\ud800", "--", "(", ")", "[", "%", "é", "'[*'")


def mutated(draw):
    words = list(draw.choice(EXAMPLES))
    for _ in range(draw.choice((1, 1, 2, 4))):
        at, other = draw.randrange(len(words)), draw.choice(EXAMPLES)
        numbers = [index for index, word in enumerate(words) if word[:1].isdigit()]
        if numbers and draw.random() < 0.4:
            words[draw.choice(numbers)] = draw.choice(NUMBERS)
        else:
            piece = other[draw.randrange(len(other)) :][: draw.randint(1, 6)]
            new = draw.choice(([""], piece, [draw.choice(WORDS)], [draw.choice(ODD)]))
            words[at : at + draw.randint(0, 1)] = new
    return re.sub(
        r"([<>!]) =|(\d) : (\d)", lambda found: found[0].replace(" ", ""), " ".join(words)
    )


@pytest.mark.parametrize("count", [300, pytest.param(6000, marks=pytest.mark.full)])
def test_a_mutated_example_runs_or_is_refused(count):
    draw, ran = random.Random(count), 0
    for _ in range(count):
        text = mutated(draw)
        try:
            fields = {field.name for field in parse(text).fields} or {"x"}
            live = Live()
            live.send(0, "lab/a", dict.fromkeys(fields, 1))
            live.engine.check("q", text)
        except UsageError as error:
            assert str(error)
            continue
        live.set_query("q", text)
        for seconds in (10, 20):
            live.send(seconds, "lab/a", dict.fromkeys(fields, seconds))
        ran += 1
    assert count / 20 < ran < count / 2


@pytest.mark.parametrize("piece", ["(", "-", "NOT ", "x+", "AVG(", "'", "9", "x.", "(x)*"])
@pytest.mark.parametrize("length", [MAX_QUERY_CHARACTERS - 60, 10**7])
def test_repetition_is_refused_and_never_overflows_the_stack(piece, length):
    with pytest.raises(UsageError) as refusal:
        parse(f"IF {piece * (length // len(piece))}x > 1 THEN 'a'")
    assert len(str(refusal.value)) < 2 * MAX_QUERY_CHARACTERS + 500
