"""Following people over frames, and the detectors that find them."""

import json
from itertools import islice

import cv2
import numpy as np
import onnx
import pytest

from bide.errors import UsageError
from bide.vision.arrays import Box
from bide.vision.config import CamerasConfig
from bide.vision.persons.network import Network
from bide.vision.persons.tracker import Detection, Persons
from bide.vision.stages import load_stages
from bide_tools.simulate.scene import scene
from support.cameras import jpeg, pair, texture, with_patch


def counts(script):
    """A patch walks to the right. The detector misses it (.), sees it (w) or is sure of it (S)."""
    found = []
    joined = pair(stages={"persons": lambda: Persons(lambda frame, patches: found)})
    joined.step(jpeg(texture(160)))
    seen = ""
    for at, letter in enumerate(script):
        box = Box(8 * at, 16, 24, 24)
        found[:] = [Detection(box, letter == "S")] if letter in "wS" else []
        picture = texture(160) if letter == "_" else with_patch(texture(160), box.x)
        seen += str(round(joined.step(jpeg(picture)).values["persons"]))
    return seen


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("w...w...", "00000000"),
        ("wwww", "0011"),
        ("w.w.w", "00001"),
        ("S", "1"),
        ("S..w", "1111"),
        ("S....", "11100"),
        # With the background in view again, nobody can be there.
        ("SS_", "110"),
    ],
)
def test_a_detection_is_confirmed_and_outlasts_a_miss(script, expected):
    assert counts(script) == expected


def test_a_figure_below_the_size_of_hogs_window_is_found(tmp_path):
    halved = (
        cv2.resize(each, None, fx=0.45, fy=0.45, interpolation=cv2.INTER_AREA)
        for each in islice(scene(), 0, 40)
    )
    frames = [jpeg(each) for each in halved]
    joined = pair(stages=load_stages(CamerasConfig(), tmp_path))
    results = [joined.step(frame) for frame in (frames[0], *frames[34:])]
    (box,) = results[-1].view.found["persons"]
    assert results[0].values["persons"] == 0
    assert box.height < 128


def write_model(folder, logits, labels=("cat", "person"), mask="", **preparation):
    """One object, whose logits are these times the mean of the prepared picture."""
    folder.mkdir()
    shape = f"[1, 1, {len(logits)}]"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        detector (float[1, 3, height, width] pixel_values {mask})
            => (float{shape} logits, float[1, 1, 4] pred_boxes) {{
            weights = Constant <value = float{shape} {{{", ".join(map(str, logits))}}}> ()
            pred_boxes = Constant <value = float[1, 1, 4] {{0.5, 0.25, 0.5, 0.25}}> ()
            mean = ReduceMean <keepdims = 0> (pixel_values)
            logits = Mul (weights, mean)
        }}""")
    onnx.save(model, folder / "model.onnx")
    (folder / "config.json").write_text(json.dumps({"id2label": dict(enumerate(labels))}))
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))


WHITE = np.full((64, 96, 3), 255, np.uint8)


@pytest.mark.parametrize(
    ("logits", "options", "score"),
    [
        # Like DETR: a softmax with a class for "no object", and a mask among its inputs.
        ((0, 2, 1), {"mask": ", int64[1, 64, 64] pixel_mask"}, 0.665),
        # Like RT-DETR: a sigmoid for each class, and a fixed size.
        ((3, 2), {"size": {"width": 32, "height": 32}}, 0.881),
    ],
)
def test_both_kinds_of_score(logits, options, score, tmp_path):
    write_model(tmp_path / "model", logits, image_mean=[0.5] * 3, image_std=[0.5] * 3, **options)
    network = Network("model", tmp_path)
    assert network.find(WHITE) == [(pytest.approx(score, abs=0.001), Box(24, 8, 48, 16))]
    assert network.find(255 - WHITE) == []


def test_the_stage_runs_a_configured_model(tmp_path):
    write_model(tmp_path / "model", (0, 9), do_normalize=False)
    joined = pair(stages=load_stages(CamerasConfig(person_model="model"), tmp_path))
    assert joined.step(jpeg(texture())).values["persons"] == 1


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.onnx", None, "there is no model.onnx in"),
        ("model.onnx", "version https://git-lfs.github.com/spec/v1", "cannot run .*model.onnx"),
        ("config.json", "{", "cannot read .*config.json"),
        ("config.json", '{"id2label": {"0": "cat"}}', "no class called 'person'"),
    ],
)
def test_a_wrong_model_is_named(file, content, message, tmp_path):
    write_model(tmp_path / "model", (0, 9))
    (tmp_path / "model" / file).unlink()
    if content:
        (tmp_path / "model" / file).write_text(content)
    with pytest.raises(UsageError, match=message):
        load_stages(CamerasConfig(person_model="model"), tmp_path)
