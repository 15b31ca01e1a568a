import random

import pytest

from bide.operators.table import OPERATORS
from support.faults.queries import GRAMMAR, draw
from support.faults.story import Story


@pytest.mark.parametrize("first", range(0, 200, 5))
def test_every_acknowledged_reading_counts_once_and_restarts_change_nothing(first):
    for seed in range(first, first + 5):
        try:
            story = Story(seed)
            story.run()
            if seed % 10 == 0:
                story.check_journal()
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise


def test_the_simulation_draws_every_construct_and_every_operator():
    chance, used = random.Random(0), set()
    texts = " ".join(draw(chance, used) for _ in range(400))
    assert used == {(name, each) for name, choices in GRAMMAR.items() for each in choices}
    assert [name for name in OPERATORS if f"{name}(" not in texts] == []
