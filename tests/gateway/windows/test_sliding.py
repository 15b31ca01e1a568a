import random

import pytest

from bide.operators.pane import Pane
from bide.operators.tallies import Moments
from bide.operators.trace import Trace
from bide.windows.sliding import Sliding
from support.engines import replay, series


@pytest.mark.parametrize("ticks", [5, 500])
def test_the_work_for_a_reading_does_not_grow_with_the_window(ticks, monkeypatch):
    merges, merge = [], Moments.merge
    monkeypatch.setattr(Moments, "merge", lambda *pair: merges.append(merge(*pair)))
    results = replay(f"SELECT SUM(x) FROM * [RANGE {ticks} TICKS SLIDE 1 TICK]", series([1] * 2000))
    assert results[-1].value == ticks
    assert len(merges) <= 6 * 2000


def test_packed_panes_give_the_same_sums_and_state():
    draw, plain, packed = random.Random(1), Sliding(), Sliding(packs=True)
    for newest in range(200):
        for position in (newest, draw.randint(newest - 12, newest)):
            pane = Pane((Moments, Trace), 1, position)
            pane.add([position], [draw.random()])
            plain.put(position, pane)
            packed.put(position, pane)
        for each in (plain, packed):
            each.start_at(newest - 9)
        pivot = newest // 10 * 10
        assert packed.total(pivot).encode() == plain.total(pivot).encode()
        assert packed.save() == plain.save()
        if newest % 7 == 0:
            state, packed = packed.save(), Sliding(packs=True)
            packed.load(state, (Moments, Trace))
