"""Parses JSON as devices write it, with NaN and infinity, and follows JSON paths."""

import json
import re

import msgspec

from bide.inputs.limits import MAX_JSON_DEPTH
from bide.inputs.problems import UnreadableError

# MicroPython and printf write nan and inf in lower case. Strings are matched so as to skip them.
_NOT_FINITE = re.compile(r'"(?:[^"\\]|\\.)*+"?|\b(?:(-?nan)|(inf))\b', re.DOTALL)
_PATH = re.compile(r"""\.?([^.\[\]]+)|\[(\d{1,9})\]|\[['"](.+?)['"]\]""")


def load_json(text: str) -> object:
    value = _parse(text)
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        check_depth(value)
    return value


def check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        nested = (item for item in level if isinstance(item, dict | list))
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise UnreadableError("nested too deeply")


def _parse(text: str) -> object:
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            # The slower parser takes NaN and Infinity, and says better what is wrong.
            return json.loads(_NOT_FINITE.sub(_respell, text))
    except json.JSONDecodeError as error:
        raise UnreadableError("malformed JSON", f"{error.msg}: column {error.colno}") from None
    except (RecursionError, ValueError):
        raise UnreadableError("malformed JSON", "too deep, too long or not text") from None


def _respell(match: re.Match[str]) -> str:
    return "NaN" if match[1] else "Infinity" if match[2] else match[0]


def parse_path(path: str) -> list[str]:
    """The steps of "a.b[0]", "$.a.b.0" or "a['x.y']"."""
    rest = path.removeprefix("$")
    steps = list(_PATH.finditer(rest))
    if not steps or "".join(step[0] for step in steps) != rest:
        raise ValueError(f"{path!r} is not a JSON path; write one like 'data.probes[0].value'")
    return [step[1] or step[2] or step[3] for step in steps]


def follow(body: object, *steps: str) -> object:
    """What lies at the end of these steps, or None."""
    for step in steps:
        if isinstance(body, dict):
            body = body.get(step)
        elif isinstance(body, list) and step.isdecimal() and int(step) < len(body):
            body = body[int(step)]
        else:
            return None
    return body
