"""A camera node on real MicroPython, Mosquitto and `bide run`."""

import base64
import json
import urllib.request

import cv2
import numpy as np
import pytest

from bide_tools.simulate.video import luma_of, read_video, write_frames
from support.cameras import camera_node, texture, with_patch
from support.http_sink import HttpSink
from support.processes import bide, eventually
from support.web import ask, get

STRANGER = """
cameras = {{ stages = ["faces"], max_delay = "20s", faces.model = "classical" }}
queries.door = "IF strangers > 0 GROUP BY source THEN 'stranger'"
outputs.webhooks = [{{ url = "{url}", picture = true }}]
"""
MOTION = """
cameras = { stages = [], max_delay = "20s" }
queries.moved = "IF motion = 1 GROUP BY source THEN 'moved'"
"""


def status(running):
    return (get(running, "/api/cameras") or [{"frames": 0, "tiles_fetched": 0, "values": {}}])[0]


def download(running, path):
    with urllib.request.urlopen(running.url + path, timeout=30) as response:
        assert response.headers["Content-Type"] == "image/jpeg"
        return response.read()


@pytest.fixture
def face_clip(data, tmp_path):
    """An empty view, and then someone who faces the camera."""
    frames = list(read_video(data / "video" / "book.mkv", (320, 240))[0])
    write_frames([texture(320, 240)] * 2 + frames[::3], tmp_path / "clip")
    return str(tmp_path / "clip")


def test_a_face_clip_ends_in_a_notification(face_clip, micropython, broker, gateway, client):
    with HttpSink() as hook:
        running = gateway(STRANGER.format(url=hook.url))
        with camera_node(micropython, broker, "porch/1", files=face_clip, every_ms=100, ring=32):
            alarm = json.loads(eventually(lambda: hook.posts, 90)[0].body)
    assert (alarm["query"], alarm["source"], alarm["value"]) == ("door", "porch/1", True)
    eventually(lambda: any(each["value"] for each in client.results("door")))
    crop = base64.b64decode(alarm["picture"])
    grey = luma_of(crop)
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")
    assert grey.size < 320 * 240 / 3
    assert len(cascade.detectMultiScale(grey, 1.05, 2)) == 1
    stored = get(running, "/api/pictures?camera=porch/1")
    assert crop in [download(running, f"/api/pictures/{name}") for name in stored]


@pytest.mark.full
def test_a_registered_face_does_not(face_clip, micropython, broker, gateway):
    with HttpSink() as hook:
        toml = STRANGER.format(url=hook.url).replace("stages", "stranger_looks = 3, stages")
        running = gateway(toml)
        photos = [f"{face_clip}/{at:06d}.jpg" for at in (2, 36)]
        added = bide("faces", "add", "Ada", *photos, "--config", running.config)
        assert added.returncode == 0, added.stderr
        with camera_node(micropython, broker, "porch", files=face_clip, every_ms=100, ring=32):
            eventually(lambda: status(running)["values"].get("faces"), 60)
            eventually(lambda: status(running)["frames"] > 40, 60)
        assert (status(running)["values"]["strangers"], hook.posts) == (0, [])


def test_motion_the_api_and_the_command(micropython, broker, gateway, client, tmp_path):
    write_frames([texture()] * 2 + [with_patch(texture())], tmp_path / "clip")
    running = gateway(MOTION)
    where = "--config", running.config
    with camera_node(
        micropython, broker, "yard/1", files=str(tmp_path / "clip"), every_ms=50, ring=64
    ):
        eventually(lambda: any(each["value"] for each in client.results("moved")))
        taken = bide("camera", "snapshot", "yard/1", "--out", tmp_path, *where)
    assert taken.returncode == 0, taken.stderr
    with open(taken.stdout.strip(), "rb") as file:
        picture = luma_of(file.read()).astype(int)
    originals = (luma_of(each.read_bytes()) for each in (tmp_path / "clip").iterdir())
    assert min(np.abs(picture - each).mean() for each in originals) < 2
    assert luma_of(download(running, "/api/cameras/yard/1/picture")).shape == (64, 96)
    assert [len(row) for row in get(running, "/api/cameras/yard%2F1/tiles")["levels"]] == [12] * 8
    assert "yard/1" in (listed := bide("camera", "list", *where).stdout) and "96×64 jpeg" in listed
    unknown = bide("camera", "snapshot", "yard/2", *where)
    assert (unknown.returncode, "yard/1" in unknown.stderr) == (2, True)
    assert ask(running.url, "GET", "/api/pictures/bide.db").status == 404
    assert ask(running.url, "GET", "/api/pictures?count=0").status == 400


