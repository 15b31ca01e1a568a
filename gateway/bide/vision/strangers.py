"""Follows faces from frame to frame, and fetches each in full to see whether it is registered."""

from dataclasses import dataclass

from bide.vision.arrays import Box, Pixels, merged
from bide.vision.faces import Faces
from bide.vision.frame import Frame

# Someone who looks away for less than this does not raise a second alarm.
_REMEMBERED_MS = 5000
# Identify a changed face again after this long, since another may have taken its place.
_JUDGE_AGAIN_MS = 3000
# Someone who was recognised may turn away for this many times the usual looks.
_PATIENCE_WITH_KNOWN = 4
# A stranger's crop is stored again once it is this many times better.
_BETTER = 1.3


@dataclass
class _Track:
    box: Box
    seen_ms: int
    is_in_view: bool = True
    judged_ms: int | None = None
    was_recognised: bool = False
    # Close looks in a row that matched nobody.
    misses: int = 0
    crop: Pixels | None = None
    merit: float = 0
    kept_merit: float = 0


class Strangers:
    def __init__(self, faces: Faces, looks: int) -> None:
        self._faces = faces
        self._looks = looks
        self._tracks: list[_Track] = []

    def __call__(self, frame: Frame) -> dict[str, float]:
        self._follow(frame)
        in_view = [track for track in self._tracks if track.is_in_view]
        for track in in_view:
            if self._needs_look(track, frame):
                self._judge(track, frame)
        strangers = [track for track in self._tracks if self._is_stranger(track)]
        better = [track for track in strangers if track.merit > _BETTER * track.kept_merit]
        if better and (best := min(better, key=lambda track: track.kept_merit)).crop is not None:
            best.kept_merit = best.merit
            frame.keep("strangers", best.crop)
        frame.found["faces"] = [track.box for track in in_view]
        frame.found["strangers"] = [track.box for track in strangers if track.is_in_view]
        return {"faces": len(frame.found["faces"]), "strangers": len(strangers)}

    def _follow(self, frame: Frame) -> None:
        """Update the tracks. A face stays in view while its part of the picture is unchanged."""
        regions = list(frame.changes)
        for track in self._tracks:
            if any(track.box.within(change).area for change in frame.changes):
                track.is_in_view = False
                regions.append(track.box)
        for region in merged([_with_room(box, frame, 4) for box in regions]):
            for face in self._faces.find(frame.rgb(region)):
                box = Box(*face.box).moved(region.x, region.y)
                if frame.is_watched(box):
                    track = self._track_at(box, frame.time_ms)
                    track.box, track.is_in_view = box, True
        for track in self._tracks:
            if track.is_in_view:
                track.seen_ms = frame.time_ms
        self._tracks = [
            track for track in self._tracks if abs(frame.time_ms - track.seen_ms) <= _REMEMBERED_MS
        ]

    def _track_at(self, box: Box, time_ms: int) -> _Track:
        reach = box.grown(box.width, box.height)
        near = [
            track
            for track in self._tracks
            if track.box.within(box if track.is_in_view else reach).area
            and not (track.is_in_view and track.box.overlap(box) < 0.3)
        ]
        if near:
            return max(near, key=lambda track: track.box.overlap(box))
        self._tracks.append(_Track(box, time_ms))
        return self._tracks[-1]

    def _is_stranger(self, track: _Track) -> bool:
        return track.misses >= self._looks * (_PATIENCE_WITH_KNOWN if track.was_recognised else 1)

    def _needs_look(self, track: _Track, frame: Frame) -> bool:
        if track.judged_ms is None or (track.misses and not self._is_stranger(track)):
            return True
        has_changed = any(track.box.within(change).area for change in frame.changes)
        return has_changed and abs(frame.time_ms - track.judged_ms) >= _JUDGE_AGAIN_MS

    def _judge(self, track: _Track, frame: Frame) -> None:
        region = _with_room(track.box, frame, 2)
        if not frame.fetch(region):
            return
        picture, expected = frame.rgb(region), track.box.moved(-region.x, -region.y)
        found = self._faces.find(picture)
        face = max(found, key=lambda each: expected.overlap(Box(*each.box)), default=None)
        if face is None:
            # Full detail shows that there is none, so it is not fetched again until it changes.
            track.is_in_view = False
            return
        track.judged_ms = frame.time_ms
        if self._faces.identify(picture, face):
            track.was_recognised, track.misses, track.merit, track.kept_merit = True, 0, 0, 0
            return
        track.misses += 1
        if (merit := face.score * face.box[2]) > track.merit:
            track.crop, track.merit = picture, merit


def _with_room(box: Box, frame: Frame, parts: int) -> Box:
    """The box, grown on each side by 1/`parts` of its size."""
    return box.grown(box.width // parts + 8, box.height // parts + 8).within(frame.whole)
