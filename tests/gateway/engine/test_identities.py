import random

from bide.core.limits import REMEMBERED_IDENTITIES
from bide.core.state import pack, unpack
from bide.engine.identities import Identities


def test_the_latest_identities_are_all_kept_in_bounded_memory():
    draw, identities = random.Random(1), Identities()
    seen = [draw.getrandbits(64) - 2**63 for _ in range(2 * REMEMBERED_IDENTITIES)]
    assert not any(identities.is_repeat(each, 0, None) for each in seen)
    packed, restored = pack(identities), Identities()
    restored.load(unpack(restored, packed))
    assert len(packed) < 1_400_000
    assert all(restored.is_repeat(each, 0, None) for each in seen[-REMEMBERED_IDENTITIES:])
    assert not any(restored.is_repeat(each, 0, None) for each in seen[:1000])


def test_a_copy_does_not_prolong_the_time_within_which_it_counts():
    identities = Identities()
    found = [identities.is_repeat(7, now_ms, 100) for now_ms in (0, 60, 120, 180)]
    assert found == [False, True, False, True]
