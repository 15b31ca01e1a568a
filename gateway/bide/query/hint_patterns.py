"""The mistakes that people commonly make in a query, each with its fix.

A pattern is a regular expression for the text around the place where the parser stopped. In it,
@ marks that place, and a space stands for any white space or none. The first that fits is used.
"""

import re
from typing import NamedTuple

# Terminals of the grammar by which to tell where the parser is.
A_VALUE, AFTER_A_VALUE, A_CLAUSE = "SOURCE_PREFIX", "PLUS", "OPEN"

_NAME = r"[^\W\d]\w*"
_NUMBER = r"-?[\d.]+"
_SIGN = r"(?:[<>!=]=|<>|[<>=])"
_TIME_UNIT = r"(?:ms|[smhdwy]|(?:millisec|sec|min|h(?:ou)?r|day|week|month|year|tick)\w*)\b"
_WINDOW = r"(?:RANGE|SINCE|LAST|ENOUGH)\b"
_TAKES_A_LENGTH = r"\b(RANGE|SLIDE|WITHIN|FOR|SUSTAINED)"
# What may follow a condition or a rule's name.
_NEXT = r"(?:[;)\[]|$|(?:AND|OR|THEN|WITHIN|SUSTAINED|HYSTERESIS|GROUP|FROM|WHERE|HAVING)\b)"
_CURLY_QUOTE = r"[\u2018-\u201e]"
# Only the nearest text matters, and the limit keeps the patterns quick on any input.
_REACH = 80


class _Hint(NamedTuple):
    pattern: str
    # \1, \2 and so on stand for the pattern's groups.
    fix: str
    # A terminal that the parser must have been able to take.
    accepted: str | None = None


