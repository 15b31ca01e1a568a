"""The loops over every byte, block or tile, for interpreters that lack viper.

A loop that writes takes `out` and a `cursor` of three numbers: the bits written so far, a value
that the loop carries between calls, and the bit at which to stop. It returns the block or tile
that it has reached.
"""

from bide_node.camera.huffman import END_OF_BLOCK
from bide_node.camera.wire import DIFFERENCE_ORDER, MID_GREY, REMAINDER_ORDER, SKIP_ORDER
from bide_node.codec import zigzag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

    Numbers = array[int]


def unstuff(at: int, length: int, source: memoryview, end: int, out: bytearray) -> int:
    """Copy a scan without the zeros that follow each 0xFF. Give its length, or -1 with no end."""
    while at + 1 < end:
        byte, marker = source[at], source[at + 1]
        at += 1
        if byte != 0xFF:
            out[length] = byte
            length += 1
        elif marker == 0xD9:
            return length
        elif marker != 0xFF:
            if marker and marker & 0xF8 != 0xD0:
                break
            out[length], out[length + 1] = byte, marker
            length += 2 if marker else 1
            at += 1
    return -1


def scan(at: int, entry: int, data: bytearray, tables: "Numbers", plan: "Numbers",
         places: "Numbers", starts: "Numbers", means: "Numbers", end: int) -> bool:  # fmt: skip
    """Note each block's DC value and the bit at which its AC values start. False if damaged.

    `plan` is the number of groups (MCUs), the blocks in one and the groups between restarts; room
    for each plane's last DC value; and for each block of a group, its plane and its two tables.
    """
    groups, size, interval = plan[:3]
    for block in range(groups * size):
        if not block % (interval * size):
            if block:
                byte, marker = at + 7 >> 3, 0xD0 + (block // (interval * size) - 1 & 7)
                at = byte + 2 << 3
                if at > end or data[byte] != 0xFF or data[byte + 1] != marker:
                    return False
            plan[3] = plan[4] = plan[5] = MID_GREY
        part = 6 + block % size * 3
        last, dc, ac = 3 + plan[part], plan[part + 1], plan[part + 2]
        bits = _take(data, at, 16)
        entry = tables[dc + (bits >> 6)]
        if not entry & 31:
            entry = tables[dc + entry + (bits & 63)]
        at += entry & 31
        if length := entry >> 5 & 15:
            bits = _take(data, at - length, length)
            plan[last] += bits if bits >> length - 1 else bits + 1 - (1 << length)
        if not (entry and 0 <= plan[last] < 2 * MID_GREY):
            return False
        means[places[block]], starts[places[block]] = plan[last], at
        at, position = _skip_codes(data, tables, ac, at, 1, 64)
        if at > end or not (position == 64 or position > END_OF_BLOCK):
            return False
    return end - at < 8


def changes(tile: int, means: "Numbers", known: "Numbers", end: int, deadband: int,
            out: bytearray, cursor: "Numbers") -> int:  # fmt: skip
    """Write the means that are off by more than the deadband, and count them in the cursor."""
    cursor[0] = cursor[1] = last = 0
    follows = tile
    while tile < end and cursor[0] < cursor[2]:
        change = means[tile] - known[tile]
        if abs(change) > deadband:
            _put_number(out, cursor, tile - follows, SKIP_ORDER)
            guess = last if tile == follows else 0
            _put_number(out, cursor, zigzag(change - guess), DIFFERENCE_ORDER)
            known[tile], follows, last = means[tile], tile + 1, change
            cursor[1] += 1
        tile += 1
    return tile


def cut_blocks(block: int, end: int, low: int, high: int, data: bytearray, tables: "Numbers",
               ac: int, starts: "Numbers", means: "Numbers", known: "Numbers",
               out: bytearray, cursor: "Numbers") -> int:  # fmt: skip
    """Copy the JPEG's own codes that begin at a coefficient from `low` to before `high`."""
    while block < end and cursor[0] < cursor[2]:
        _put_mean(out, cursor, means[block], known[block] if low == 1 else 0, low)
        first, position = _skip_codes(data, tables, ac, starts[block], 1, low)
        last, _ = _skip_codes(data, tables, ac, first, position, high)
        for at in range(first, last, 16):
            length = min(16, last - at)
            _put(out, cursor, _take(data, at, length), length)
        block += 1
    return block


def average(pixels: bytearray, columns: int, tiles: int, means: "Numbers") -> None:
    width = 8 * columns
    for tile in range(tiles):
        corner = tile // columns * 8 * width + tile % columns * 8
        total = sum(sum(pixels[at : at + 8]) for at in range(corner, corner + 8 * width, width))
        means[tile] = (total + 32 >> 6) - 128 + MID_GREY


def cut_trees(tile: int, end: int, low: int, high: int, pixels: bytearray, columns: int,
              tree: "Numbers", known: "Numbers", out: bytearray,
              cursor: "Numbers") -> int:  # fmt: skip
    """Write nodes of each raw tile's quadtree of means. Those of node n are 4n + 1 to 4n + 4."""
    width = 8 * columns
    while tile < end and cursor[0] < cursor[2]:
        _grow(tree, 0, pixels, tile // columns * 8 * width + tile % columns * 8, width, 8)
        _put_mean(out, cursor, tree[0] - 128 + MID_GREY, known[tile], low)
        for node in range(max(low, 1), high):
            guess, order = tree[node - 1 >> 2], DIFFERENCE_ORDER
            if not node & 3:
                guess, order = 4 * guess - sum(tree[node - 3 : node]), REMAINDER_ORDER
            _put_number(out, cursor, zigzag(tree[node] - guess), order)
        tile += 1
    return tile


def _grow(tree: "Numbers", node: int, pixels: bytearray, at: int, width: int, side: int) -> int:
    half = side // 2
    total = 0 if half else pixels[at]
    for child in range(4 if half else 0):
        corner = at + half * (child // 2 * width + child % 2)
        total += _grow(tree, 4 * node + 1 + child, pixels, corner, width, half)
    tree[node] = (total + side * side // 2) // (side * side)
    return total


def _skip_codes(
    data: bytearray, tables: "Numbers", ac: int, at: int, position: int, until: int
) -> "tuple[int, int]":
    """Give the bit and the coefficient reached. The coefficient is 0 after an invalid code."""
    while position < until:
        byte = at >> 3
        bits = (data[byte] << 16 | data[byte + 1] << 8 | data[byte + 2]) >> 8 - (at & 7)
        entry = tables[ac + (bits >> 6 & 1023)]
        if not entry & 31:
            entry = tables[ac + entry + (bits & 63)]
            if not entry:
                return at, 0
        at += entry & 31
        position += entry >> 9
    return at, position


def _take(data: bytearray, at: int, length: int) -> int:
    byte = at >> 3
    bits = data[byte] << 16 | data[byte + 1] << 8 | data[byte + 2]
    return bits >> 24 - (at & 7) - length & (1 << length) - 1


def _put(out: bytearray, cursor: "Numbers", bits: int, length: int) -> None:
    byte, used = cursor[0] >> 3, cursor[0] & 7
    bits = (out[byte] & 0xFF00 >> used) << 16 | bits << 24 - used - length
    out[byte], out[byte + 1], out[byte + 2] = bits >> 16, bits >> 8 & 255, bits & 255
    cursor[0] += length


def _put_number(out: bytearray, cursor: "Numbers", number: int, order: int) -> None:
    number += 1 << order
    length = order + 1
    while number >> length:
        length += 1
    _put(out, cursor, 0, length - 1 - order)
    _put(out, cursor, number, length)


def _put_mean(out: bytearray, cursor: "Numbers", mean: int, known: int, low: int) -> None:
    """Write a mean as a change: from the last block's at level 0, from the thumbnail's at 1."""
    if low == 0:
        _put_number(out, cursor, zigzag(mean - cursor[1]), DIFFERENCE_ORDER)
        cursor[1] = mean
    elif low == 1:
        _put_number(out, cursor, zigzag(mean - known), REMAINDER_ORDER)
