"""Numbers as people, spreadsheets and devices spell them."""

import math
import re

from bide.inputs.limits import MAX_NUMERAL_LENGTH
from bide.inputs.problems import AmbiguousError, UnreadableError, quote
from bide.inputs.units import known_unit

_WORDS: dict[str, float | None] = {
    **dict.fromkeys(("", "-", "--", "---", "–", "—", "?", "na", "n/a", "#n/a", "<na>", "\\n")),
    **dict.fromkeys(("null", "none", "nil", "missing", "undefined")),
    # The source says that it has failed, which ends the hold of its last value.
    **dict.fromkeys(("unavailable", "unknown"), math.nan),
    **dict.fromkeys(("true", "on", "yes", "open"), 1.0),
    **dict.fromkeys(("false", "off", "no", "closed"), 0.0),
}
_NUMERAL = re.compile(
    r"(?P<sign>[-+]?)(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?)(?P<exponent>[eE][-+]?\d+)?"
    r" ?(?P<unit>[^\d\s].*)?"
)
_ACCOUNTANTS_MINUS = re.compile(r"\((\d[^()]*)\)|(\d.*)-")
# Typographic and full-width signs, and spaces that do not break.
_SAME_SIGNS = str.maketrans("−–\uff0d\uff0e\uff0c\u2019\u00a0\u202f\u2009", "---.,'   ")
_SHAPES = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{mark}](\d*))?")
    for mark, group in (".,", ",.")
}


def read_number(text: str, mark: str | None = ".") -> tuple[float | None, str]:
    """The value, None if it is missing, and the unit written after it.

    The decimal mark matters only to numerals such as 1,234, which can be read both ways.
    """
    if (mark != "," or "." not in text) and "_" not in text:
        try:
            return float(text), ""
        except ValueError:
            pass
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()], ""
    values, unit = _readings(text)
    if not values:
        raise UnreadableError("not a number", quote(text))
    if len(set(values.values())) == 1:
        return values.popitem()[1], unit
    if mark is None and "," in text:
        raise AmbiguousError(
            f"{quote(text)} may be {values[',']:g} or {values['.']:g}; "
            "pass --decimal comma or --decimal point"
        )
    return values[mark or "."], unit


def is_numeral(text: str) -> bool:
    return bool(_readings(text.strip())[0])


def is_missing(text: str) -> bool:
    value = _WORDS.get(text.strip().lower(), 0)
    return value is None or math.isnan(value)


def proven_mark(text: str) -> str | None:
    """The decimal mark, if this numeral can be read with only one of them."""
    if "." not in text and "," not in text:
        return None
    values, _ = _readings(text.strip())
    return next(iter(values)) if len(values) == 1 else None


def _readings(text: str) -> tuple[dict[str, float], str]:
    """The value under each decimal mark that fits, and the unit."""
    if len(text) > MAX_NUMERAL_LENGTH:
        return {}, ""
    text = text.translate(_SAME_SIGNS)
    if negative := _ACCOUNTANTS_MINUS.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    match = _NUMERAL.fullmatch(text)
    unit = known_unit(match["unit"]) if match and match["unit"] else ""
    if not match or unit is None:
        return {}, ""
    values = {}
    for mark, shape in _SHAPES.items():
        parts = shape.fullmatch(match["digits"])
        if parts and (parts[1] or parts[2]):
            whole = re.sub(r"\D", "", parts[1])
            values[mark] = float(f"{match['sign']}{whole}.{parts[2] or 0}{match['exponent'] or ''}")
    return values, unit
