"""Every command, argument and flag of the release.

commands.json is what `commands` gave on commit 3a4ba2c. It is never made again.
"""

import math

import pytest
import typer

from bide_tools.cli import app
from support.additions import changes, released

RELEASED = released("commands.json")


def commands(command, name="bide"):
    found = {name: parameters(command)}
    for word, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{name} {word}")
    return found


def parameters(command):
    """Arguments by their position, and flags under each of their spellings."""
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    found = {f"argument {place}": describe(each) for place, each in enumerate(arguments, 1)}
    for flag in command.params:
        if flag not in arguments:
            found |= dict.fromkeys(flag.opts + flag.secondary_opts, describe(flag))
    return found


def describe(parameter):
    default = parameter.default
    facts = {
        "takes": takes(parameter.type),
        "default": None if default is None else str(getattr(default, "value", default)),
        "values": parameter.nargs,
        "required": parameter.required,
        "min": getattr(parameter.type, "min", None),
        "max": getattr(parameter.type, "max", None),
    }
    if parameter.multiple:
        facts["repeats"] = True
    if parameter.envvar:
        facts["variable"] = parameter.envvar
    return facts


def takes(kind):
    """The choices, or else the type. Any text can name a file, so a path counts as text."""
    if hasattr(kind, "choices"):
        return {str(getattr(each, "value", each)): True for each in kind.choices}
    return next((name for name in ("bool", "int", "float") if kind.name.startswith(name)), "text")


def demands(facts):
    """Takes out what may be relaxed: whether it is required, and its lowest and highest values."""
    required, low, high = facts.pop("required"), facts.pop("min"), facts.pop("max")
    return required, -math.inf if low is None else low, math.inf if high is None else high


@pytest.fixture(scope="module")
def today():
    return commands(typer.main.get_command(app))


@pytest.mark.parametrize("command", RELEASED)
def test_a_released_command_takes_what_it_took(command, today):
    old, new = RELEASED[command], today[command]
    for name, facts in old.items():
        assert name in new
        before, now = dict(facts), dict(new[name])
        was_required, old_low, old_high = demands(before)
        is_required, low, high = demands(now)
        assert changes(before, now, name) == []
        assert was_required or not is_required, name
        assert low <= old_low and old_high <= high, name
    assert [name for name in new if name not in old and new[name]["required"]] == []
