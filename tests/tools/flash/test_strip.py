"""What only the host needs never reaches a board."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

from bide_node.port.driver_spec import DriverSpec
from bide_tools.flash.bundle import compile_module
from bide_tools.flash.modules import whole_firmware
from bide_tools.flash.sensors import DRIVERS
from bide_tools.flash.strip import strip_for_board

SOURCE = """
from bide_node.channel import MISSING as ABSENT, Channel
from bide_node.limits import MAX_TRIGGERS, ON_HOST, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

def limits(other):
    if ON_HOST:
        print("host")
    else:
        print("MAX_TRIGGERS", MAX_TRIGGERS, other.MAX_TRIGGERS, -ABSENT)
"""
STRIPPED = """
from bide_node.channel import Channel

def limits(other):
    print("MAX_TRIGGERS", 16, other.MAX_TRIGGERS, -4194304)
"""


def statements(source):
    return [ast.dump(each) for each in ast.parse(source).body if not isinstance(each, ast.Pass)]


def test_constants_are_inlined_but_strings_and_attributes_are_left_alone():
    assert statements(strip_for_board(SOURCE)) == statements(STRIPPED)


@pytest.mark.parametrize("name", DRIVERS.values())
def test_a_drivers_spec_is_for_the_host_alone(name):
    driver = import_module(name)
    assert issubclass(driver.Spec, DriverSpec)
    compiled = compile_module(Path(driver.__file__), "xtensawin")
    assert b"sensors" in compiled
    assert b"Spec" not in compiled
    assert "bide_node/port/driver_spec.py" not in whole_firmware()


def test_a_swap_keeps_the_form_that_allocates_nothing():
    assert strip_for_board("a, b = b, a if a else 1") == "a, b = b, a if a else 1"
