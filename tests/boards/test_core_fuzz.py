"""The C core on the host, where undefined behaviour and an index out of bounds can trap."""

import random
import subprocess
from pathlib import Path

import pytest

from bide_node.distribution import ONE
from bide_node.gateway_side import Delivery, decode, encode_config, encode_plan
from bide_node.plan import Plan
from bide_node.stopping import Policy
from bide_node.trigger import Trigger
from bide_tools.flash.telosb.build import write_sources
from bide_tools.flash.telosb.config import EXAMPLE, parse_mote
from support import motes
from support.motes.cable import down, messages_in

pytestmark = pytest.mark.full


def mangled_plan(draw):
    plan = Plan([0, 3], Policy(3, draw.choice((0, ONE - 99)), ONE // 3))
    plan.summary_id = draw.randrange(2)
    plan.triggers = [Trigger(1, -1, -900, -999, 2)] * draw.choice((0, 1, 4, 16))
    encoded = bytearray(encode_plan(plan))
    for _ in range(draw.randrange(3)):
        at = draw.randrange(len(encoded))
        encoded[at : at + draw.randrange(2)] = draw.choice((draw.randbytes(1), b"\xff" * 6))
    return bytes(encoded[: draw.choice((None, None, draw.randrange(20)))])


def test_whatever_comes_down_the_line_only_whole_frames_go_up(tmp_path):
    mote, draw = parse_mote(EXAMPLE), random.Random(1)
    write_sources(mote, tmp_path)
    sources = [tmp_path / "bide.c", Path(motes.__file__).with_name("piped.c")]
    checks = ["-O1", "-fsanitize=undefined", "-fsanitize-trap=all", "-I", tmp_path]
    subprocess.run(["clang", *checks, *sources, "-o", tmp_path / "mote"], check=True)
    line = b"".join(
        down(mote.name, encode_config(1, turn // 40, mangled_plan(draw)))
        + draw.randbytes(draw.choice((0, 0, 30)))
        + bytes(draw.randrange(6))
        for turn in range(8000)
    )
    line += down(mote.name, b"\1" * 70_000) + bytes(40_000)
    sent = subprocess.run([tmp_path / "mote"], input=line, capture_output=True, check=True).stdout
    heard = map(decode, set(messages_in(sent)))
    assert len({each.seq for each in heard if isinstance(each, Delivery)}) > 100
