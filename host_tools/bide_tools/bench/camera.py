"""The camera node's work on a VGA frame, against Pillow's decoding of the same frame."""

import io
import os
import resource
import subprocess
import tempfile
import time
from itertools import islice
from pathlib import Path

import bide_node
from bide.errors import BideError
from bide.service.programs import find_micropython
from bide.vision.extra import require_vision
from bide_tools.report.tables import Row, Table

_FRAMES = 4
# With this much noise a frame is as large as a busy outdoor one at quality 80: about 57 KB.
_NOISE = 5.0
_ROUNDS = 3
# Unix MicroPython cannot read its CPU time. So each step runs as a process, and the cost of an idle
# process is subtracted.
_PROGRAM = """
import sys
from bide_node.camera.agent import CameraAgent
from bide_node.camera.header import Header
from bide_node.camera.wire import REQUEST
from bide_node.codec import seal

step, loops, repeats = sys.argv[1:4]
frames = [open(path, "rb").read() for path in sys.argv[4:]]
agent = CameraAgent(1, {"viper": loops == "viper", "ring": 2})
assert agent.loops.__name__.endswith(loops), "this MicroPython has no viper"
copy = bytearray(2 * len(frames[0]))

def drain():
    while agent.next_message():
        pass

def whole_pass(frame):
    assert agent.offer(frame)
    drain()

def unstuff(frame):
    agent.loops.unstuff(Header(memoryview(frame)).scan_at, 0, frame, len(frame), copy)

def cut(frame):
    agent.receive(seal(REQUEST, 1, (0, agent.frames, 0, 1, 4, 0, 480), b""))
    drain()

for frame in frames:
    whole_pass(frame)
work = {"whole_pass": whole_pass, "index": agent.offer, "unstuff": unstuff, "cut": cut}[step]
for _ in range(int(repeats)):
    for frame in frames:
        work(frame)
"""
_STEPS = (
    ("the node's pass: from a frame to its thumbnail's message", "whole_pass", "viper", 50),
    ("of which header, copy and Huffman scan", "index", "viper", 50),
    ("of which header and copy", "unstuff", "viper", 200),
    ("cutting level 4 of a tenth of the tiles", "cut", "viper", 200),
    ("the node's pass", "whole_pass", "plain", 2),
)


def measure(frames: list[bytes] | None = None) -> Table:
    """Take the least CPU time of a few rounds. Frames are generated unless they are given."""
    require_vision()
    from bide_tools.simulate.scene import scene, with_noise
    from bide_tools.simulate.video import as_sensor

    if frames is None:
        walking = islice(scene(), 30, 30 + _FRAMES)
        frames = [as_sensor(with_noise(rgb, _NOISE, at)) for at, rgb in enumerate(walking)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{at}.jpg") for at in range(len(frames))]
        for path, frame in zip(paths, frames, strict=True):
            path.write_bytes(frame)
        pillow_ms = min(_pillow_ms(frames) for _ in range(_ROUNDS))
        timed = [("a full decode", "Pillow", pillow_ms)]
        for label, step, loops, repeats in _STEPS:
            timed.append((label, loops, _node_ms(step, loops, repeats, paths)))
    rows: list[Row] = [
        {"step": step, "by": by, "ms": round(ms, 3), "times_pillow": round(ms / pillow_ms, 2)}
        for step, by, ms in timed
    ]
    kilobytes = sum(map(len, frames)) / len(frames) / 1000
    title = f"CPU time for a 640×480 JPEG of {kilobytes:.0f} KB; the node is on unix MicroPython."
    return Table("camera", title, rows)


def _pillow_ms(frames: list[bytes], repeats: int = 25) -> float:
    from PIL import Image

    began = time.process_time()
    for frame in frames * repeats:
        Image.open(io.BytesIO(frame)).load()
    return 1000 * (time.process_time() - began) / (repeats * len(frames))


def _node_ms(step: str, loops: str, repeats: int, paths: list[Path]) -> float:
    idle, busy = (
        min(_seconds(step, loops, count, paths) for _ in range(_ROUNDS)) for count in (0, repeats)
    )
    return 1000 * (busy - idle) / (repeats * len(paths))


def _seconds(step: str, loops: str, repeats: int, paths: list[Path]) -> float:
    program = paths[0].with_name("steps.py")
    program.write_text(_PROGRAM)
    command = [find_micropython(), "-X", "heapsize=4M", program, step, loops, str(repeats), *paths]
    environment = os.environ | {"MICROPYPATH": str(Path(bide_node.__file__).parents[1])}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise BideError(f"MicroPython failed: {(done.stdout + done.stderr).strip()}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
