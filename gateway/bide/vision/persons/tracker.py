"""The `persons` stage. It follows detections from frame to frame, since single ones flicker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from bide.vision.arrays import Box
from bide.vision.frame import Frame

# Two boxes that share this much of the smaller are one person.
_SAME_PERSON = 0.65
# A detection that is not sure counts once it has been made in this many frames.
_CONFIRMING_FRAMES = 3
# A person who is missed in more frames in a row than this has gone.
_MOST_MISSES = 2


class Detection(NamedTuple):
    box: Box
    # Whether it counts at once, without being confirmed by later frames.
    is_sure: bool


# Searches the given patches of a frame, and gives the surest detection first.
Detector = Callable[[Frame, list[Box]], list[Detection]]


@dataclass(eq=False)
class _Track:
    """What may be one person, and how often the detector has found them."""

    box: Box
    hits: int = 0
    misses: int = 0
    is_confirmed: bool = False


class Persons:
    """Counts the people that one camera sees."""

    def __init__(self, detect: Detector) -> None:
        self._detect = detect
        self._tracks: list[_Track] = []

    def __call__(self, frame: Frame) -> dict[str, float]:
        counted = {track for track in self._tracks if track.is_confirmed}
        # A confirmed person is still there if that part of the picture has not changed.
        kept = [track for track in self._tracks if _stands_still(track, frame)]
        unsettled = [track for track in self._tracks if track not in kept]
        patches = frame.changes + [track.box for track in unsettled]
        for box, is_sure in self._detect(frame, patches) if patches else ():
            if not frame.is_watched(box) or any(_are_one(box, each.box) for each in kept):
                continue
            track = _take_nearest(unsettled, box)
            if not (track or is_sure or frame.is_occupied(box)):
                # A weak detection on the background would be made again in every frame.
                continue
            track = track or _Track(box)
            track.box, track.hits, track.misses = box, track.hits + 1, 0
            track.is_confirmed |= is_sure or track.hits >= _CONFIRMING_FRAMES
            kept.append(track)
        for track in unsettled:
            track.misses += 1
            is_duplicate = any(_are_one(track.box, each.box) for each in kept)
            if track.misses <= _MOST_MISSES and frame.is_occupied(track.box) and not is_duplicate:
                kept.append(track)
        self._tracks = kept
        people = [track for track in kept if track.is_confirmed]
        if len(people) > len(counted):
            newcomer = next(track for track in people if track not in counted)
            frame.keep("persons", frame.rgb(newcomer.box))
        frame.found["persons"] = [track.box for track in people]
        return {"persons": len(people)}


def _stands_still(track: _Track, frame: Frame) -> bool:
    is_changed = any(track.box.within(change).area for change in frame.changes)
    return track.is_confirmed and not track.misses and not is_changed


def _take_nearest(tracks: list[_Track], box: Box) -> _Track | None:
    """Remove and return the track that could most easily have walked to this box."""
    reach = box.grown(box.width, 0)
    near = [track for track in tracks if track.box.within(reach).area]
    nearest = max(near, key=lambda each: (each.box.overlap(box), each.hits), default=None)
    if nearest:
        tracks.remove(nearest)
    return nearest


def _are_one(box: Box, other: Box) -> bool:
    return box.within(other).area >= _SAME_PERSON * min(box.area, other.area)
