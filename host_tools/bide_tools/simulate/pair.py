"""A camera node and the gateway's analysis, joined by a link that only counts its bytes."""

from collections.abc import Mapping
from typing import Any

from bide.vision.analysis import Analysis, FrameResult
from bide.vision.capture import Capture
from bide.vision.config import CamerasConfig
from bide.vision.receiver import Receiver
from bide.vision.stages import Maker
from bide_node.camera.agent import CameraAgent
from bide_node.camera.wire import DOWN_TOPIC, UP_TOPIC
from bide_node.codec import put

NAME = "camera"
_SEGMENT_BYTES = 1460
_TCP_IP_BYTES = 40


def on_the_wire(topic: str, message: bytes) -> int:
    """Add the headers of an MQTT packet at QoS 0, and of TCP and IPv4 for each segment."""
    length = 2 + len(topic.encode()) + len(message)
    head = bytearray(1)
    put(head, length)
    length += len(head)
    return length + -(-length // _SEGMENT_BYTES) * _TCP_IP_BYTES


class Pair:
    """A camera node and its analysis. The pair itself is the link that the analysis sends on."""

    boot = 0xB1DE

    def __init__(
        self, settings: dict[str, Any], config: CamerasConfig, stages: Mapping[str, Maker]
    ) -> None:
        self.node = CameraAgent(self.boot, settings)
        self.receiver = Receiver(self.send)
        self.analysis = Analysis(NAME, config, stages, self)
        self.bytes_up = self.bytes_down = 0
        self._time_ms = 0

    def step(
        self, frame: bytes, size: tuple[int, int] | None = None, least_width: int | None = None
    ) -> FrameResult | None:
        """Capture a frame and analyse it. Return None if the node sent no thumbnail."""
        capture = self.capture(frame, size)
        return self.analysis.analyse(capture, least_width) if capture else None

    def capture(self, frame: bytes, size: tuple[int, int] | None = None) -> Capture | None:
        """Capture a frame, and deliver only its thumbnail."""
        self._time_ms += self.node.settings["every_ms"]
        self.node.offer(frame, size)
        capture = None
        while message := self.receive():
            capture = self.receiver.read(message, self._time_ms) or capture
        return capture

    def is_open(self) -> bool:
        return True

    def send(self, message: bytes) -> None:
        self.bytes_down += on_the_wire(DOWN_TOPIC + NAME, message)
        self.node.receive(message)

    def receive(self) -> bytes | None:
        if message := self.node.next_message():
            self.bytes_up += on_the_wire(UP_TOPIC + NAME, message)
        return message
