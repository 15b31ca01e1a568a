"""A camera that `bide flash` deploys, with a driver that behaves as micropython-camera-API does."""

import base64
import json
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from bide.errors import BideError
from bide_tools.flash.first_frame import restart_and_wait
from bide_tools.flash.node import load_node
from bide_tools.flash.profiles import load_profile
from bide_tools.simulate.video import luma_of
from support.cameras import jpeg, texture, with_patch
from support.firmware import on_a_board
from support.flashing.nodes import WIFI, flash, node_file
from support.http_sink import HttpSink
from support.processes import eventually

GATEWAY = """
cameras = {{ stages = [], max_delay = "20s" }}
queries.moved = "IF motion = 1 GROUP BY source THEN 'moved'"
outputs.webhooks = [{{ url = "{url}", picture = true }}]
"""
EMPTY = texture(160, 120)


@pytest.fixture
def deploy(micropython, broker, tmp_path):
    """Gives what `bide flash` says, and keeps the node running meanwhile."""

    @contextmanager
    def deploy(frames):
        scene, out, started = tmp_path / "scene", tmp_path / "out", []
        scene.mkdir()
        for number, frame in enumerate(frames):
            (scene / f"{number:02}.jpg").write_bytes(frame)
        route = WIFI + f"broker.url = 'mqtt://{broker.address}'\n"
        file = node_file(tmp_path, "[camera]\nsize = 'QQVGA'\nevery_ms = 30\nring = 32\n", route)
        flash("--config", file, "--out", out, board="esp32-cam")
        node = load_node(file, load_profile("esp32-cam"))
        command = [micropython, "-X", "heapsize=4M", "-c", "import rig; rig.run_main()"]
        options = {"cwd": out, "env": on_a_board("lib") | {"SCENE": str(scene)}}
        device = SimpleNamespace(
            restart=lambda: started.append(subprocess.Popen(command, **options)), console=list
        )
        try:
            yield restart_and_wait(device, node, node.access, 60)
        finally:
            for process in started:
                process.kill()
                process.wait()

    return deploy


def test_a_jpeg_from_the_driver_ends_in_a_notification(deploy, gateway):
    frames = [jpeg(EMPTY)] * 6 + [jpeg(with_patch(EMPTY, side=40))] * 6
    with HttpSink() as hook:
        gateway(GATEWAY.format(url=hook.url))
        with deploy(frames) as said:
            alarm = json.loads(eventually(lambda: hook.posts, 60)[0].body)
    assert said == "lab/7 is sending pictures."
    assert (alarm["query"], alarm["source"], alarm["value"]) == ("moved", "lab/7", True)
    picture = luma_of(base64.b64decode(alarm["picture"]))
    assert picture.shape == (120, 160)
    assert abs(picture[64:].mean() - luma_of(frames[0])[64:].mean()) < 3


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        ([jpeg(EMPTY, progressive=True)], "it is a progressive JPEG"),
        ([], r"the camera does not start \(Failed to capture initial frame.\); check its cable"),
    ],
    ids=["refused", "no sensor"],
)
def test_a_camera_with_no_picture_is_not_said_to_be_sending(deploy, frames, words):
    with pytest.raises(BideError, match=f"has no picture to send: {words}"), deploy(frames):
        pass
