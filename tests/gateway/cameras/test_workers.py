"""The worker threads with a real agent, on a clock that the test moves."""

import queue
import sys
import threading
from types import SimpleNamespace

from bide.service.cameras.backlog import Arrival
from bide.service.cameras.camera import Camera, LiveLine
from bide.service.cameras.limits import HUNG_MS
from bide.service.cameras.pictures import Pictures
from bide.service.cameras.shapes import CameraStatus
from bide.service.cameras.workers import Workers
from bide.vision.config import CamerasConfig
from bide_node.camera.agent import CameraAgent
from support.cameras import jpeg, texture
from support.processes import eventually


class Rig:
    def __init__(self, config, folder):
        self.now_ms, self.reports, self._node = 0, queue.Queue(), CameraAgent(1, {})
        self._line = LiveLine(self._answer, lambda: self.now_ms)
        self.workers = Workers(
            config,
            folder,
            Pictures(folder, 1000, 1000),
            {"door": Camera(CameraStatus("door"), self._line)},
            lambda: self.now_ms,
            lambda _, report: self.reports.put(report),
        )

    def film(self):
        self._node.restart()
        self._node.offer(jpeg(texture()))
        for message in list(iter(self._node.next_message, None)):
            self.workers.add("door", Arrival(message, self.now_ms, self.now_ms), 1)

    def next_values(self):
        self.film()
        while not (frames := self.reports.get(timeout=60).frames):
            pass
        return frames[0].values

    def _answer(self, request):
        self._node.receive(request)
        for answer in iter(self._node.next_message, None):
            self._line.deliver(answer)


def test_a_stage_that_hangs_is_left_out_until_it_returns(tmp_path, monkeypatch):
    has_begun, may_return = threading.Event(), threading.Event()

    def slow(frame):
        has_begun.set()
        return {"slow": may_return.wait(120)}

    mine = SimpleNamespace(slow=slow, quick=lambda frame: {"quick": 1}, __spec__=None)
    monkeypatch.setitem(sys.modules, "mine", mine)
    rig = Rig(CamerasConfig(stages=("mine:slow", "mine:quick"), workers=1), tmp_path)
    rig.film()
    assert has_begun.wait(60)
    rig.now_ms = HUNG_MS
    rig.workers.replace_hung()
    assert not any(report.problems for report in rig.reports.queue)
    rig.now_ms += 2000
    rig.workers.replace_hung()
    assert "'mine:slow' hangs" in rig.reports.queue[-1].problems[0]
    assert rig.next_values() == {"motion": 0, "quick": 1}
    may_return.set()
    eventually(lambda: rig.next_values() == {"motion": 0, "slow": 1, "quick": 1})
    rig.workers.close()
