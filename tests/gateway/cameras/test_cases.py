"""Faults that people report of other motion detectors."""

import numpy as np
import pytest

from bide_tools.simulate.scene import with_noise
from bide_tools.simulate.video import luma_of
from support.cameras import jpeg, luma, pair, texture, with_patch


def flat(grey):
    return np.full((64, 96, 3), grey, np.uint8)


def fetched(outcome):
    return outcome.view.levels > 1


def test_a_jpeg_that_is_cut_short_is_refused_and_leaves_the_background():
    joined, frame, moved = pair(), jpeg(texture()), jpeg(with_patch(texture()))
    before = joined.step(frame)
    assert joined.step(moved[: len(moved) * 6 // 10]) is None
    assert (joined.receiver.refused, joined.receiver.last_refusal) == (1, "it is cut short")
    after = joined.step(frame)
    assert after.values == {"motion": 0}
    assert not fetched(after).any()
    assert np.array_equal(after.view.image, before.view.image)


@pytest.mark.parametrize("padding", [bytes(700), b"\xff" * 9, b"old \xff\xd9 frame"])
def test_a_whole_jpeg_with_padding_is_accepted(padding):
    frame = jpeg(texture())
    assert np.array_equal(luma(pair().step(frame + padding, None, 96)), luma_of(frame))


def test_a_tile_of_frame_7_is_never_joined_to_thumbnail_8():
    joined, everywhere = pair(), np.ones((8, 12), bool)
    fetcher, frames = joined.analysis.fetcher, [jpeg(texture(seed=at)) for at in range(1, 9)]
    seventh = [joined.capture(frame) for frame in frames[:7]][-1]
    receive, joined.receive = joined.receive, lambda: None
    assert not fetcher.fetch(seventh, everywhere, 3).any()
    late, joined.receive = list(iter(receive, None)), receive
    eighth = joined.capture(frames[7])
    assert (seventh.frame, eighth.frame) == (7, 8)

    # Even with the numbers of the requests that are now waiting, as after a gateway's restart.
    fetcher = type(fetcher)(joined)
    arrivals = iter(late)
    joined.receive = lambda: next(arrivals, None)
    assert not fetcher.fetch(eighth, everywhere, 3).any()
    assert (fetcher.stray, eighth.levels.max()) == (len(late), 1)
    joined.receive = receive
    list(iter(receive, None))
    assert np.array_equal(luma(joined.analysis.analyse(eighth, 96)), luma_of(frames[7]))


def test_the_lights_coming_on_are_no_motion():
    joined = pair()
    joined.step(jpeg(flat(60)))
    outcome = joined.step(jpeg(flat(120)))
    assert outcome.values == {"motion": 0}
    assert abs(luma(outcome).astype(int) - 120).max() <= 1


def test_a_patch_that_comes_with_the_lights_is_all_that_moves():
    changes = []
    joined = pair(stages={"spy": lambda: lambda frame: changes.append(frame.changes)})
    joined.step(jpeg(flat(60)))
    outcome = joined.step(jpeg(with_patch(flat(120), 32, 16, 16)))
    assert outcome.values == {"motion": 1}
    # With one tile around it, for its outline.
    assert changes[1] == [(24, 8, 32, 32)]
    assert fetched(outcome)[1:5, 3:7].all()
    assert not fetched(outcome)[:, 11].any()


@pytest.mark.parametrize(("gain", "offset"), [(1.4, 0), (0.5, 0), (1, -35), (0.8, 30)])
def test_a_change_of_exposure_is_no_motion(gain, offset):
    joined = pair()
    joined.step(jpeg(texture()))
    relit = (texture() * float(gain) + offset).clip(0, 255).astype(np.uint8)
    assert joined.step(jpeg(relit)).values == {"motion": 0}


@pytest.mark.parametrize("noise", [3, 20])
def test_noise_is_no_motion_and_hides_none(noise):
    joined, picture = pair(), texture(160, 120)
    outcomes = [joined.step(jpeg(with_noise(picture, noise, seed))) for seed in range(8)]
    assert not any(each.values["motion"] for each in outcomes)
    assert joined.step(jpeg(with_noise(with_patch(picture), noise, 9))).values["motion"]


def test_a_slow_walker_adds_up():
    joined = pair()
    greys = range(100, 130, 2)
    outcomes = [joined.step(jpeg(with_patch(flat(100), grey=grey))) for grey in greys]
    assert [each.values["motion"] for each in outcomes[:3]] == [0, 0, 0]
    assert any(each.values["motion"] for each in outcomes)
