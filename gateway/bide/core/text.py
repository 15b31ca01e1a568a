"""Words for counts, and guards that keep devices' names from being taken for anything but text."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """For logs and terminals: no line breaks and no escape sequences."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def spreadsheet_safe(text: str) -> str:
    return "'" + text if text.startswith(_FORMULA_STARTS) else text


def is_one_word(text: str) -> bool:
    """A query always has several words, so a single word must be a query's name."""
    return text.translate(str.maketrans("", "", "_-.")).isalnum()
