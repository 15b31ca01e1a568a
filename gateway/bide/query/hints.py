"""Finds the likely fix for a query that does not parse.

The parser knows only which tokens could have come next, and a list of those helps nobody. So
this module tries, in order: the common mistakes, a misspelt keyword, one token that is missing,
and last a description of the kind of thing that was expected.
"""

from collections.abc import Callable
from difflib import get_close_matches
from typing import NamedTuple

from bide.operators.table import OPERATORS
from bide.query.functions import FUNCTIONS
from bide.query.hint_patterns import A_CLAUSE, A_VALUE, common_fix


class Failure(NamedTuple):
    """Where the parser stopped."""

    text: str
    at: int
    # The token or character that it could not take. Empty at the end of the text.
    found: str
    # The names of the grammar's terminals that it could have taken, and the keywords among them.
    accepted: frozenset[str]
    keywords: frozenset[str]

    @property
    def shown(self) -> str:
        return self.found if self.found.startswith("'") else repr(self.found)


# Tokens that are often left out, with how to say so. The first that mends the query is used.
_OMISSIONS = {
    "RPAR": (")", "a closing ) is missing"),
    "RSQB": ("]", "a closing ] is missing"),
    "END": ("END", "CASE needs an END"),
    "BY": ("BY", "BY is missing"),
    "AS": ("AS", "to name a result, put AS"),
    "COMMA": (",", "a comma is missing"),
    "AND": ("AND", "AND or OR is missing"),
    "COMPARE": (">", "a comparison such as > is missing"),
    "THEN": ("THEN", "THEN is missing"),
}
# What was expected, by a terminal that shows it.
_EXPECTED = {
    "SELECT": "IF or SELECT",
    A_VALUE: "a field, a number or a function",
    "RANGE": "a window, as in [RANGE 1 HOUR] or [ENOUGH 10 READINGS]",
    "RSQB": "a closing ]",
    "RPAR": "a closing )",
    "END": "the END of the CASE",
    "TIME": "a time of day, as in 22:00",
    "NUMBER": "a number",
    "NAME": "a name",
    "STRING": "a name in single quotes",
}
# What other languages call our functions and operators.
_OTHER_NAMES = {
    **dict.fromkeys(("MEAN", "AVERAGE", "MOVING_AVERAGE"), "AVG"),
    **dict.fromkeys(("STD", "STDEV", "STDDEV_SAMP", "VAR", "VARIANCE"), "STDDEV"),
    **dict.fromkeys(("PERCENTILE", "P95", "P99"), "QUANTILE"),
    **dict.fromkeys(("DERIVATIVE", "SLOPE"), "RATE"),
    **dict.fromkeys(("DELTA", "DIFF", "DIFFERENCE"), "INCREASE"),
    **dict.fromkeys(("IFNULL", "NVL"), "COALESCE"),
    **dict.fromkeys(("IF", "IIF"), "CASE WHEN"),
    "MINIMUM": "MIN",
    "MAXIMUM": "MAX",
    "TOTAL": "SUM",
    "LATEST": "LAST",
    "LOG": "LN",
    "POW": "POWER",
    "ISNULL": "IS NULL",
}


def function_hint(name: str) -> str:
    """The end of the message about a function or an operator that does not exist."""
    near = get_close_matches(name.upper(), [*OPERATORS, *FUNCTIONS], n=1, cutoff=0.7)
    if meant := _OTHER_NAMES.get(name.upper()) or next(iter(near), None):
        return f"did you mean {meant!r}?"
    return "if it is your own, name its module under `plugins` in the configuration"


def explain_failure(failure: Failure, is_valid: Callable[[str], bool]) -> str:
    return (
        common_fix(failure.text, failure.at, failure.accepted)
        or _misspelt_keyword(failure)
        or _omission(failure, is_valid)
        or _expectation(failure)
    )


def _misspelt_keyword(failure: Failure) -> str | None:
    word = failure.found.upper()
    nearest = get_close_matches(word, sorted(failure.keywords), cutoff=0.7)
    # Swapped letters are the likeliest typing mistake, so a word with the same letters comes first.
    nearest.sort(key=lambda each: sorted(each) != sorted(word))
    return f"unexpected {failure.shown}; did you mean {nearest[0]}?" if nearest else None


def _omission(failure: Failure, is_valid: Callable[[str], bool]) -> str | None:
    before, after = failure.text[: failure.at], failure.text[failure.at :]
    for terminal, (token, problem) in _OMISSIONS.items():
        if terminal in failure.accepted and is_valid(f"{before} {token} {after}"):
            return f"{problem} before {failure.shown}" if failure.found else problem
    if failure.found and is_valid(before + after.removeprefix(failure.found)):
        return f"unexpected {failure.shown}; remove it"
    return None


def _expectation(failure: Failure) -> str:
    found = f"found {failure.shown}" if failure.found else "the query ends"
    for terminal, expected in _EXPECTED.items():
        if terminal in failure.accepted:
            return f"expected {expected}, but {found}"
    if len(failure.keywords) == 1:
        return f"expected {min(failure.keywords)}, but {found}"
    if "THEN" in failure.accepted and failure.found in ("", ";"):
        return "a rule ends with its name, as in THEN 'hot'"
    if "COMPARE" in failure.accepted and A_CLAUSE not in failure.accepted:
        return f"expected a comparison, but {found}"
    return f"expected a clause such as WHERE or GROUP BY, but {found}"
