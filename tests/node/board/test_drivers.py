import ast
import re
import subprocess
from pathlib import Path

import pytest

from support.firmware import FAKES, FIRMWARE, on_a_board

STUBS = ".venv/micropython-stubs"
# How a stream in Python is polled; a variable; and a method whose `hold` the stubs leave out.
NOT_IN_STUBS = ("UART.ioctl", "host", "Pin.init")
CHECKS = [
    pytest.param(program, name, id=name.removeprefix("check_"))
    for program in (Path(__file__).with_name(f"{each}_checks.py") for each in ("driver", "wifi"))
    for name in re.findall(r"^def (check_\w+)", program.read_text("utf-8"), re.MULTILINE)
]


@pytest.mark.parametrize(("program", "check"), CHECKS)
def test_on_the_bench(micropython, program, check):
    done = subprocess.run(
        [micropython, program, check], env=on_a_board(), capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stdout + done.stderr


def members(body, prefix=""):
    """Each public name, with its definition: a stub may have several."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from members(node.body, node.name + ".")
        elif isinstance(node, ast.FunctionDef):
            if node.name == "__init__" or not node.name.startswith("_"):
                yield prefix + node.name, node.args
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            yield prefix + ast.unparse(target), node.value and ast.unparse(node.value)


def takes_all_of(stub, fake):
    if not isinstance(fake, ast.arguments):
        return stub == fake
    keywords = {each.arg for each in stub.args + stub.kwonlyargs}
    places = len(stub.posonlyargs + stub.args)
    has_places = stub.vararg or places - len(stub.defaults) <= len(fake.args) <= places
    return has_places and (stub.kwarg or {each.arg for each in fake.kwonlyargs} <= keywords)


@pytest.mark.full
@pytest.mark.parametrize(
    "module", ["machine", "network", "esp32", "onewire", "ds18x20", "dht", "ntptime"]
)
def test_the_fakes_offer_nothing_that_an_esp32_lacks(module):
    subprocess.run(["make", "--silent", STUBS], cwd=FIRMWARE.parent, check=True)
    stub = (FIRMWARE.parent / STUBS / f"{module}.pyi").read_text("utf-8")
    real = list(members(ast.parse(stub.replace("class DHTBase", "class DHT22")).body))
    faked = dict(members(ast.parse((FAKES / f"{module}.py").read_text("utf-8")).body))
    names = [name for name in faked if not name.startswith("_") and name not in NOT_IN_STUBS]
    assert names
    unknown = [
        name
        for name in names
        if not any(each == name and takes_all_of(how, faked[name]) for each, how in real)
    ]
    assert unknown == []