_QUOTES_AND_RULES = [
    _Hint(rf"@{_CURLY_QUOTE}(.*?)(?:{_CURLY_QUOTE}|')", r"these quotes are curly; write '\1'"),
    _Hint(r"""@(['"`])(?:(?!\1).)*$|@(?:''|"")""", "this quote is empty, or is not closed"),
    _Hint(r"\bTHEN @ ;? $", "name the rule after THEN, as in THEN 'hot'"),
    _Hint(
        rf"""\bTHEN\b @["`]?([-\w\s]+?)["`]? {_NEXT}""",
        r"put the rule's name in single quotes: THEN '\1'",
        "STRING",
    ),
    _Hint(
        r"""\bTHEN\b ["`]?([^\W\d][-\w\s]*?)["`]? (?:\b(?:GROUP|FROM|WITHIN)\b[^']*)?@ ;? $""",
        r"put the rule's name in single quotes: THEN '\1'",
    ),
    _Hint(
        rf"\bTHEN\b ([\w-]+)(\s?)@([-\w\s]+?) {_NEXT}",
        r"put the rule's name in single quotes: THEN '\1\2\3'",
    ),
    _Hint(r"^ @(?:WHEN|WHENEVER|ALERT)\b", "a rule starts with IF, as in IF x > 30 THEN 'hot'"),
    _Hint(r"\bTHEN '[^']*' @ELSE\b", "a rule has no ELSE: it is false whenever it is not true"),
    _Hint(rf"({_SIGN}|\bAND|\bOR) THEN @", r"a value is missing after \1"),
    _Hint(
        r"\bQUALITY\b.*\b(WHEN|DURING)\b.*@ ;? $",
        r"a limit with \1 needs ELSE, and then the limit that holds otherwise",
        "ELSE",
    ),
]
_SOURCES_AND_FIELDS = [
    _Hint(r"\bSELECT FROM \*? @", "say what to compute, as in SELECT AVG(temperature)"),
    _Hint(r"\bSELECT @\*", "say what to compute, as in SELECT LAST(temperature)"),
    _Hint(r", FROM \*? @", "remove the comma before FROM"),
    _Hint(r"\bAS FROM @", "give the result a name after AS"),
    _Hint(rf"\bAS ({_NAME})\s@({_NAME}) (?:,|FROM\b)", r"put the name in quotes: AS '\1 \2'"),
    _Hint(
        rf"\b(?:source|topic) (?:{_SIGN} @|@LIKE |@IN \( )'([^'%]*)",
        r"choose sources with FROM '\1'; there, * matches any text",
    ),
    _Hint(
        rf"\b({_NAME}) {_SIGN} @'",
        r"fields are numbers, and on or true is 1; if \1 is a tag, use GROUP BY \1",
    ),
    _Hint(r"\bFROM\b ([\w*]+)@([-/.*+#:\w][^\s,;\[]*)", r"put the source in quotes: '\1\2'"),
    _Hint(r"\bFROM @([\d/+#][^\s,;\[]*)", r"put the source in quotes: '\1'"),
    _Hint(r"\bFROM @", "name the sources after FROM, as in FROM * or FROM 'lab/*'"),
    _Hint(r"\bBY @'([^']*)'", r"leave out the quotes: GROUP BY \1"),
    _Hint(rf"({_NAME})@\.({_NAME})", r"write '\1'.\2 for a source's field, or \1_\2 for a key"),
    _Hint(r"\b(?:THEN|ELSE) @'", "CASE gives numbers, not text", A_VALUE),
    _Hint(r"@'([^']*)'", r'single quotes are for sources; for a field, write "\1"', A_VALUE),
    _Hint(r"\( DISTINCT @", "there is no DISTINCT; for a result from each source, GROUP BY source"),
    _Hint(rf"\b(AVG|MIN|MAX|SUM|COUNT|MEDIAN)\s+@({_NAME})", r"write \1(\2)", AFTER_A_VALUE),
    _Hint(
        rf"(?:\b(?:IF|WHERE|AND|OR)\b|\() ({_NAME})\s@({_NAME}) (?:{_SIGN}|\))",
        r'a field has no space unless it is quoted; write \1_\2 or "\1 \2"',
    ),
]
_WINDOWS = [
    _Hint(rf"\b(LAST|ENOUGH) ({_NUMBER}) @({_TIME_UNIT})", r"\1 counts readings; try RANGE \2 \3"),
    _Hint(rf"\b(LAST|ENOUGH|SLIDE) ({_NUMBER}) @", r"write \1 \2 READINGS", "READINGS"),
    _Hint(
        rf"{_TAKES_A_LENGTH} ({_NUMBER}) (?:(?:SLIDE|THEN|GROUP|FROM|WHERE) )?@(?![.,]\d)",
        r"give the length a unit, as in \1 \2 MINUTES",
    ),
    _Hint(rf"{_TAKES_A_LENGTH} @(?:(?:AN?|ONE)\b )?({_TIME_UNIT})", r"give a number: \1 1 \2"),
    _Hint(rf"\d {_TIME_UNIT} @{_NUMBER} {_TIME_UNIT}", "use one unit, as in 90 MINUTES"),
    _Hint(rf"\[ @({_NUMBER} {_TIME_UNIT})", r"write [RANGE \1]"),
    _Hint(rf"\[ @({_NUMBER}) READINGS", r"write [ENOUGH \1 READINGS] or [LAST \1 READINGS]"),
    _Hint(
        rf"@[({{]? ({_WINDOW} [\d:.]+(?: {_NAME})?)",
        r"a window goes in square brackets: [\1]",
        A_CLAUSE,
    ),
    _Hint(
        rf"(?:@(?:EVERY|OVER|PER|IN|WINDOW)\b|\bBY time @\() ({_NUMBER} {_TIME_UNIT})",
        r"write the window as [RANGE \1]",
        A_CLAUSE,
    ),
    _Hint(rf"@(?:EVERY|STEP|HOP)\b ({_NUMBER} {_NAME})", r"write SLIDE \1", "SLIDE"),
    _Hint(r"\] @(SLIDE|EACH|AGING|COST)\b", r"\1 goes inside the window's brackets"),
    _Hint(r"\b(SINCE|DURING|TO) @", r"give a time of day, as in \1 06:00", "TIME"),
]
_NUMBERS_AND_SIGNS = [
    _Hint(rf"({_NUMBER})@,(\d+)", r"write the number with a point: \1.\2"),
    _Hint(
        rf"(?:{_SIGN}|\bAND|\bBETWEEN|\bHYSTERESIS) ({_NUMBER}) "
        rf"@(?!{_NEXT})(?:[°º%℃℉]|[^\W\d][\w/]*(?:\s[CF])? {_NEXT})",
        r"leave out the unit, and write \1; a number is in its field's own unit",
    ),
    _Hint(r"=@([<>])|([<>!]) @=|@(!) =", r"write \1\2\3="),
    _Hint(r"@≥", "write >="),
    _Hint(r"@≤", "write <="),
    _Hint(r"@≠", "write !="),
    _Hint(r"@[\u2212\u2013\u2014]", "this is a dash; write a plain -"),
    _Hint(r"@&", "write AND"),
    _Hint(r"@\|", "write OR"),
    _Hint(r"@!", "write NOT"),
    _Hint(r"@\^|\*@\*", "write POWER(x, y)"),
    _Hint(r"@#|/@[/*]|@/[/*]", "a comment starts with --"),
    _Hint(rf"({_NUMBER}) <=? ({_NAME}) @<=? ({_NUMBER})", r"write \2 BETWEEN \1 AND \3"),
    _Hint(
        rf"({_NAME}) {_SIGN} {_NUMBER} (AND|OR) @({_SIGN} {_NUMBER})",
        r"name the field again: \2 \1 \3",
    ),
    _Hint(rf"{_SIGN} {_NUMBER} @, {_NAME} {_SIGN}", "join conditions with AND or OR"),
    _Hint(r"\bIS (?:NOT )?@(?!NUL)", "IS goes only with NULL; compare with =, < or >"),
    _Hint(r"@(?:ABOVE|OVER|EXCEEDS|GREATER)\b", "write >", "COMPARE"),
    _Hint(r"@(?:BELOW|UNDER|LESS)\b", "write <", "COMPARE"),
    _Hint(rf"({_NAME}) @IN \(", r"there is no IN; write \1 = 1 OR \1 = 2"),
    _Hint(rf"\bBETWEEN ({_NUMBER}) @(?:TO|,) ({_NUMBER})", r"write BETWEEN \1 AND \2"),
]
_OTHER_SQL = [
    _Hint(rf"({_NAME}) \( @\)", r"give it a field, as in \1(temperature)"),
    _Hint(r"\bCASE @", "write CASE WHEN x = 1 THEN 10 ELSE 0 END", AFTER_A_VALUE),
    _Hint(r"@(ORDER BY|LIMIT)\b", r"there is no \1: results come in order of time"),
    _Hint(r"@(?:INNER |LEFT )?JOIN\b", "there is no JOIN; write AVG('in'.t) - AVG('out'.t)"),
    _Hint(r"^ SELECT\b.*@THEN '", "THEN names a rule, and a rule starts with IF", A_CLAUSE),
    _Hint(r"; @", "give one query at a time"),
]
_HINTS = [*_QUOTES_AND_RULES, *_SOURCES_AND_FIELDS, *_WINDOWS, *_NUMBERS_AND_SIGNS, *_OTHER_SQL]


def common_fix(text: str, at: int, accepted: frozenset[str]) -> str | None:
    """The fix for a failure at this offset, where the parser could have taken these terminals."""
    before, after = (re.sub(r"\s+", " ", each.replace("@", "?")) for each in (text[:at], text[at:]))
    marked = f"{before[-_REACH:]}@{after[:_REACH]}"
    for hint in _HINTS:
        applies = hint.accepted is None or hint.accepted in accepted
        if applies and (match := re.search(hint.pattern.replace(" ", r"\s*"), marked, re.I)):
            return match.expand(hint.fix)
    return None
