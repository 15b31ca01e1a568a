"""What a source advertises of itself, or the configuration says of it."""

import math
from collections.abc import Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from bide_node.limits import HOLDS_FRAMES, PROTOCOL_TRAIT, VERSION_TRAIT


class Traits(Struct, frozen=True, omit_defaults=True):
    type: str | None = None
    # It covers what lies within `range` of its place.
    x: float | None = None
    y: float | None = None
    range: float | None = None
    accuracy: float | None = None
    # The share of its readings that are unusable, until that has been measured.
    loss: float | None = None
    # What it costs while awake, in any unit that all sources share.
    energy: float | None = None
    # How many queries it can serve.
    capacity: int | None = None
    resolution: int | None = None
    # What its field `battery` reads, where that is not a percentage.
    battery_empty: float | None = None
    battery_full: float | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if isinstance(value, float | int):
                if not abs(value) <= 1e12:
                    raise ValueError(f"{name}: expected a finite number")
                if value < 0 and name not in ("x", "y"):
                    raise ValueError(f"{name}: expected 0 or more")
        if (self.loss or 0) > 1:
            raise ValueError("loss: expected a share from 0 to 1, as in 0.05")

    def overridden_by(self, later: "Traits") -> "Traits":
        given = {name: value for name, value in asdict(later).items() if value is not None}
        return replace(self, **given) if given else self

    def reach_beyond(self, x: float, y: float) -> float:
        """How far its coverage goes past this point; negative if it falls short."""
        if self.x is None or self.y is None or self.range is None:
            return -math.inf
        return self.range - math.hypot(x - self.x, y - self.y)


def read_traits(texts: Mapping[str, str]) -> tuple[Traits, dict[str, str], list[str]]:
    """A node's traits, the tags that its other names give, and what could not be read."""
    traits, tags, problems = Traits(), {}, []
    for name, text in texts.items():
        if not (name + text).isprintable():
            problems.append("a trait has a control character")
        elif name in (HOLDS_FRAMES, PROTOCOL_TRAIT, VERSION_TRAIT):
            # The firmware adds these. They belong to the session, and describe no source.
            continue
        elif name not in Traits.__struct_fields__:
            tags[name.lower()] = text
        else:
            try:
                traits = traits.overridden_by(msgspec.convert({name: text}, Traits, strict=False))
            except msgspec.ValidationError:
                problems.append(f"{name} cannot be {text!r}")
    return traits, tags, problems
