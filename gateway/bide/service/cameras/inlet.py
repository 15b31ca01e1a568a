"""Connects camera nodes to the gateway's loop."""

import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bide.core.globs import matches
from bide.core.times import parse_duration
from bide.core.traits import Traits
from bide.errors import BideError, UsageError, suggest
from bide.events import Description, Reading, Refusal
from bide.records import Result
from bide.service.cameras import limits
from bide.service.cameras.backlog import Arrival
from bide.service.cameras.camera import Camera, FrameReport, LiveLine, Picture, Report, Snapshot
from bide.service.cameras.pictures import Pictures
from bide.service.cameras.shapes import CameraStatus
from bide.service.cameras.workers import Workers
from bide.service.inlet import Host, Inlet
from bide.service.quiet_log import QuietLog
from bide.vision.extra import require_vision
from bide_node.camera import wire
from bide_node.codec import seal
from bide_node.limits import MAX_FRAME_BYTES, MAX_TEXT_BYTES

if TYPE_CHECKING:
    from bide.vision.analysis import View

log = logging.getLogger(__name__)


class Cameras(Inlet):
    """Routes cameras' messages to the workers, and turns the workers' reports into readings."""

    subscriptions = (wire.UP_TOPIC + "#",)

    def __init__(self, host: Host) -> None:
        self._host = host
        config = host.config.cameras
        folder = Path(f"{host.config.store.path}-pictures")
        # Any thread may read these.
        self.pictures = Pictures(
            folder, parse_duration(config.keep_for), config.keep_megabytes * 10**6
        )
        self._cameras: dict[str, Camera] = {}
        self._workers = Workers(
            config,
            Path(host.config.store.path).parent,
            self.pictures,
            self._cameras,
            host.clock.instant_ms,
            lambda camera, report: host.submit(lambda now_ms: self._take(camera, report, now_ms)),
        )
        self._quiet = QuietLog(log)
        self._prune_at_ms = 0

    def start(self) -> None:
        """Load the configured stages now, so that a broken one stops the start, not an alarm."""
        config = self._host.config.cameras
        if config.stages or config.faces or config.person_model:
            require_vision()
            self._workers.load_stages()

    def statuses(self) -> list[CameraStatus]:
        return [self.status(name) for name in sorted(self._cameras)]

    def status(self, name: str) -> CameraStatus:
        camera = self._find(name)
        return replace(camera.status, bytes_down=camera.line.bytes_down)

    def view(self, name: str) -> "View | None":
        """The picture as it is known, and the level that each tile of the last frame got to."""
        return self._find(name).view

    def watch(self, name: str) -> "Callable[[], View | None]":
        """A function that gives the camera's newest picture. Any thread may call it."""
        camera = self._find(name)
        return lambda: camera.view

    def views(self) -> "dict[str, View]":
        """The newest picture of each camera that has sent one."""
        return {name: camera.view for name, camera in self._cameras.items() if camera.view}

    def request_snapshot(self, name: str) -> Future[Picture]:
        """A fresh frame in full, which is also stored. Never wait for it on the loop."""
        camera = self._find(name)
        if not camera.snapshot:
            camera.snapshot = Snapshot(self._host.clock.instant_ms(), Future())
            # Callers share this future. Marking it as running keeps any of them from cancelling it.
            camera.snapshot.picture.set_running_or_notify_cancel()
            camera.line.send(seal(wire.CAPTURE, camera.boot, (), b""))
        return camera.snapshot.picture

    def picture_of(self, result: Result) -> bytes | None:
        """For a rule on a camera: the last crop of a field that it names, or else the picture."""
        engine = self._host.engine
        plan = engine.plans.get(result.query)
        crops, views = [], []
        for name, camera in self._cameras.items():
            source = engine.sources.get(name)
            if not (plan and source and result.source in (None, name) and plan.reads(source)):
                continue
            if any(source.tags.get(key) != value for key, value in (result.tags or {}).items()):
                continue
            fields = {field.name for field in plan.fields if matches(name, field.sources)}
            times = range(result.start_ms - limits.PICTURE_AGE_MS, result.end_ms)
            crops += [
                each for each in camera.recent if each.field in fields and each.time_ms in times
            ]
            if camera.view:
                views.append((any(map(camera.status.values.get, fields)), camera.view))
        if crops:
            return max(crops, key=lambda each: (each.time_ms, each.field == "strangers")).jpeg
        return max(views, key=lambda each: each[0])[1].jpeg if views else None

    def on_message(self, topic: str, payload: bytes, now_ms: int, retained: bool) -> None:
        name = topic[len(wire.UP_TOPIC) :]
        if retained or not payload or not (camera := self._admit(name, now_ms)):
            return
        if self._host.updates.take_from_camera(name, payload):
            return
        camera.status.bytes_up += len(payload)
        # Keep one byte past the limit, so that the decoder sees that the message is too long.
        payload = payload[: MAX_FRAME_BYTES + 1]
        if payload[0] & 0xF in (wire.TILES, wire.EXPIRED):
            camera.line.deliver(payload)
        else:
            arrival = Arrival(payload, now_ms, self._host.clock.instant_ms())
            camera.least_width, priority = self._host.engine.demand(name)
            self._workers.add(name, arrival, math.inf if camera.snapshot else priority)

    def on_second(self, now_ms: int) -> None:
        instant_ms = self._host.clock.instant_ms()
        self._workers.replace_hung()
        for camera in self._cameras.values():
            if camera.snapshot and instant_ms > camera.snapshot.asked_ms + limits.SNAPSHOT_MS:
                self._fail_snapshot(
                    camera, f"sent no whole frame in {limits.SNAPSHOT_MS // 1000} s"
                )
        if instant_ms >= self._prune_at_ms:
            self._prune_at_ms = instant_ms + limits.PRUNE_EVERY_MS
            if self.pictures.folder.is_dir():
                threading.Thread(target=self._prune, args=(now_ms,), daemon=True).start()

    def counters(self) -> dict[str, int]:
        statuses = self.statuses()
        keys = "frames", "shed", "expired", "refused", "bytes_up", "bytes_down", "bytes_jpeg"
        totals = {f"camera_{key}": sum(getattr(each, key) for each in statuses) for key in keys}
        return totals if statuses else {}

    def close(self) -> None:
        self._workers.close()
        for camera in self._cameras.values():
            self._fail_snapshot(camera, "was still asked for a snapshot when the gateway stopped")

    def _find(self, name: str) -> Camera:
        if name not in self._cameras:
            hint = suggest(name[:80], self._cameras) if self._cameras else "none has been heard"
            raise UsageError(f"there is no camera {name[:80]!r}; {hint}")
        return self._cameras[name]

    def _admit(self, name: str, now_ms: int) -> Camera | None:
        if name in self._cameras:
            return self._cameras[name]
        host = self._host
        if refusal := self._refusal_of(name):
            host.step(Refusal(name[:MAX_TEXT_BYTES], *refusal), now_ms)
            return None

        def publish(message: bytes) -> None:
            # While the broker is away, requests would only pile up.
            if host.connection.is_connected:
                host.connection.publish(wire.DOWN_TOPIC + name, message)

        if note := host.config.cameras.privacy_note(name):
            log.warning("%s", note)
        self._cameras[name] = Camera(CameraStatus(name), LiveLine(publish, host.clock.instant_ms))
        return self._cameras[name]

    def _refusal_of(self, name: str) -> tuple[str, str] | None:
        if not (name.isprintable() and 0 < len(name.encode()) <= MAX_TEXT_BYTES):
            return "bad camera name", "1 to 64 printable bytes"
        if (source := self._host.engine.sources.get(name)) and source.node:
            return "bad camera name", "a sensor node has it"
        if len(self._cameras) >= limits.MAX_CAMERAS:
            return "too many cameras", f"more than {limits.MAX_CAMERAS}"
        try:
            require_vision()
        except UsageError as error:
            return "no vision extra", str(error)
        return None

    def _take(self, camera: Camera, report: Report, now_ms: int) -> None:
        before = camera.status
        camera.status = status = replace(before, **report.status)
        camera.boot = report.boot or camera.boot
        if (status.every_ms, status.width) != (before.every_ms, before.width):
            traits = Traits(resolution=status.width)
            self._host.step(Description(status.name, status.every_ms, traits=traits), now_ms)
        for reason, detail in report.refusals:
            self._host.step(Refusal(status.name, reason, detail), now_ms)
        for problem in report.problems:
            status.problem = problem
            self._quiet.warn(status.name + problem.split(":")[0], f"{status.name}: {problem}")
        for frame in report.frames:
            self._take_frame(camera, frame, now_ms)

    def _take_frame(self, camera: Camera, frame: FrameReport, now_ms: int) -> None:
        status = camera.status
        status.frames += 1
        status.shed += frame.is_shed
        status.bytes_jpeg += frame.whole_bytes
        status.bytes_gated += frame.whole_bytes if frame.values["motion"] else 0
        status.last_ms, status.delay_ms = frame.time_ms, now_ms - frame.time_ms
        status.values = status.values | frame.values
        if frame.view:
            camera.view = frame.view
            status.tiles_fetched += int((frame.view.levels > 1).sum())
        for picture in frame.pictures:
            if picture.field != "snapshot":
                camera.recent.append(picture)
            elif camera.snapshot:
                camera.snapshot.picture.set_result(picture)
                camera.snapshot = None
        self._host.step(Reading(status.name, frame.time_ms, frame.values), now_ms)

    def _fail_snapshot(self, camera: Camera, why: str) -> None:
        if camera.snapshot:
            camera.snapshot.picture.set_exception(BideError(f"{camera.status.name} {why}"))
            camera.snapshot = None

    def _prune(self, now_ms: int) -> None:
        # Pruning is retried in a minute, and a fault in the folder is reported when a save fails.
        with suppress(OSError):
            self.pictures.prune(now_ms)
