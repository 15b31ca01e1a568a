"""A whole camera node: capture on the tick, and serve the gateway in between."""

import os
import sys

from bide_node.camera.agent import CameraAgent
from bide_node.camera.limits import TURN_MS
from bide_node.camera.sensors import BoardCamera, Files
from bide_node.camera.wire import DOWN_TOPIC, UP_TOPIC
from bide_node.limits import MAX_TEXT_BYTES, RETRY_FIRST_MS, RETRY_LAST_MS
from bide_node.port.clock import Clock
from bide_node.port.mqtt import Broker, Connection
from bide_node.update import UPDATE_START

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.camera_node import CameraUpdates


class CameraNode:
    """Joins a camera, its agent and a connection to the broker. Call `turn` in a loop."""

    def __init__(self, name: str, broker: Broker, settings: "dict[str, Any]") -> None:
        if not 0 < len(name.encode()) <= MAX_TEXT_BYTES or "+" in name or "#" in name:
            raise ValueError(f"camera '{name}': a name takes 1 to 64 bytes, with no + or #")
        self.boot = int.from_bytes(os.urandom(4), "big")
        self.agent = CameraAgent(self.boot, settings)
        settings = self.agent.settings
        self._sensor = Files(settings) if settings["files"] else BoardCamera(settings)
        self._name = name
        self.broker = broker
        self.updates: CameraUpdates | None = None
        self._clock = Clock()
        self._connection: Connection | None = None
        self._retry_ms = RETRY_FIRST_MS
        self._tick_ms = self._retry_at_ms = 0
        self._complaint = ""

    def turn(self) -> None:
        """Do a little work. Nothing is captured without a broker, as old pictures are useless."""
        if (wait_ms := self._retry_at_ms - self._clock.now_ms()) > 0:
            self._clock.sleep(min(wait_ms, TURN_MS))
            return
        try:
            if not self._connection:
                name, now_ms = self._name, self._clock.now_ms()
                self._connection = Connection(
                    self.broker, "bide-camera-" + name, DOWN_TOPIC + name, now_ms
                )
                self.agent.restart()
            self._serve(self._connection)
        except OSError as error:
            self._complain(f"lost its broker: {error}")
            self.close()
            # The boot id is random, so cameras that lost their broker reconnect at different times.
            wait_ms = self._retry_ms + self.boot % self._retry_ms // 2
            self._retry_at_ms = self._clock.now_ms() + wait_ms
            self._retry_ms = min(2 * self._retry_ms, RETRY_LAST_MS)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _serve(self, connection: Connection) -> None:
        agent, every_ms = self.agent, self.agent.settings["every_ms"]
        wait_ms = every_ms
        if connection.can_publish():
            self._retry_ms = RETRY_FIRST_MS
            now_ms = self._clock.now_ms()
            if (now_ms >= self._tick_ms or agent.wants_frame) and not agent.owes_thumbnail:
                self._capture()
                self._tick_ms = self._next_tick_ms(now_ms, every_ms)
            update = self.updates.next_message(now_ms) if self.updates else None
            if message := update or agent.next_message():
                connection.publish(UP_TOPIC + self._name, message)
            else:
                wait_ms = max(0, self._tick_ms - self._clock.now_ms())
        for payload in connection.poll(self._clock.now_ms(), min(wait_ms, TURN_MS)):
            if self.updates and payload.startswith(UPDATE_START):
                self.updates.receive(payload)
            else:
                agent.receive(payload)

    def _next_tick_ms(self, began_ms: int, every_ms: int) -> int:
        """A board that is too slow for its period still spends half its time on requests."""
        due_ms = self._tick_ms if 0 <= began_ms - self._tick_ms < every_ms else began_ms
        return max(due_ms + every_ms, 2 * self._clock.now_ms() - began_ms)

    def _capture(self) -> None:
        refused = self.agent.refused
        try:
            self.agent.offer(*self._sensor.capture())
        except (OSError, ValueError, MemoryError) as error:
            self.agent.refuse(error)
        if self.agent.refused > refused:
            self._complain("refused a frame: " + self.agent.last_refusal)

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            self._complaint = complaint
            print("bide:", self._name, complaint, file=sys.stderr)
