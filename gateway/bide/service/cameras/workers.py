"""The threads that analyse pictures. They run in parallel, since OpenCV releases the GIL."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bide.core.times import parse_duration
from bide.service.cameras import limits
from bide.service.cameras.backlog import AnalysisJob, Arrival, Backlog
from bide.service.cameras.camera import Camera, Report
from bide.service.cameras.pictures import Pictures
from bide.vision.config import CamerasConfig

if TYPE_CHECKING:
    from bide.service.cameras.analyst import Analyst
    from bide.vision.stages import Maker


class Workers:
    """A pool of threads that take jobs from the backlog, and hand their reports to the loop."""

    def __init__(
        self,
        config: CamerasConfig,
        folder: Path,
        pictures: Pictures,
        cameras: Mapping[str, Camera],
        instant_ms: Callable[[], int],
        hand_over: Callable[[Camera, Report], object],
    ) -> None:
        self._config = config
        self._folder = folder
        self._pictures = pictures
        self._cameras = cameras
        self._instant_ms = instant_ms
        self._hand_over = hand_over
        # Half of the delay is for waiting here, and the rest for fetching.
        self._backlog = Backlog(parse_duration(config.max_delay) // 2)
        self._changed = threading.Condition()
        self._is_closed = False
        self._loading = threading.Lock()
        self._stages: dict[str, Maker] | None = None
        self._analysts: dict[str, Analyst] = {}
        self._threads: list[threading.Thread] = []
        # Each busy worker's camera, and the instant from which it is taken to hang.
        self._busy: dict[threading.Thread, tuple[str, int]] = {}
        self._hung_ms = parse_duration(config.max_delay) + limits.HUNG_MS
        # By camera: the stages in which an abandoned thread is still stuck.
        self._hung: defaultdict[str, set[str]] = defaultdict(set)
        self._abandoned: dict[threading.Thread, str] = {}

    def load_stages(self) -> "dict[str, Maker]":
        """Load the stages on first use, so that a gateway with no camera never imports OpenCV."""
        with self._loading:
            from bide.vision.stages import load_stages

            if self._stages is None:
                self._stages = load_stages(self._config, self._folder)
            return self._stages

    def add(self, camera: str, arrival: Arrival, priority: float) -> None:
        while len(self._threads) < self._config.workers:
            self._threads.append(
                threading.Thread(target=self._run, name="bide-camera", daemon=True)
            )
            self._threads[-1].start()
        with self._changed:
            self._backlog.add(camera, arrival, priority)
            self._changed.notify()

    def replace_hung(self) -> None:
        """Abandon threads that hang in a stage. The camera goes on without that stage."""
        with self._changed:
            for thread, (camera, hung_at_ms) in list(self._busy.items()):
                analyst = self._analysts.get(camera)
                stage = analyst.analysis.running if analyst else None
                if stage and self._instant_ms() >= hung_at_ms:
                    del self._busy[thread], self._analysts[camera]
                    self._threads.remove(thread)
                    self._hung[camera].add(stage)
                    self._abandoned[thread] = stage
                    self._backlog.done(camera)
                    problem = f"the stage {stage!r} hangs: it is left out until it returns"
                    self._hand_over(self._cameras[camera], Report(problems=[problem]))

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for camera in self._cameras.values():
            camera.line.close()
        deadline = time.monotonic() + limits.CLOSE_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        thread = threading.current_thread()
        while job := self._next_job():
            try:
                report, has_failed = self._work(job), False
            except Exception as error:
                report, has_failed = Report(problems=[f"the analysis failed: {error!r}"]), True
            with self._changed:
                if not self._busy.pop(thread, None):
                    self._hung[job.camera].discard(self._abandoned.pop(thread))
                    return
                if has_failed:
                    # One camera's fault must not end the analysis of all. It starts afresh.
                    self._analysts.pop(job.camera, None)
            self._hand_over(self._cameras[job.camera], report)
            with self._changed:
                self._backlog.done(job.camera)
                self._changed.notify()

    def _next_job(self) -> AnalysisJob | None:
        with self._changed:
            while not self._is_closed:
                if job := self._backlog.take(self._instant_ms()):
                    hung_at_ms = self._instant_ms() + self._hung_ms
                    self._busy[threading.current_thread()] = job.camera, hung_at_ms
                    return job
                self._changed.wait()
        return None

    def _work(self, job: AnalysisJob) -> Report:
        if job.camera not in self._analysts:
            stages = self.load_stages()
            from bide.service.cameras.analyst import Analyst

            camera = self._cameras[job.camera]
            self._analysts[job.camera] = Analyst(camera, self._config, stages, self._pictures)
            self._analysts[job.camera].analysis.paused = self._hung[job.camera]
        return self._analysts[job.camera].work(job)
