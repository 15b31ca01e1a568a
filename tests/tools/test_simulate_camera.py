import json
from itertools import islice

import cv2
import numpy as np
import pytest
from PIL import Image

from bide.errors import UsageError
from bide.vision.analysis import Analysis
from bide.vision.config import CamerasConfig
from bide.vision.stages import load_stages
from bide_tools.simulate.camera import simulate
from bide_tools.simulate.pair import on_the_wire
from bide_tools.simulate.scene import still
from bide_tools.simulate.video import as_sensor, read_video
from support.cameras import pair_on, texture, with_patch
from support.processes import bide

VGA = 640, 480
NO_STAGES = CamerasConfig(stages=())
# The frames of the room clip that have someone in them. Model-labelled: facebook/detr-resnet-50 ran
# on every 16th frame at 320×240, and on those between wherever its answer changed. It lost the
# fifth visitor early at that size, so that visit's end is from 640×480.
ROOM_VISITS = [(60, 197), (231, 447), (503, 697), (747, 864), (925, 1198), (1235, 1358)]


@pytest.fixture
def video(tmp_path):
    """Four frames, of which the third alone differs from the one before."""
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (96, 64))
    for picture in [texture()] * 2 + [with_patch(texture())] * 2:
        writer.write(picture)
    writer.release()
    return tmp_path / "a.avi"


def test_counts_and_saved_pictures(video, tmp_path):
    done = bide(
        "simulate", "camera", video, "--size", "96x64", "--save", tmp_path / "out", "--json"
    )
    tally, frames = json.loads(done.stdout), list(read_video(video, (96, 64))[0])
    sizes = [len(as_sensor(each)) for each in frames]
    assert (tally["frames"], tally["bytes_jpeg"], tally["bytes_gated"]) == (4, sum(sizes), sizes[2])
    assert tally["bytes_sent"] == tally["bytes_up"] + tally["bytes_down"] < tally["bytes_jpeg"]
    saved = sorted((tmp_path / "out").iterdir())
    assert [each.name for each in saved] == [f"00000{at}.png" for at in range(4)]
    for path, frame in zip(saved, frames, strict=True):
        # The finest grain is not fetched, so compare the colours of whole blocks.
        error = (np.array(Image.open(path), int) - frame).reshape(8, 8, 6, 16, 3).mean(axis=(1, 3))
        assert np.abs(error).mean() < 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--size", "640"), "--size"),
        (("--levels", "9"), "expected 2 to 8"),
        (("--grey", "--size", "100x64"), "multiples of 8"),
    ],
)
def test_wrong_options(options, message, video):
    done = bide("simulate", "camera", video, *options)
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.mark.parametrize("content", [None, b"no video"])
def test_wrong_files(content, tmp_path):
    if content:
        (tmp_path / "b.avi").write_bytes(content)
    done = bide("simulate", "camera", tmp_path / "b.avi")
    assert (done.returncode, "b.avi" in done.stderr) == (2, True)


def test_headers_are_counted():
    assert on_the_wire("a/b", bytes(10)) == 40 + 2 + 2 + 3 + 10
    assert on_the_wire("a/b", bytes(2000)) == 2 * 40 + 3 + 2 + 3 + 2000


def test_a_video_that_is_cut_short_is_warned_of(data, tmp_path, caplog):
    with (data / "video" / "vtest.avi").open("rb") as whole:
        (tmp_path / "cut.avi").write_bytes(whole.read(200_000))
    count = len(list(read_video(tmp_path / "cut.avi", (16, 16))[0]))
    assert f"cut.avi: only {count} of its 795 frames" in caplog.text


