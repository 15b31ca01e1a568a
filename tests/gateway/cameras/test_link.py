"""Messages that are lost, repeated or damaged."""

import random

import numpy as np
import pytest

from bide_node.camera import wire
from bide_node.camera.agent import CameraAgent
from bide_node.codec import WireError, seal
from bide_tools.simulate.video import luma_of
from support.cameras import jpeg, luma, pair, texture, with_patch

EMPTY, BUSY = jpeg(texture()), jpeg(with_patch(texture()))


def meddle(joined, change):
    """`change` takes a message, and gives those that arrive in its place."""
    receive, waiting = joined.receive, []

    def meddled():
        while not waiting and (message := receive()):
            waiting.extend(change(message))
        return waiting.pop(0) if waiting else None

    joined.receive = meddled


def test_a_lost_thumbnail_is_made_good():
    joined = pair()
    joined.step(EMPTY)
    joined.node.offer(BUSY)
    assert joined.node.next_message()
    assert joined.step(BUSY) is None
    outcome = joined.step(BUSY, None, 96)
    assert (joined.receiver.restarts, outcome.values["motion"]) == (1, 1)
    assert np.array_equal(luma(outcome), luma_of(BUSY))


def test_repeated_messages_change_nothing():
    joined = pair()
    meddle(joined, lambda message: [message, message])
    for frame in (jpeg(texture(320, 240, seed), quality=98) for seed in (0, 1)):
        capture = joined.capture(frame)
        joined.analysis.fetcher.fetch(capture, np.ones((30, 40), bool), 2)
        assert np.array_equal(luma(joined.analysis.analyse(capture, 320)), luma_of(frame))
        list(iter(joined.receive, None))


def test_tiles_that_are_lost_are_shed_and_asked_for_with_the_next_frame():
    seen, is_losing = [], False
    joined = pair(stages={"spy": lambda: lambda frame: seen.append(frame.changes)})
    meddle(joined, lambda each: [] if is_losing and each[0] & 0xF == wire.TILES else [each])
    joined.step(EMPTY)
    is_losing = True
    outcome = joined.step(BUSY)
    assert (outcome.is_shed, outcome.values, len(seen)) == (True, {"motion": 1}, 1)
    assert luma(outcome)[28, 44] > 230
    is_losing = False
    assert not joined.step(BUSY).is_shed
    assert seen[1]


def test_an_expired_frame_is_shed():
    joined = pair({"ring": 1})
    old = joined.capture(EMPTY)
    joined.capture(BUSY)
    assert joined.analysis.analyse(old).is_shed
    assert joined.analysis.fetcher.expired


def test_a_reboot_is_no_motion_and_a_new_size_starts_afresh():
    joined = pair()
    joined.step(EMPTY)
    joined.node = CameraAgent(7, {})
    outcome = joined.step(EMPTY)
    assert (outcome.values["motion"], outcome.view.levels.max()) == (0, 1)
    assert joined.step(jpeg(texture(48, 40))).view.image.shape == (40, 48, 3)


@pytest.mark.parametrize("is_raw", [False, True])
def test_damage_under_a_good_checksum_raises_nothing_but_wire_errors(is_raw):
    chance, refused = random.Random(0), 0

    def damage(message):
        body = bytearray(message[5:-4])
        if chance.random() < 0.3:
            body[min(chance.randrange(len(body)), chance.randrange(len(body)))] = chance.randrange(
                256
            )
        return [seal(message[0] & 0xF, int.from_bytes(message[1:5], "big"), (), body)]

    for _ in range(40):
        joined = pair({"format": "grey" if is_raw else "jpeg"})
        meddle(joined, damage)
        for picture in (texture(48, 32), with_patch(texture(48, 32), 8, 8)):
            frame = (picture[..., 0].tobytes(), (48, 32)) if is_raw else (jpeg(picture), None)
            try:
                joined.step(*frame, 48)
            except WireError:
                refused += 1
                break
        refused += joined.analysis.fetcher.damaged
    assert refused > 10
