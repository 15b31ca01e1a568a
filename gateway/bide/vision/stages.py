"""Makes the chain of stages that the configuration names, Bide's own and the user's."""

import importlib
import runpy
from collections.abc import Callable
from pathlib import Path

from bide.errors import UsageError, suggest
from bide.vision.config import CamerasConfig
from bide.vision.faces import FacesConfig, load_faces
from bide.vision.frame import Stage
from bide.vision.persons.hog import Hog
from bide.vision.persons.network import Network
from bide.vision.persons.tracker import Persons
from bide.vision.strangers import Strangers

Maker = Callable[[], Stage]


def load_stages(config: CamerasConfig, folder: Path) -> dict[str, Maker]:
    """A maker for each stage, to be called for each camera. Paths count from `folder`."""
    makers = {}
    for name in config.chain:
        try:
            makers[name] = _load(name, config, folder)
        except UsageError as error:
            raise UsageError(f"cameras: the stage {name!r}: {error}") from None
    return makers


def _load(name: str, config: CamerasConfig, folder: Path) -> Maker:
    if name == "persons":
        model = config.person_model
        detector = Network(model, folder) if model else Hog(config.person_confidence)
        return lambda: Persons(detector)
    if name == "faces":
        faces = load_faces(config.faces or FacesConfig(), folder)
        return lambda: Strangers(faces, config.stranger_looks)
    place, _, attribute = name.rpartition(":")
    file = folder / Path(place).expanduser() if place.endswith(".py") else None
    if file and not file.is_file():
        raise UsageError(f"cannot load {place}: there is no file {file.absolute()}")
    try:
        names = runpy.run_path(str(file)) if file else vars(importlib.import_module(place))
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {place}: {describe(error)}") from None
    stage = names.get(attribute)
    if not callable(stage):
        known = (key for key, value in names.items() if callable(value))
        raise UsageError(f"{place} has no such function or class; {suggest(attribute, known)}")
    return stage if isinstance(stage, type) else lambda: stage


def describe(error: BaseException) -> str:
    """What went wrong in a user's code, and the last line that it got to."""
    place, step = "", error.__traceback__
    while step:
        if not (file := step.tb_frame.f_code.co_filename).startswith("<"):
            place = f" ({Path(file).name}, line {step.tb_lineno})"
        step = step.tb_next
    return f"{type(error).__name__}: {error}{place}"
