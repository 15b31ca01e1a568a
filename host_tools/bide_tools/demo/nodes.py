"""The demo's MicroPython processes."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import bide_node
from bide.config.addresses import Address
from bide.errors import BideError
from bide.service.programs import start_child, stop_child
from bide_tools.demo import player
from bide_tools.demo.script import Part

_CAMERA_PROGRAM = """
import json, sys
from bide_node import camera
from bide_node.port.mqtt import Broker
camera.run(sys.argv[1], Broker(sys.argv[3], int(sys.argv[4])), json.loads(sys.argv[2]))
"""
# A ring of VGA frames needs about what a board with PSRAM has.
_CAMERA_HEAP = "heapsize=4M"


@dataclass(frozen=True)
class NodeProcess:
    name: str
    child: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if self.child.poll():
            said = self.log.read_text(errors="replace")[-500:]
            raise BideError(f"the node {self.name} failed: {said}")


class Launcher:
    """Starts node processes, which are stopped when `stack` closes."""

    def __init__(self, folder: Path, micropython: Path, broker: Address, stack: ExitStack) -> None:
        self._folder = folder
        self._micropython = micropython
        self._broker = broker
        self._stack = stack
        self._started = 0
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(bide_node.__file__).parent, folder / "bide_node", ignore=ignore)
        self._player = shutil.copy(player.__file__, folder)

    def play(self, part: Part, every_ms: int) -> NodeProcess:
        tape, described = self._file("tape"), self._file("json")
        tape.write_text("\n".join(part.tape) + "\n")
        details = {
            "name": part.name,
            "channels": part.channels,
            "traits": part.traits,
            "every_ms": every_ms,
            "tape": str(tape),
        }
        described.write_text(json.dumps(details, ensure_ascii=False), "utf-8")
        return self._start(part.name, self._player, described)

    def film(self, name: str, frames: Path, every_ms: int) -> NodeProcess:
        program = self._file("py")
        program.write_text(_CAMERA_PROGRAM)
        settings = json.dumps({"files": str(frames), "every_ms": every_ms}, ensure_ascii=False)
        return self._start(name, "-X", _CAMERA_HEAP, program, name, settings)

    def _file(self, kind: str) -> Path:
        return self._folder / f"{self._started}.{kind}"

    def _start(self, name: str, *arguments: str | Path) -> NodeProcess:
        (host, port), log = self._broker, self._file("log")
        with log.open("wb") as output:
            child = start_child([self._micropython, *arguments, host, str(port)], output)
        self._stack.callback(stop_child, child)
        self._started += 1
        return NodeProcess(name, child, log)
