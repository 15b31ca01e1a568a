"""Turns a query's text into a plan: parse (grammar.lark), build (builder), check (checks)."""

import re
from difflib import get_close_matches
from functools import cache
from importlib.resources import files

from lark import Lark, UnexpectedCharacters, UnexpectedInput, UnexpectedToken
from lark.exceptions import VisitError

from bide.core.limits import MAX_QUERY_CHARACTERS, MAX_QUERY_TERMS
from bide.query.builder import Builder
from bide.query.checks import check
from bide.query.mistake import OffsetError, QueryError
from bide.query.plan import Plan

_WORD = re.compile(r"[^\W\d]\w*")
_DESCRIPTIONS = {
    "$END": "the end of the query",
    "NAME": "a name",
    "QUOTED": "a name",
    "NUMBER": "a number",
    "STRING": "a 'quoted text'",
    "SOURCE_PREFIX": "a 'source'.field",
    "COMPARE": "a comparison",
    "TIME": "a time such as 22:00",
}


def parse(text: str, name: str = "") -> Plan:
    """Raises QueryError, which gives the query's name, the place and what was expected."""
    try:
        if len(text) > MAX_QUERY_CHARACTERS:
            raise OffsetError(0, f"a query has at most {MAX_QUERY_CHARACTERS} characters")
        tree = _parser().parse(text)
        if sum(1 for _ in tree.iter_subtrees()) > MAX_QUERY_TERMS:
            raise OffsetError(0, f"a query has at most {MAX_QUERY_TERMS} terms; split it")
        try:
            return check(text, Builder().transform(tree))
        except VisitError as error:
            raise error.orig_exc from None
    except OffsetError as error:
        raise QueryError(text, error.at, error.problem, name) from None
    except UnexpectedInput as error:
        raise QueryError(text, *_explain(text, error), name) from None


@cache
def _parser() -> Lark:
    grammar = (files("bide.query") / "grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", maybe_placeholders=True)


def _explain(text: str, error: UnexpectedInput) -> tuple[int, str]:
    assert isinstance(error, UnexpectedToken | UnexpectedCharacters)
    at = error.pos_in_stream or 0
    if split := next(
        (each for each in _WORD.finditer(text) if each.start() < at < each.end()), None
    ):
        # The start of a mistyped word has been taken for a keyword, as FOR in FORM.
        at, word, error = split.start(), split[0], _error_at(text, split.start())
    elif isinstance(error, UnexpectedCharacters):
        word = text[at]
        if word in "'\"`":
            return at, "this quote is empty, or is not closed"
    elif error.token.type == "$END":
        at, word = len(text.rstrip()), ""
    else:
        word = str(error.token)
    assert error.interactive_parser is not None
    accepted = error.interactive_parser.accepts()  # type: ignore[no-untyped-call]
    choices = sorted(set(map(_describe, accepted)))
    expected = " or ".join(filter(None, (", ".join(choices[:-1]), choices[-1])))
    problem = f"expected {expected}, but " + (f"found {word!r}" if word else "the query ends")
    if word.startswith("'") and "SOURCE_PREFIX" in accepted:
        return at, f"{problem}; fields are numbers, so choose sources with FROM or GROUP BY a tag"
    nearest = get_close_matches(word.upper(), filter(str.isupper, choices), cutoff=0.7)
    # Swapped letters are the likeliest typing mistake, so a word with the same letters comes first.
    nearest.sort(key=lambda each: sorted(each) != sorted(word.upper()))
    return at, problem + (f"; did you mean {nearest[0]}?" if nearest else "")


def _error_at(text: str, at: int) -> UnexpectedInput:
    """Make the parser fail at this offset, to learn what it expects there."""
    try:
        _parser().parse(text[:at] + "\0")
    except UnexpectedInput as error:
        return error
    raise AssertionError("no query holds a NUL")


def _describe(terminal: str) -> str:
    if terminal in _DESCRIPTIONS:
        return _DESCRIPTIONS[terminal]
    spelling = _parser().get_terminal(terminal).pattern.value
    return spelling if spelling.isalpha() else f"'{spelling}'"
