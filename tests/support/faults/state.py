"""Finds state that a restart has lost, by comparing two engines attribute by attribute."""

from collections import deque
from datetime import tzinfo
from enum import Enum
from functools import cache, cached_property, partial
from types import BuiltinFunctionType, FunctionType, MethodType

from msgspec import Struct

from bide.core.history import History, SampleLog
from bide.core.timers import Timers
from bide.query.plan import Plan
from bide.records import Sample
from bide.service.store.redo import Intercepted
from bide.settings import Settings

_VALUES = {str, bytes, int, float, bool, type(None)}
# These are never changed, or hold nothing of the engine's.
_CONSTANTS = (Plan, Settings, Enum, tzinfo, type)
_OUTSIDE = (History, SampleLog, Intercepted, FunctionType, BuiltinFunctionType, MethodType, partial)


def assert_same_state(running, restored):
    if path := _difference(running, restored, {}):
        *steps, what = path
        raise AssertionError(
            f"a restart changed engine{''.join(steps)}: {what}."
            " Save it, or list it in UNSAVED if it is only a cache."
        )


def _difference(old, new, seen):
    """The path to the first difference and a description of it, or None."""
    kind = type(old)
    if kind in _VALUES or isinstance(old, _CONSTANTS):
        is_same = old == new or (old != old and new != new)
        return None if is_same else [f"{old!r} became {new!r}"]
    if isinstance(old, _OUTSIDE):
        return None
    if kind is not type(new):
        return [f"a {kind.__name__} became a {type(new).__name__}"]
    if _is_mutable(old):
        if id(old) in seen:
            return None if seen[id(old)][1] is new else ["a shared object became two"]
        seen[id(old)] = old, new
    before, after = _children(old), _children(new)
    if len(before) != len(after):
        return [f"{[key for key, _ in before]} became {[key for key, _ in after]}"[:300]]
    for (key, child), (new_key, new_child) in zip(before, after, strict=True):
        if child is new_child and key is new_key and type(child) in _VALUES:
            continue
        if path := _difference(key, new_key, seen) or _difference(child, new_child, seen):
            return [f"[{key!r}]" if isinstance(old, dict | list | tuple) else f".{key}", *path]
    return None


def _is_mutable(part):
    """Samples and plain containers are left out. Parts share those that none of them changes."""
    if isinstance(part, Struct):
        return not (part.__struct_config__.frozen or isinstance(part, Sample))
    is_frozen = getattr(getattr(part, "__dataclass_params__", None), "frozen", False)
    return not (is_frozen or isinstance(part, tuple | list | dict | set | frozenset))


def _children(part):
    if isinstance(part, dict):
        return list(part.items())
    if isinstance(part, set | frozenset):
        return list(enumerate(sorted(part, key=repr)))
    if isinstance(part, list | tuple | deque):
        return list(enumerate(part))
    if isinstance(part, Timers):
        return list(enumerate(part.save()))
    slots, exempt = _layout(type(part))
    if not (slots or hasattr(part, "__dict__")):
        return [("repr", repr(part))]
    names = sorted({*slots, *getattr(part, "__dict__", ())} - exempt, reverse=True)
    return [(name, getattr(part, name, None)) for name in names]


@cache
def _layout(kind):
    slots = {name for each in kind.__mro__ for name in vars(each).get("__slots__", ())}
    exempt = {name for each in kind.__mro__ for name in vars(each).get("UNSAVED", ())}
    exempt |= {name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property)}
    return slots | set(getattr(kind, "__struct_fields__", ())), exempt
