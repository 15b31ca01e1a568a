# mypy: ignore-errors
# ruff: noqa: F821, C901
"""The loops of `plain`, which describes them, as machine code.

Viper checks no bounds. The callers see to the sizes of the buffers, and these loops check once for
each block that SLACK_BYTES are left. Only a function's first three locals get a register, which is
why the busiest come first, and why `scan` has two arguments that are only there to be overwritten.
"""

import micropython


@micropython.viper
def unstuff(at: int, length: int, source: ptr8, end: int, out: ptr8) -> int:
    end -= 1
    while at < end:
        byte = source[at]
        at += 1
        if byte == 0xFF:
            marker = source[at]
            if marker == 0xFF:
                continue
            at += 1
            if marker == 0xD9:
                return length
            if marker:
                if marker & 0xF8 != 0xD0:
                    return -1
                out[length] = 0xFF
                length += 1
                byte = marker
        out[length] = byte
        length += 1
    return -1


@micropython.viper
def scan(at: int, entry: int, data: ptr8, tables: ptr16, plan: ptr32, places: ptr32,
         starts: ptr32, means: ptr16, end: int) -> bool:  # fmt: skip
    groups, size, interval = plan[0], plan[1], plan[2]
    block = 0
    restarts = 0
    left = 0
    for group in range(groups):
        if not left:
            if group:
                at = (at + 7 >> 3) + 2
                if at << 3 > end or data[at - 2] != 0xFF or data[at - 1] != 0xD0 + (restarts & 7):
                    return False
                at <<= 3
                restarts += 1
            left = interval
            plan[3] = 2048
            plan[4] = 2048
            plan[5] = 2048
        left -= 1
        for part in range(size):
            plane, dc, ac = plan[6 + 3 * part], plan[7 + 3 * part], plan[8 + 3 * part]
            entry = at >> 3
            bits = (data[entry] << 16 | data[entry + 1] << 8 | data[entry + 2]) >> 8 - (at & 7)
            entry = tables[dc + (bits >> 6 & 1023)]
            if not entry & 31:
                entry = tables[dc + entry + (bits & 63)]
                if not entry:
                    return False
            length = entry >> 5 & 15
            at += (entry & 31) - length
            mean = plan[3 + plane]
            if length:
                entry = at >> 3
                bits = data[entry] << 16 | data[entry + 1] << 8 | data[entry + 2]
                bits = bits >> 24 - (at & 7) - length & (1 << length) - 1
                mean += bits if bits >> length - 1 else bits + 1 - (1 << length)
                if mean < 0 or mean > 4095:
                    return False
                plan[3 + plane] = mean
                at += length
            place = places[block]
            block += 1
            means[place] = mean
            starts[place] = at
            position = 1
            while position < 64:
                entry = at >> 3
                bits = (data[entry] << 16 | data[entry + 1] << 8 | data[entry + 2]) >> 8 - (at & 7)
                entry = tables[ac + (bits >> 6 & 1023)]
                if not entry & 31:
                    entry = tables[ac + entry + (bits & 63)]
                    if not entry:
                        return False
                at += entry & 31
                position += entry >> 9
            if at > end or (position > 64 and position < 128):
                return False
    return end - at < 8


@micropython.viper
def _put(out: ptr8, at: int, bits: int, length: int) -> int:
    byte = at >> 3
    bits = (out[byte] & 0xFF00 >> (at & 7)) << 16 | bits << 24 - (at & 7) - length
    out[byte] = bits >> 16
    out[byte + 1] = bits >> 8
    out[byte + 2] = bits
    return at + length


@micropython.viper
def _put_number(out, at: int, number: int, order: int) -> int:
    number += 1 << order
    length = order + 1
    while number >> length:
        length += 1
    return int(_put(out, _put(out, at, 0, length - 1 - order), number, length))


@micropython.viper
def _put_signed(out, at: int, number: int, order: int) -> int:
    return int(_put_number(out, at, number << 1 if number >= 0 else -2 * number - 1, order))


