from bide.core.limits import BUSY_SLICE_EVERY_EVENTS
from bide.engine.backlog import Backlog


def test_long_work_goes_on_while_many_events_share_one_time():
    backlog = Backlog(is_sliced=True)
    slices = [backlog.start_slice(1000, is_idle=False) for _ in range(3 * BUSY_SLICE_EVERY_EVENTS)]
    assert sum(slices) == 3
