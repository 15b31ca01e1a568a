"""A JPEG's Huffman table, as a lookup by the next 16 bits.

The first 10 bits pick an entry. For a longer code, that entry has 0 in its low five bits, and is
the index of a subtable of 64 entries. The other 6 bits pick from it, and 0 there is no valid code.

    bits 0-4    the length of the code and the value after it
    bits 5-8    the length of that value
    bits 9-15   the number of coefficients to advance
"""

from array import array

from bide_node.limits import const

# This marks a block's end. It advances further than any run of zeros can.
END_OF_BLOCK = 127

_SHORT_CODES = const(1024)


def lookup(table: bytes, is_dc: bool) -> "array[int]":
    """`table` is as a JPEG holds it: the count of codes of each length, and then their symbols."""
    if not 16 < len(table) == 16 + sum(table[:16]) <= 16 + 256:
        raise ValueError("a Huffman table has the wrong length")
    entries = array("H", [_SHORT_CODES] * _SHORT_CODES + [0] * 64)
    code, offset = 0, 16
    for length in range(1, 17):
        span = 1 << 16 - length
        for symbol in table[offset : offset + table[length - 1]]:
            if code + span > 1 << 16:
                raise ValueError("a Huffman table has too many codes")
            if length <= 10:
                first, count = code >> 6, span >> 6
            else:
                if not code & 63:
                    entries[code >> 6] = len(entries)
                    entries.extend(array("H", [0] * 64))
                first, count = entries[code >> 6] + (code & 63), span
            entries[first : first + count] = array("H", [_entry(symbol, length, is_dc)] * count)
            code += span
        offset += table[length - 1]
    return entries


def _entry(symbol: int, length: int, is_dc: bool) -> int:
    zeros, size = symbol >> 4, symbol & 15
    if symbol > 11 if is_dc else size > 10 or (not size and 0 < zeros < 15):
        raise ValueError("a Huffman table has a symbol that baseline JPEG lacks")
    return (zeros + 1 if symbol or is_dc else END_OF_BLOCK) << 9 | size << 5 | length + size