@micropython.viper
def changes(
    tile: int, means: ptr16, known: ptr16, end: int, deadband: int, out, cursor: ptr32
) -> int:
    at = 0
    count = 0
    follows = tile
    last = 0
    while tile < end and at < cursor[2]:
        change = means[tile] - known[tile]
        if change > deadband or 0 - change > deadband:
            at = int(_put_number(out, at, tile - follows, 0))
            at = int(_put_signed(out, at, change - last if tile == follows else change, 2))
            known[tile] = means[tile]
            follows = tile + 1
            last = change
            count += 1
        tile += 1
    cursor[0] = at
    cursor[1] = count
    return tile


@micropython.viper
def _put_mean(out, cursor: ptr32, mean: int, known: int, low: int):
    if low == 0:
        cursor[0] = int(_put_signed(out, cursor[0], mean - cursor[1], 2))
        cursor[1] = mean
    elif low == 1:
        cursor[0] = int(_put_signed(out, cursor[0], mean - known, 0))


@micropython.viper
def cut_blocks(block: int, end: int, low: int, high: int, data: ptr8, tables: ptr16, ac: int,
               starts: ptr32, means: ptr16, known: ptr16, out, cursor) -> int:  # fmt: skip
    written = ptr32(cursor)
    while block < end and written[0] < written[2]:
        _put_mean(out, cursor, means[block], known[block] if low == 1 else 0, low)
        at = starts[block]
        first = at
        position = 1
        while position < high:
            byte = at >> 3
            bits = (data[byte] << 16 | data[byte + 1] << 8 | data[byte + 2]) >> 8 - (at & 7)
            entry = tables[ac + (bits >> 6 & 1023)]
            if not entry & 31:
                entry = tables[ac + entry + (bits & 63)]
            at += entry & 31
            if position < low:
                first = at
            position += entry >> 9
        while first < at:
            length = at - first if at - first < 16 else 16
            byte = first >> 3
            bits = data[byte] << 16 | data[byte + 1] << 8 | data[byte + 2]
            bits = bits >> 24 - (first & 7) - length & (1 << length) - 1
            written[0] = int(_put(out, written[0], bits, length))
            first += length
        block += 1
    return block


@micropython.viper
def average(pixels: ptr8, columns: int, tiles: int, means: ptr16):
    for tile in range(tiles):
        at = tile // columns * columns * 64 + tile % columns * 8
        total = 32
        for _ in range(8):
            total += pixels[at] + pixels[at + 1] + pixels[at + 2] + pixels[at + 3]
            total += pixels[at + 4] + pixels[at + 5] + pixels[at + 6] + pixels[at + 7]
            at += 8 * columns
        means[tile] = (total >> 6) + 1920


@micropython.viper
def cut_trees(tile: int, end: int, low: int, high: int, pixels: ptr8, columns: int, tree: ptr16,
              known: ptr16, out, cursor) -> int:  # fmt: skip
    written = ptr32(cursor)
    while tile < end and written[0] < written[2]:
        corner = tile // columns * columns * 64 + tile % columns * 8
        for leaf in range(64):
            x = leaf & 1 | leaf >> 1 & 2 | leaf >> 2 & 4
            y = leaf >> 1 & 1 | leaf >> 2 & 2 | leaf >> 3 & 4
            tree[21 + leaf] = pixels[corner + y * 8 * columns + x]
        for node in range(20, -1, -1):
            child = 4 * node + 1
            tree[node] = tree[child] + tree[child + 1] + tree[child + 2] + tree[child + 3]
        for node in range(21):
            shift = 2 if node > 4 else 4 if node else 6
            tree[node] = tree[node] + (1 << shift - 1) >> shift
        _put_mean(out, cursor, tree[0] + 1920, known[tile], low)
        node = low if low else 1
        while node < high:
            guess = tree[node - 1 >> 2]
            order = 2
            if not node & 3:
                guess = 4 * guess - tree[node - 1] - tree[node - 2] - tree[node - 3]
                order = 0
            written[0] = int(_put_signed(out, written[0], tree[node] - guess, order))
            node += 1
        tile += 1
    return tile
