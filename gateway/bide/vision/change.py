"""Change detection on thumbnails, which ignores noise and changes of light."""

from typing import NamedTuple

import numpy as np

from bide.vision.arrays import Thumbnail, Tiles, neighbours

# A greater gain is not a change of light: the lens was covered, or something fills the view.
_MOST_GAIN = 6.0
# In grey levels. In a scene with less contrast, a gain cannot be told from an offset.
_LEAST_CONTRAST = 8
# A tile that changes alone must do so by this many thresholds.
_ALONE = 3
_DRIFT_FRAMES = 32


class Light(NamedTuple):
    gain: float = 1.0
    offset: float = 0.0

    def on(self, grey: Thumbnail) -> Thumbnail:
        return (self.gain * grey + self.offset).clip(0, 255)

    @classmethod
    def between(cls, before: Thumbnail, now: Thumbnail) -> "Light":
        """The change that most tiles share. Medians estimate it, and least squares refine it."""
        usable = (np.minimum(before, now) > 0) & (np.maximum(before, now) < 250)
        if not usable.any():
            return cls()
        before, now = before[usable], now[usable]
        gain = float(np.median(now / before).clip(1 / _MOST_GAIN, _MOST_GAIN))
        guesses = cls(1, float(np.median(now - before))), cls(gain, 0)
        light = min(guesses, key=lambda each: float(np.median(abs(each.on(before) - now))))
        for _ in range(2):
            errors = abs(light.on(before) - now)
            agree = errors <= 3 * np.median(errors) + 1
            x, y = before[agree], now[agree]
            if x.std() < _LEAST_CONTRAST:
                break
            gain = float(((x - x.mean()) * y).mean() / x.var())
            if 1 / _MOST_GAIN <= gain <= _MOST_GAIN:
                light = cls(gain, float(y.mean() - gain * x.mean()))
        return light


def differing(expected: Thumbnail, now: Thumbnail, threshold: float) -> Tiles:
    distance = abs(now - expected)
    over = distance > threshold
    return over & ((neighbours(over) > 1) | (distance > _ALONE * threshold))


class Motion:
    """Compares each tile with how it looked when it last moved, so slow walkers add up."""

    def __init__(self, first: Thumbnail, watched: Tiles) -> None:
        self.background = first
        self._watched = watched

    def look(self, now: Thumbnail, threshold: float) -> Tiles:
        watched = self._watched
        expected = Light.between(self.background[watched], now[watched]).on(self.background)
        # An overexposed tile may have been any amount brighter, so it need not dim with the rest.
        expected = np.where(self.background >= 250, np.maximum(expected, now), expected)
        moved = differing(np.where(watched, expected, now), now, threshold)
        self.background = np.where(moved, now, expected + (now - expected) / _DRIFT_FRAMES)
        return moved
