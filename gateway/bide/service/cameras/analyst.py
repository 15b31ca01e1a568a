"""Runs one camera's analysis jobs on a worker thread. Importing this loads numpy and OpenCV."""

from collections.abc import Mapping

from bide.core.times import parse_duration
from bide.service.cameras import limits
from bide.service.cameras.backlog import AnalysisJob
from bide.service.cameras.camera import Camera, FrameReport, Picture, Report
from bide.service.cameras.pictures import Pictures
from bide.vision.analysis import Analysis, FrameResult
from bide.vision.capture import Capture
from bide.vision.config import CamerasConfig
from bide.vision.receiver import Receiver
from bide.vision.stages import Maker
from bide_node.codec import WireError

_ALWAYS_STORED = ("snapshot", "strangers")


class Analyst:
    """Decodes one camera's messages, analyses its frames and stores their pictures."""

    def __init__(
        self, camera: Camera, config: CamerasConfig, stages: Mapping[str, Maker], pictures: Pictures
    ) -> None:
        self._name = camera.status.name
        self._camera = camera
        self._max_delay_ms = parse_duration(config.max_delay)
        self._pictures = pictures
        self._receiver = Receiver(camera.line.send)
        self.analysis = Analysis(self._name, config, stages, camera.line)
        self._stored_ms: dict[str, int] = {}

    def work(self, job: AnalysisJob) -> Report:
        report, refused = Report(), self._receiver.refused
        captures = []
        for arrival in job.arrivals:
            try:
                if capture := self._receiver.read(arrival.message, arrival.time_ms):
                    captures.append((capture, arrival.instant_ms))
            except WireError as error:
                report.refusals.append(error.args)
        for capture, instant_ms in captures:
            if job.may_refine and capture is captures[-1][0]:
                result = self._analyse(capture, instant_ms)
            else:
                result = self.analysis.detect_motion(capture)
            report.problems += result.problems
            pictures = [self._store(field, result, report) for field in result.pictures]
            details = result.values, capture.whole_bytes, result.is_shed, result.view, pictures
            report.frames.append(FrameReport(capture.time_ms, *details))
        if self._receiver.refused != refused:
            report.problems.append(f"the node refused a frame: {self._receiver.last_refusal}")
        report.boot = self._receiver.stream.boot if self._receiver.stream else 0
        report.status = self._status()
        return report

    def _analyse(self, capture: Capture, instant_ms: int) -> FrameResult:
        camera, snapshot = self._camera, self._camera.snapshot
        if not snapshot or instant_ms < snapshot.asked_ms:
            camera.line.deadline_ms = instant_ms + self._max_delay_ms
            return self.analysis.analyse(capture, camera.least_width)
        camera.line.deadline_ms = snapshot.asked_ms + limits.SNAPSHOT_MS
        result = self.analysis.analyse(capture, capture.stream.layout.width)
        if result.view and not result.is_shed:
            result.pictures["snapshot"] = result.view.jpeg
        return result

    def _store(self, field: str, result: FrameResult, report: Report) -> Picture:
        time_ms, jpeg, name = result.time_ms, result.pictures[field], None
        since_ms = abs(time_ms - self._stored_ms.get(field, 0))
        if field in _ALWAYS_STORED or since_ms >= limits.STORE_EVERY_MS:
            self._stored_ms[field] = time_ms
            try:
                name = self._pictures.save(self._name, field, time_ms, jpeg)
            except OSError as error:
                folder = self._pictures.folder
                report.problems.append(f"cannot store a picture in {folder}: {error.strerror}")
        return Picture(field, time_ms, jpeg, name)

    def _status(self) -> dict[str, int | str]:
        receiver = self._receiver
        status: dict[str, int | str] = {
            "expired": self.analysis.fetcher.expired,
            "restarts": receiver.restarts,
            "refused": receiver.refused,
        }
        if stream := receiver.stream:
            status |= {
                "width": stream.layout.width,
                "height": stream.layout.height,
                "format": "jpeg" if stream.layout.planes else "grey",
                "levels": stream.levels,
                "every_ms": stream.every_ms,
            }
        return status
