"""A pack does what its modules did, and what only the host needs never reaches a board."""

import subprocess
import sys
from importlib import import_module

import pytest

from bide_node.port.driver_spec import DriverSpec
from bide_tools.flash.bundle import build
from bide_tools.flash.linker import link
from bide_tools.flash.modules import whole_firmware
from bide_tools.flash.node import load_node
from bide_tools.flash.profiles import load_profile
from bide_tools.flash.sensors import DRIVERS
from bide_tools.flash.strip import strip_for_board
from support.flashing.nodes import node_file

MODULES = {
    "bide_node": "",
    "bide_node.limits": """
ON_HOST = True
MOST = (1 << 4) - 1
LEAST = -MOST
NAMES = ("a", "b")
""",
    "bide_node.left": """
import time
from bide_node.limits import LEAST, ON_HOST
_HIDDEN = "left"
def frame(): return _HIDDEN
def min(*_): return "not the built-in"
def _same(): return LEAST**2, "LEAST", time.__name__
if ON_HOST:
    def frame(): return "host"
class Both:
    _HIDDEN = 1
    inner = _HIDDEN
    def outer(self): return _HIDDEN
""",
    "bide_node.right": """
from math import floor as time
from bide_node import left
from bide_node.left import _same as theirs
_HIDDEN, count = "right", 0
def _same(_HIDDEN=_HIDDEN): return _HIDDEN, time(2.5), min(1, 2)
def report():
    global count
    count += 1
    frame = [_HIDDEN for _HIDDEN in "xy"], _HIDDEN, (lambda time: time)(3)
    return frame, left.frame(), left.min(), _same(), _same(_HIDDEN=5), theirs(), count
def later():
    from bide_node import late
    from bide_node.late import STEP, frame
    return late.frame(), frame(), late.STEP, STEP, left.Both.inner, left.Both().outer()
""",
    "bide_node.late": """
from bide_node import left
from bide_node.limits import MOST, NAMES
STEP = MOST + 1
print("loaded late")
def frame(): return left.frame(), NAMES
""",
    "start": "from bide_node.right import later, report\nprint(report())\nprint(later())",
}


def packs(modules=MODULES, exported=()):
    trees = {name: strip_for_board(source) for name, source in modules.items()}
    return link(trees, {"start": ["start"]}, exported)


def run(folder, files, program="import start"):
    for name, source in files.items():
        path = folder / ("bide_node/__init__" if name == "bide_node" else name.replace(".", "/"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".py").write_text(source.replace("ON_HOST = True", "ON_HOST = False"))
    return subprocess.check_output([sys.executable, "-S", "-c", program], cwd=folder, text=True)


def test_names_that_clash_or_are_hidden_keep_their_meaning(tmp_path):
    linked = packs()
    assert list(linked) == ["start", "bide_late"]
    assert "MOST" not in "".join(linked.values())
    printed = run(tmp_path / "linked", linked)
    assert printed == run(tmp_path / "plain", MODULES)
    assert printed.splitlines()[1] == "loaded late"


def test_a_users_driver_can_import_a_packed_module(tmp_path):
    exported = ["bide_node", "bide_node.left", "bide_node.limits"]
    program = (
        "import start, bide_node.left; from bide_node.limits import MOST, NAMES\n"
        "print(bide_node.left.min(), MOST, NAMES)"
    )
    printed = run(tmp_path, packs(exported=exported), program)
    assert printed.endswith("not the built-in 15 ('a', 'b')\n")


def test_a_name_that_no_module_has_is_found_at_once():
    with pytest.raises(NameError, match=r"bide_node\.left has no 'typo'"):
        packs(MODULES | {"start": "from bide_node import left\nleft.typo()"})


def test_a_swap_keeps_the_form_that_allocates_nothing():
    assert packs({"start": "a, b = b, a if a else 1"})["start"].strip() == "a, b = b, a if a else 1"


@pytest.mark.parametrize("name", DRIVERS.values())
def test_a_driver_has_a_spec(name):
    assert issubclass(import_module(name).Spec, DriverSpec)


def test_a_drivers_spec_is_for_the_host_alone(tmp_path):
    compiled = b"".join(build(load_node(node_file(tmp_path), load_profile("esp32"))).values())
    assert b"convert_temp" in compiled
    assert b"Spec" not in compiled
    assert "bide_node/port/driver_spec.py" not in whole_firmware()