@pytest.mark.full
def test_a_player_reads_the_stream_and_home_assistant_gets_pictures(
    micropython, broker, gateway, client, tmp_path
):
    write_frames([texture()] * 2 + [with_patch(texture())] * 2, tmp_path / "clip")
    token = "a-token-that-is-long-enough"
    running = gateway(f'web.token = "{token}"\noutputs.homeassistant.cameras = true\n{MOTION}')
    path = "/api/cameras/yard/stream"

    def discovered():
        configs = [each for each in client.messages if each.topic.endswith("/config")]
        parts = (
            part for each in configs for part in json.loads(each.payload)["components"].values()
        )
        return next((part for part in parts if part["platform"] == "camera"), None)

    with camera_node(
        micropython, broker, "yard", files=str(tmp_path / "clip"), every_ms=50, ring=64
    ):
        topic = eventually(discovered)["topic"]
        picture = eventually(lambda: [each for each in client.messages if each.topic == topic])[0]
        # OpenCV reads it through FFmpeg, as Frigate does.
        player = cv2.VideoCapture(
            running.url.replace("//", f"//bide:{token}@") + path, cv2.CAP_FFMPEG
        )
        patches = set()
        eventually(
            lambda: patches.add(player.read()[1][20:36, 36:52].min() > 200) or len(patches) == 2
        )
        player.release()
    assert luma_of(picture.payload).shape == (64, 96)

    def status_with(password, path):
        basic = base64.b64encode(f"bide:{password}".encode()).decode()
        return ask(running.url, "GET", path, headers={"Authorization": f"Basic {basic}"}).status

    assert status_with("wrong", path) == 401
    assert status_with(token, "/api/cameras/shed/stream") == 404
    assert status_with(token, "/api/cameras") == 401


def test_a_resolution_policy_has_whole_frames_fetched(micropython, broker, gateway, tmp_path):
    write_frames([texture()], tmp_path / "clip")
    running = gateway(MOTION)

    def levels():
        return set("".join(get(running, "/api/cameras/yard/tiles")["levels"]))

    with camera_node(micropython, broker, "yard", files=str(tmp_path / "clip"), every_ms=50):
        eventually(lambda: status(running)["tiles_fetched"] and levels() == {"1"})
        text = "SELECT MAX(motion) FROM 'yard' [RANGE 1 MINUTE] QUALITY resolution >= 48"
        assert ask(running.url, "POST", "/api/queries", {"name": "q", "text": text}).status == 201
        eventually(lambda: levels() == {"3"})
        assert ask(running.url, "DELETE", "/api/queries/q").status == 200
        eventually(lambda: levels() == {"1"})


@pytest.mark.full
def test_a_node_outlives_the_gateway_and_the_broker(micropython, broker, gateway, tmp_path):
    write_frames([texture()], tmp_path / "clip")
    running = gateway(MOTION)
    with camera_node(micropython, broker, "yard", files=str(tmp_path / "clip"), every_ms=50):
        eventually(lambda: status(running)["frames"])
        running.stop()
        running.start()
        eventually(lambda: status(running)["frames"] and status(running)["restarts"])
        broker.stop()
        broker.start()
        frames = status(running)["frames"]
        eventually(lambda: status(running)["frames"] > frames + 20, 60)
    silent = bide("camera", "snapshot", "yard", "--out", tmp_path, "--config", running.config)
    assert (silent.returncode, "yard sent no whole frame" in silent.stderr) == (1, True)


def test_a_stage_that_cannot_be_had_stops_the_start(broker, tmp_path):
    (tmp_path / "bide.toml").write_text(
        f'broker.url = "mqtt://{broker.address}"\nweb.listen = "127.0.0.1:0"\n'
        'cameras.stages = ["missing.py:stage"]\n'
    )
    done = bide("run", tmp_path / "bide.toml")
    assert (done.returncode, "cannot load missing.py" in done.stderr) == (2, True)
