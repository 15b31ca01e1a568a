import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from bide_tools.simulate.video import as_sensor, luma_of, read_video
from support.cameras import jpeg, luma, pair, pair_on, texture, with_patch
from support.firmware import FIRMWARE, run

HERE = Path(__file__).parent
KINDS = {
    "4:2:2": {},
    "4:2:0": {"subsampling": "4:2:0"},
    "4:4:4": {"subsampling": "4:4:4"},
    "grey": {"mode": "L"},
    "4:2:2 with restarts": {"restart_marker_blocks": 2},
    "4:2:0 with restarts": {"subsampling": "4:2:0", "restart_marker_rows": 1},
    "grey with restarts": {"mode": "L", "restart_marker_blocks": 1},
    "its own tables": {"optimize": True},
    "quality 100": {"quality": 100},
    "quality 5": {"quality": 5},
}


def messages_for(joined, frames):
    """Each frame is fetched level by level, and must end as the sensor's luma."""
    messages, next_message = [], joined.node.next_message

    def record():
        messages.append(next_message())
        return messages[-1]

    joined.node.next_message = record
    for frame, size, expected in frames:
        capture = joined.capture(frame, size)
        everywhere = np.ones(capture.thumbnail.shape, bool)
        for level in range(2, capture.stream.levels + 1):
            assert joined.analysis.fetcher.fetch(capture, everywhere, level).all()
        assert np.array_equal(luma(joined.analysis.analyse(capture, 10_000)), expected)
    return messages


def check_everywhere(micropython, settings, frames, every_loops=("viper", "plain")):
    on_cpython = messages_for(pair(settings), frames)
    for loops in every_loops:
        with pair_on(micropython, loops, settings) as joined:
            assert messages_for(joined, frames) == on_cpython


@pytest.mark.parametrize(
    "settings", [{}, {"levels": 8}, {"levels": 3}, {"division": "independent"}], ids=str
)
def test_jpeg_gives_the_same_bytes_and_the_exact_luma(settings, micropython):
    # Neither side is a multiple of a block.
    picture = texture(52, 35)
    frames = [
        jpeg(each, **options)
        for options in KINDS.values()
        for each in (picture, with_patch(picture, 9, 5, 17))
    ]
    assert b"\xff\xd0" in frames[8]
    check_everywhere(micropython, settings, [(each, None, luma_of(each)) for each in frames])


@pytest.mark.parametrize("settings", [{}, {"levels": 3, "division": "independent"}], ids=str)
def test_raw_grey_gives_the_same_bytes_and_the_exact_pixels(settings, micropython):
    extremes = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (64, 96))
    pictures = texture()[..., 0], with_patch(texture())[..., 0], extremes
    frames = [(each.tobytes(), (96, 64), each) for each in pictures]
    check_everywhere(micropython, settings | {"format": "grey"}, frames)


def test_the_longest_codes_fill_several_messages(micropython):
    extremes = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (96, 128, 3))
    frame = jpeg(extremes, quality=100, subsampling="4:4:4")
    assert len(frame) > 40_000
    check_everywhere(micropython, {"levels": 2}, [(frame, None, luma_of(frame))], ["viper"])


@pytest.mark.full
def test_real_vga_frames(micropython, data):
    pictures, _ = read_video(data / "video" / "vtest.avi", (640, 480))
    frames = [as_sensor(next(pictures)) for _ in range(2)]
    check_everywhere(micropython, {}, [(each, None, luma_of(each)) for each in frames])


@pytest.mark.parametrize("rounds", [150, pytest.param(3000, marks=pytest.mark.full)])
def test_fuzzed_frames_and_requests(rounds, micropython, tmp_path, monkeypatch):
    paths = [tmp_path / f"{at}.jpg" for at in range(len(KINDS))]
    for path, options in zip(paths, KINDS.values(), strict=True):
        path.write_bytes(jpeg(texture(32, 24), **options))
    monkeypatch.setenv("PYTHONPATH", str(FIRMWARE))
    program, arguments = HERE / "fuzz.py", (str(rounds), *paths)
    on_viper = run(micropython, "-X", "heapsize=8M", program, "viper", *arguments)
    assert on_viper == run(sys.executable, program, "plain", *arguments)
    fates = Counter(line.split(" ", 1)[1] for line in on_viper.splitlines())
    for fate in ("taken", "its scan is damaged", "it is cut short"):
        assert fates[fate] > rounds / 20, fates
