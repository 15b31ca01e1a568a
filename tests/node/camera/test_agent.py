import sys
from types import SimpleNamespace

import numpy as np
import pytest

from bide_node.camera import wire
from bide_node.camera.agent import CameraAgent
from bide_node.camera.limits import WAITING_REQUESTS
from bide_node.camera.sensors import BoardCamera, Files
from bide_node.camera.settings import complete
from bide_node.codec import seal
from support.cameras import jpeg, pair, texture
from support.firmware import run

FRAME = jpeg(texture())


def kinds(agent):
    return [message[0] & 0xF for message in iter(agent.next_message, None)]


def ask(agent, frame, boot=1, tiles=4):
    agent.receive(seal(wire.REQUEST, boot, (0, frame, 0, 1, 2, 0, tiles), b""))


def started(frames=1, **settings):
    agent = CameraAgent(1, settings)
    for _ in range(frames):
        assert agent.offer(FRAME)
        kinds(agent)
    return agent


@pytest.mark.parametrize(
    ("frame", "why"),
    [
        (FRAME[: len(FRAME) * 6 // 10], "it is cut short"),
        (FRAME[:-300] + b"\xff\xd9", "its scan is damaged"),
        (FRAME[:100], "it is cut short"),
        (jpeg(texture(), progressive=True), "it is a progressive JPEG"),
        (jpeg(texture(), "CMYK"), "it is neither 8-bit grey nor YCbCr"),
        (b"", "it is no JPEG"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_frame_is_refused_and_counted(frame, why):
    agent = started()
    assert not agent.offer(frame)
    assert (agent.refused, agent.last_refusal, kinds(agent)) == (1, why, [wire.REFUSED])
    ask(agent, 1)
    assert kinds(agent) == [wire.TILES]


@pytest.mark.parametrize(("length", "size"), [(63, (8, 8)), (70, (10, 7)), (0, (0, 0))])
def test_raw_pixels_must_fit_their_size(length, size):
    assert not CameraAgent(1, {"format": "grey"}).offer(bytes(length), size)


def test_a_frame_that_left_the_ring_has_expired():
    agent = started(frames=4, ring=3)
    for frame in (1, 2, 4, 5):
        ask(agent, frame)
    assert kinds(agent) == [wire.EXPIRED, wire.TILES, wire.TILES, wire.EXPIRED]


def test_a_thumbnail_goes_before_waiting_requests_which_are_bounded():
    agent = started()
    for _ in range(3 * WAITING_REQUESTS):
        ask(agent, 1)
    agent.offer(FRAME)
    assert kinds(agent) == [wire.CHANGES] + [wire.TILES] * WAITING_REQUESTS


def test_requests_for_another_boot_or_beyond_the_frame_are_not_served():
    agent = started()
    ask(agent, 1, boot=2)
    ask(agent, 1, tiles=97)
    agent.receive(b"")
    assert (kinds(agent), agent.bad_requests) == ([], 2)


def test_a_restart_does_not_wait_for_the_next_tick():
    agent = started()
    agent.receive(seal(wire.RESTART, 1, (), b""))
    assert agent.wants_frame
    agent.offer(FRAME)
    assert kinds(agent) == [wire.LAYOUT, wire.CHANGES]


def test_additive_levels_cost_what_one_does_and_independent_ones_more():
    def cost(**settings):
        joined = pair(settings)
        capture = joined.capture(jpeg(texture(320, 240), "L"))
        for level in range(2, settings["levels"] + 1):
            joined.analysis.fetcher.fetch(capture, np.ones((30, 40), bool), level)
        return joined.bytes_up

    at_once = cost(levels=2)
    assert cost(levels=5) < 1.05 * at_once
    assert cost(levels=5, division="independent") > 1.5 * at_once


def test_the_heap_does_not_grow_and_no_frame_is_copied_into_a_new_buffer(micropython, tmp_path):
    (tmp_path / "frame.jpg").write_bytes(frame := jpeg(texture(640, 480)))
    program = """
import gc, sys
from bide_node.camera.agent import CameraAgent
frame, agent = open(sys.argv[1], "rb").read(), CameraAgent(1, {})
def play(frames):
    for _ in range(frames):
        assert agent.offer(frame)
        while agent.next_message():
            pass
    used = gc.mem_alloc()
    gc.collect()
    return used, gc.mem_alloc()
_, before = play(16)
print(play(1)[0] - before, play(100)[1] - before)
"""
    printed = run(micropython, "-X", "heapsize=4M", "-c", program, tmp_path / "frame.jpg")
    garbage, growth = map(int, printed.split())
    assert garbage < len(frame) / 4
    assert growth < 1000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"level": 3}, "'level': unknown; choose from"),
        ({"levels": 9}, "'levels': expected 2 to 8"),
        ({"levels": True}, "'levels': expected a value like 5"),
        ({"levels": 5, "format": "grey"}, "at most 4"),
        ({"division": "both"}, "additive or independent"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        complete(settings)


def test_files_play_in_order_and_loop(tmp_path):
    with pytest.raises(ValueError, match=r"has no \.jpg file"):
        Files(complete({"files": str(tmp_path)}))
    for name in ("b.JPG", "a.jpeg", "._a.jpg", "notes.txt"):
        (tmp_path / name).write_text(name)
    (tmp_path / "c.pgm").write_bytes(b"P5\n# made by a test\n2 1\n255\n\n\r")
    files = Files(complete({"files": str(tmp_path)}))
    assert [files.capture()[0] for _ in range(3)] == [b"a.jpeg", b"b.JPG", b"a.jpeg"]
    assert Files(complete({"files": str(tmp_path), "format": "grey"})).capture() == (
        b"\n\r",
        (2, 1),
    )


def test_a_board_captures_through_a_stand_in_for_the_driver(monkeypatch):
    monkeypatch.setitem(sys.modules, "camera", None)
    with pytest.raises(ValueError, match="flash a micropython-camera-API build"):
        BoardCamera(complete({}))
    given, frames = {}, [memoryview(b"pixels"), None]
    device = SimpleNamespace(
        capture=lambda: frames.pop(0), pixel_width=320, get_pixel_height=lambda: 240
    )
    driver = SimpleNamespace(
        Camera=lambda **arguments: given.update(arguments) or device,
        FrameSize=SimpleNamespace(QVGA=5),
        PixelFormat=SimpleNamespace(GRAYSCALE=3, JPEG=4),
        GrabMode=SimpleNamespace(LATEST=1),
    )
    monkeypatch.setitem(sys.modules, "camera", driver)
    # CPython has no uctypes. The tests of a flashed camera use MicroPython's own.
    uctypes = SimpleNamespace(addressof=bytes, bytearray_at=lambda at, size: bytearray(at[:size]))
    monkeypatch.setitem(sys.modules, "uctypes", uctypes)
    sensor = BoardCamera(complete({"size": "QVGA", "format": "grey", "driver": {"xclk_pin": 0}}))
    assert sensor.capture() == (b"pixels", (320, 240))
    assert given.items() >= {"frame_size": 5, "pixel_format": 3, "xclk_pin": 0}.items()
    with pytest.raises(OSError, match="no frame"):
        sensor.capture()
