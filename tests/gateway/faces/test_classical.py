import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cv2
import numpy as np
import pytest

from bide.errors import UsageError
from bide.vision.faces import FacesConfig, load_faces, open_registry


@pytest.fixture
def registry(tmp_path):
    return open_registry(FacesConfig(), tmp_path)


def register(faces, registry, name, picture):
    registry.add(name, faces.portrait_of(picture, faces.find(picture)[0]))


def names(faces, picture):
    return [faces.identify(picture, face) for face in faces.find(picture)]


def test_the_configuration_loads_nothing_heavy():
    code = "import sys, bide.vision.faces.config; print({'cv2', 'numpy', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_weak_model_says_so(tmp_path, caplog):
    load_faces(FacesConfig(model="classical"), tmp_path)
    assert "do not rely on it" in caplog.text


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    monkeypatch.delitem(sys.modules, "bide.vision.faces.classical", raising=False)
    with pytest.raises(UsageError, match=r"pip install '\.\[vision\]'"):
        load_faces(FacesConfig(model="classical"), tmp_path)


@pytest.mark.parametrize("shape", [(0, 0), (1, 1, 3), (31, 500), (64, 64, 3)])
def test_an_empty_picture_has_no_faces(classical, shape):
    assert classical.find(np.zeros(shape, np.uint8)) == []


def test_a_person_is_known_while_registered(classical, registry, signer, trio):
    assert names(classical, signer[100]) == [None]
    register(classical, registry, "Ada", signer[0])
    assert names(classical, signer[100]) == ["Ada"]
    assert names(classical, cv2.cvtColor(signer[100], cv2.COLOR_RGB2GRAY)) == ["Ada"]
    assert names(classical, trio[20][40:180, :170]) == [None]
    registry.remove("ada")
    assert names(classical, signer[100]) == [None]


def test_the_threshold_can_be_raised(classical, registry, signer, tmp_path):
    register(classical, registry, "Ada", signer[0])
    strict = load_faces(FacesConfig(model="classical", min_similarity=0.99), tmp_path)
    assert names(strict, signer[100]) == [None]


def test_a_bad_portrait_is_reported_once(classical, registry, signer, caplog):
    register(classical, registry, "Ada", signer[0])
    registry.add("Cut", registry.portraits()[0].path.read_bytes()[:200])
    registry.add("Wall", cv2.imencode(".png", np.zeros((90, 90), np.uint8))[1].tobytes())
    assert names(classical, signer[100]) + names(classical, signer[101]) == ["Ada", "Ada"]
    assert caplog.text.count("is left out") == 2


def test_threads_get_the_answers_of_one(classical, registry, signer, trio):
    register(classical, registry, "Ada", signer[0])
    pictures = [signer[100], trio[20][40:180, :170]] * 3
    with ThreadPoolExecutor(3) as pool:
        assert (
            list(pool.map(lambda each: names(classical, each), pictures)) == [["Ada"], [None]] * 3
        )


def tilted(picture):
    height, width = picture.shape[:2]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), 15, 1)
    return cv2.warpAffine(picture, turn, (width, height))


def dim(picture):
    noise = np.random.default_rng(0).normal(0, 4, picture.shape[:2])[..., None]
    return np.clip(picture * 0.3 + noise, 0, 255).astype(np.uint8)


@pytest.mark.full
@pytest.mark.parametrize(
    ("condition", "change", "least_share_known"),
    [
        ("as filmed", lambda picture: picture, 0.5),
        ("mirrored", lambda picture: picture[:, ::-1].copy(), 0),
        ("tilted by 15 degrees", tilted, 0),
        ("dim and noisy", dim, 0),
        ("half the size", lambda picture: cv2.resize(picture, None, fx=0.5, fy=0.5), 0),
    ],
)
def test_how_weak_it_is(condition, change, least_share_known, signer, trio, tmp_path):
    """The figures of docs/reference/faces.md. The threshold was set on the clips' first halves."""
    columns = {"left": slice(0, 160), "middle": slice(160, 290), "right": slice(290, 460)}
    clips = {name: [each[:, part].copy() for each in trio] for name, part in columns.items()}
    clips["signer"] = signer[::3]
    alone = {}
    for name, clip in clips.items():
        config = FacesConfig(model="classical", folder=name)
        alone[name] = load_faces(config, tmp_path)
        for picture in filter(alone[name].find, clip[: len(clip) // 2 + 1]):
            with suppress(UsageError):
                register(alone[name], open_registry(config, tmp_path), name, picture)
                break
        assert open_registry(config, tmp_path).portraits()
    shown = found = known = mistaken = 0
    for name, clip in clips.items():
        for picture in map(change, clip[len(clip) // 2 + 1 :]):
            shown += 1
            for face in alone[name].find(picture)[:1]:
                answers = {faces.identify(picture, face) for faces in alone.values()} - {None}
                found += 1
                known += name in answers
                mistaken += len(answers - {name})
    print(f"\n{condition}: {shown=} {found=} {known=} {mistaken=} of {3 * found}")
    assert known >= least_share_known * shown
    assert mistaken <= 0.05 * 3 * found
