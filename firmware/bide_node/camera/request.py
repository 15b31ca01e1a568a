"""The gateway's request for some tiles of one frame, from one level up to another."""

from bide_node.camera.wire import DETAILS, Layout
from bide_node.codec import Reader, malformed


class Request:
    """A decoded request, and how much of it has been served."""

    def __init__(self, reader: Reader, layout: Layout, levels: int, is_independent: bool) -> None:
        self.layout = layout
        self.number, self.frame = reader.number(), reader.number(1)
        colour = reader.number(0, levels if layout.has_colour else 0)
        have = reader.number(0, levels)
        want = reader.number(have if colour else have + 1, levels)
        values = [layout.values_at(detail) for detail in DETAILS[levels]]
        self.served = 0
        asked = []
        end = 0
        while reader.more():
            first = end + reader.number()
            end = first + reader.number(1)
            asked.append((first, end))
        # The coding loops do not check that a block exists.
        if end > layout.tiles:
            raise malformed("it asks for tiles beyond the frame")
        band = 0 if is_independent else values[have], values[want]
        # The blocks still to be served and their values, with the next run last.
        self.runs = [(first, end, band) for first, end in asked if want > have]
        if colour:
            groups, band = _groups(asked, layout), (0, values[colour])
            for at in (layout.tiles, layout.tiles + layout.groups):
                self.runs += [(at + first, at + end, band) for first, end in groups]
        self.runs.reverse()


def _groups(tiles: "list[tuple[int, int]]", layout: Layout) -> "list[tuple[int, int]]":
    """The runs of chroma blocks that cover these runs of tiles, each block once and in order."""
    columns, across = layout.columns, layout.across
    spans = []
    for first, end in tiles:
        for row in range(first // columns, (end - 1) // columns + 1):
            left, right = max(0, first - row * columns), min(columns, end - row * columns)
            at = row // layout.down * (columns // across)
            spans.append((at + left // across, at + (right - 1) // across + 1))
    runs: list[tuple[int, int]] = []
    for first, end in sorted(spans):
        if runs and first <= runs[-1][1]:
            runs[-1] = runs[-1][0], max(end, runs[-1][1])
        else:
            runs.append((first, end))
    return runs
