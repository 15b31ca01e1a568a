"""Turns a query's text into a plan: parse (grammar.lark), build (builder), check (checks)."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files

from lark import Lark, ParseTree, Token, UnexpectedCharacters, UnexpectedInput, UnexpectedToken
from lark.exceptions import VisitError

from bide.core.limits import MAX_QUERY_CHARACTERS, MAX_QUERY_TERMS
from bide.query.builder import Builder
from bide.query.checks import check
from bide.query.hints import Failure, explain_failure
from bide.query.literals import offset_of, unquote
from bide.query.mistake import OffsetError, QueryError
from bide.query.plan import Plan

_WORD = re.compile(r"[^\W\d]\w*")
# A start, and each chart of the dashboard, parses the same few queries again.
_CACHED_TREES = 32


def parse(text: str, name: str = "") -> Plan:
    """Raises QueryError, which gives the query's name, the place and the likely fix."""
    try:
        return _plan_of(text)
    except OffsetError as error:
        raise QueryError(text, error.at, error.problem, name) from None
    except UnexpectedInput as error:
        failure = _failure(text, error)
        raise QueryError(text, failure.at, explain_failure(failure, _is_valid), name) from None


def rename_sources(text: str, new_names: Mapping[str, str]) -> str:
    """A valid query's text, with a new name wherever it names one of these sources exactly."""
    tree = _tree_of(text)
    spans = []
    for clause in tree.find_data("sources"):
        globs = (each for each in clause.children[2:] if isinstance(each, Token))
        spans += [(offset_of(each), str(each)) for each in globs]
    for field in tree.find_data("field"):
        if isinstance(prefix := field.children[0], Token):
            spans.append((offset_of(prefix), prefix.removesuffix(".")))
    for at, written in sorted(spans, reverse=True):
        if name := new_names.get(unquote(written)):
            quoted = "'" + name.replace("'", "''") + "'"
            text = text[:at] + quoted + text[at + len(written) :]
    return text


def _plan_of(text: str) -> Plan:
    if len(text) > MAX_QUERY_CHARACTERS:
        raise OffsetError(0, f"a query has at most {MAX_QUERY_CHARACTERS} characters")
    tree = _tree_of(text)
    if sum(1 for _ in tree.iter_subtrees()) > MAX_QUERY_TERMS:
        raise OffsetError(0, f"a query has at most {MAX_QUERY_TERMS} terms; split it")
    try:
        return check(text, Builder().transform(tree))
    except VisitError as error:
        raise error.orig_exc from None


@lru_cache(maxsize=_CACHED_TREES)
def _tree_of(text: str) -> ParseTree:
    """Trees are cached and plans are not, since a plan depends on what has been registered."""
    return _parser().parse(text)


@cache
def _parser() -> Lark:
    grammar = (files("bide.query") / "grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", maybe_placeholders=True)


def _error_in(text: str) -> UnexpectedInput | None:
    try:
        _parser().parse(text)
    except UnexpectedInput as error:
        return error
    return None


def _is_valid(text: str) -> bool:
    try:
        _plan_of(text)
    except (OffsetError, UnexpectedInput):
        return False
    return True


def _failure(text: str, error: UnexpectedInput) -> Failure:
    assert isinstance(error, UnexpectedToken | UnexpectedCharacters)
    at = error.pos_in_stream or 0
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        at, found = len(text.rstrip()), ""
    elif word := next((each for each in _WORD.finditer(text) if at in range(*each.span())), None):
        # The start of a mistyped word may have been taken for a keyword, as FOR in FORM.
        at, found = word.start(), word[0]
    else:
        found = str(error.token) if isinstance(error, UnexpectedToken) else text[at]
    # No query holds a NUL, so the parser stops at it and says what it could have taken there.
    stopped = _error_in(text[:at] + "\0") if found else error
    assert stopped and stopped.interactive_parser
    accepted = frozenset(stopped.interactive_parser.accepts())  # type: ignore[no-untyped-call]
    spellings = (_parser().get_terminal(each).pattern.value for each in accepted - {"$END"})
    return Failure(text, at, found, accepted, frozenset(filter(str.isalpha, spellings)))