def test_a_picture_that_cannot_be_saved(tmp_path):
    (tmp_path / "000000.png").mkdir()
    with pytest.raises(UsageError, match=r"cannot write .*000000\.png"):
        simulate([texture()], {}, NO_STAGES, tmp_path, save=tmp_path)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_hog_finds_people_again_at_a_tenth_of_the_bytes(data, micropython, tmp_path, monkeypatch):
    """The figures in docs/reference/cameras.md.

    Viper sends the same bytes as the plain loops, and sooner.
    """
    frames = read_video(data / "video" / "vtest.avi", VGA)[0]
    with pair_on(micropython, "viper", {}) as joined:
        monkeypatch.setattr("bide_tools.simulate.camera.Pair", lambda *_: joined)
        tally = simulate(frames, {}, NO_STAGES, tmp_path, recall_every=5)
    print(f"\n{tally}")
    confident, likely = tally.recall
    assert tally.bytes_jpeg >= 10 * tally.bytes_sent
    assert confident.found_again >= 0.95 * confident.detections > 100
    assert likely.found_again >= 0.93 * likely.detections > 200


def frames_with_persons(video, micropython, monkeypatch, folder):
    """Plays a whole clip with the default settings. Gives its costs, and where `persons` was."""
    found = []
    with pair_on(micropython, "viper", {}) as joined:
        stages = load_stages(CamerasConfig(), folder)
        stages["note"] = lambda: lambda frame: found.append(frame.values["persons"] > 0)
        joined.analysis = Analysis("camera", CamerasConfig(), stages, joined)
        monkeypatch.setattr("bide_tools.simulate.camera.Pair", lambda *_: joined)
        costs = simulate(read_video(video, VGA)[0], {}, NO_STAGES, folder)
    assert len(found) == costs.frames
    return costs, np.array(found)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_persons_on_the_busy_square(data, micropython, monkeypatch, tmp_path):
    """Every frame of this clip shows people."""
    video = data / "video" / "vtest.avi"
    costs, found = frames_with_persons(video, micropython, monkeypatch, tmp_path)
    print(f"\n{found.sum()} of {len(found)}; {costs}")
    assert found.mean() >= 0.95
    assert costs.bytes_jpeg >= 10 * costs.bytes_sent


@pytest.mark.full
@pytest.mark.timeout(900)
def test_persons_in_the_room(data, micropython, monkeypatch, tmp_path):
    video = data / "video" / "one-by-one-person-detection.mp4"
    costs, found = frames_with_persons(video, micropython, monkeypatch, tmp_path)
    is_empty = np.ones_like(found)
    for first, end in ROOM_VISITS:
        is_empty[first:end] = False
    print(f"\nempty: {found[is_empty].sum()} of {is_empty.sum()}; {costs}")
    print(f"visits: {found[~is_empty].sum()} of {(~is_empty).sum()}")
    assert found[is_empty].mean() <= 0.02
    assert all(found[first:end].any() for first, end in ROOM_VISITS)
    assert costs.bytes_jpeg >= 10 * costs.bytes_sent


@pytest.mark.full
@pytest.mark.parametrize("noise", [2, 6])
def test_a_still_scene_costs_a_hundredth(noise, tmp_path):
    tally = simulate(still(200, noise), {}, NO_STAGES, tmp_path)
    print(f"\nnoise {noise}: {tally}")
    assert tally.bytes_jpeg >= 100 * tally.bytes_sent
    assert tally.bytes_gated == 0


@pytest.mark.full
def test_the_saving_on_the_start_of_the_room_clip(data, tmp_path):
    frames = islice(read_video(data / "video" / "one-by-one-person-detection.mp4", VGA)[0], 150)
    tally = simulate(frames, {}, NO_STAGES, tmp_path)
    assert tally.bytes_jpeg >= 8 * tally.bytes_sent
    assert tally.bytes_gated > 3 * tally.bytes_sent


@pytest.mark.parametrize(("glob", "is_told"), [("camra", True), ("'cam*'", False)])
def test_a_private_area_for_no_camera_is_told(video, tmp_path, glob, is_told):
    file = tmp_path / "bide.toml"
    file.write_text(f"cameras.private.{glob} = [[0, 0, 1, 0, 1, 1]]")
    done = bide("simulate", "camera", video, "--size", "96x64", "--config", file)
    assert (done.returncode, "has no private area" in done.stderr) == (0, is_told)
