"""A node whose sensors read from a tape. Runs on MicroPython: player.py PART.json HOST PORT

A tape has a line for each tick, with a number or a dash for each channel.
"""

import json
import sys

from bide_node.channel import Channel
from bide_node.port.mqtt import Broker
from bide_node.port.node import Node
from bide_node.port.sensor import Sensor

_INTRODUCTION_MS = 10_000
_FAREWELL_MS = 5000


class Tape:
    """A file of recorded readings, which is read a line at each tick."""

    def __init__(self, channels: "list[Channel]") -> None:
        self._cells: list[str] = []
        self.sensors = [self._sensor(at, channel) for at, channel in enumerate(channels)]

    def move_to(self, line: str) -> None:
        self._cells = line.split()

    def _sensor(self, at: int, channel: Channel) -> Sensor:
        return Sensor(channel, lambda: None if self._cells[at] == "-" else float(self._cells[at]))


def main(part_file: str, host: str, port: str) -> None:
    with open(part_file) as file:
        part = json.load(file)
    tape = Tape([Channel(*arguments) for arguments in part["channels"]])
    broker = Broker(host, int(port))
    node = Node(part["name"], tape.sensors, part["every_ms"], broker, part["traits"])
    node.introduce(_INTRODUCTION_MS)
    with open(part["tape"]) as lines:
        for line in lines:
            tape.move_to(line)
            node.tick(catch_up=True)
    delivered = node.stop(_FAREWELL_MS)
    report = {"runtime": sys.implementation.name, "messages": node.link.messages}
    print(json.dumps(report))
    sys.exit(0 if delivered else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
