"""Turns the parse tree into expressions, windows and clauses, and checks each on its own.

Each method of a builder is named after the rule in grammar.lark that it builds.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from lark import Token, Transformer, v_args

from bide.errors import suggest
from bide.operators.baselines import FILLERS
from bide.operators.table import HOLD, OPERATORS
from bide.query.expressions import (
    Aggregate,
    Binary,
    Call,
    Case,
    Expression,
    Field,
    IsNull,
    Not,
    Number,
)
from bide.query.functions import FUNCTIONS
from bide.query.hints import function_hint
from bide.query.literals import (
    check_fixed,
    finite_number,
    length_of,
    offset_of,
    place_of,
    time_of_day_ms,
    unquote,
    whole_number,
)
from bide.query.mistake import OffsetError
from bide.query.plan import Enough, Last, Length, Range, Since, Window
from bide.query.quality import AT_LEAST, METRICS, Place, Policy, Threshold
from bide_node.stopping import AUTOMATIC, BINOMIAL, DEFAULT_MEMORY_TICKS, NEVER_FORGET, POISSON

_OF_SINGLE_VALUES = {"MIN": "LEAST", "MAX": "GREATEST"}
_MODELS = {"BINOMIAL": BINOMIAL, "POISSON": POISSON}


class Clause(NamedTuple):
    """A clause or a window's option, with its offset in the text."""

    keyword: str
    at: int
    value: Any


class Item(NamedTuple):
    """One expression after SELECT, or a rule's condition with the rule's name as its alias."""

    expression: Expression
    alias: str | None


class Statement(NamedTuple):
    """A whole query, before the check that its parts fit together."""

    items: list[Item]
    clauses: dict[str, Clause]
    is_rule: bool = False
    followed_by: Expression | None = None


class _NamedNumber(NamedTuple):
    """An argument such as WRAP 1000."""

    word: str
    value: float
    at: int


class Sources(NamedTuple):
    """The FROM clause. `slots` is the n of FROM ANY n OF."""

    globs: tuple[str, ...]
    slots: int | None
    slots_place: Place


class _Branch(NamedTuple):
    """A policy's limit, with the WHEN condition or the DURING times under which it applies."""

    number: Token
    unit: Token | None
    condition: Expression | tuple[int, int] | None = None


@v_args(inline=True)
class _SelectionBuilder(Transformer[Token, Any]):
    """Builds the clauses that tell the controller which sources to choose."""

    def sources(self, keyword: Token, count: Token | None, *globs: Token) -> Clause:
        names = tuple(map(unquote, globs))
        if count is None:
            return Clause("FROM", offset_of(keyword), Sources(names, None, (0, 0)))
        chosen = Sources(names, whole_number(count, "sources"), place_of(count, count))
        return Clause("FROM", offset_of(keyword), chosen)

    def type(self, keyword: Token, name: Token) -> Clause:
        return Clause("TYPE", offset_of(keyword), unquote(name))

    def covering(self, keyword: Token, x: Expression, y: Expression) -> Clause:
        return Clause("COVERING", offset_of(keyword), (x, y))

    def priority(self, keyword: Token, rank: Token) -> Clause:
        return Clause(
            "PRIORITY", offset_of(keyword), whole_number(rank, "points of priority", least=0)
        )

    def lifetime(self, keyword: Token, length: Length) -> Clause:
        if length.in_ticks:
            raise OffsetError(offset_of(keyword), "expected FOR in a unit of time, not in TICKS")
        check_fixed(length, offset_of(keyword))
        return Clause("FOR", offset_of(keyword), length.amount)

    def monitor(self, keyword: Token, kind: Token, spares: Token | None) -> Clause:
        if kind.upper() == "SEQUENTIAL":
            return Clause(
                "MONITOR", offset_of(keyword), whole_number(spares, "spares") if spares else 1
            )
        if kind.upper() != "PARALLEL" or spares:
            raise OffsetError(offset_of(kind), "expected PARALLEL, or SEQUENTIAL and its spares")
        return Clause("MONITOR", offset_of(keyword), 0)

    def quality(self, keyword: Token, *parts: Policy | Token) -> Clause:
        policies: dict[str, Policy] = {}
        for policy in (part for part in parts if isinstance(part, Policy)):
            if policies.setdefault(policy.metric, policy) is not policy:
                raise OffsetError(policy.at, f"{policy.metric} is given twice")
        return Clause("QUALITY", offset_of(keyword), tuple(policies.values()))

    def policy(self, name: Token, sign: Token, *branches: _Branch) -> Policy:
        metric = name.lower()
        if metric not in METRICS:
            raise OffsetError(offset_of(name), f"unknown metric '{name}'; {suggest(name, METRICS)}")
        wanted = ">" if metric == AT_LEAST else "<"
        if sign not in (wanted, wanted + "="):
            raise OffsetError(offset_of(sign), f"expected {metric} {wanted}=")
        return Policy(metric, tuple(_threshold(metric, each) for each in branches))

    def limit(self, number: Token, unit: Token | None) -> _Branch:
        return _Branch(number, unit)

    def when(self, limit: _Branch, condition: Expression) -> _Branch:
        return limit._replace(condition=condition)

    def during(self, limit: _Branch, start: Token, end: Token) -> _Branch:
        if time_of_day_ms(start) == time_of_day_ms(end):
            raise OffsetError(offset_of(end), "expected two different times of day")
        return limit._replace(condition=(time_of_day_ms(start), time_of_day_ms(end)))


@v_args(inline=True)
class Builder(_SelectionBuilder):
    """Builds a Statement from the parse tree."""

    def select(self, keyword: Token, *parts: Item | Clause) -> Statement:
        clauses = _by_keyword([part for part in parts if isinstance(part, Clause)])
        return Statement([part for part in parts if isinstance(part, Item)], clauses)

    def rule(
        self, keyword: Token, first: Expression, second: Expression | None, *parts: Token | Clause
    ) -> Statement:
        name = next(unquote(part) for part in parts if isinstance(part, Token))
        clauses = _by_keyword([part for part in parts if isinstance(part, Clause)])
        return Statement([Item(first, name)], clauses, True, second)

    def item(self, expression: Expression, alias: Token | None) -> Item:
        return Item(expression, alias and unquote(alias))

    def setting(self, keyword: Token, value: object) -> Clause:
        return Clause(keyword.upper(), offset_of(keyword), value)

    def flag(self, keyword: Token) -> Clause:
        return self.setting(keyword, True)

    def window(self, bracket: Token, window: Window) -> Clause:
        return Clause("a window", offset_of(bracket), window)

    def group_by(self, keyword: Token, *keys: Token) -> Clause:
        return self.setting(keyword, tuple(dict.fromkeys(unquote(key).lower() for key in keys)))

    def baseline(self, keyword: Token, name: Token, amount: Token | None) -> Clause:
        if name.upper() not in FILLERS:
            raise OffsetError(
                offset_of(name), f"unknown baseline '{name}'; {suggest(name, FILLERS)}"
            )
        if amount and name.upper() != "CHANGE":
            raise OffsetError(offset_of(amount), "only USING CHANGE takes a number")
        return self.setting(keyword, (name.upper(), self.amount(amount) if amount else 0.0))

    def range(self, length: Length, slide: Length | None) -> Range:
        return Range(length, slide or length)

    def since(self, time: Token, slide: Length | None) -> Since:
        check_fixed(slide, offset_of(time))
        return Since(time_of_day_ms(time), slide or Length(1, in_ticks=True))

    def last(self, readings: int, slide: int | None) -> Last:
        return Last(readings, slide or 1)

    def enough(self, readings: int, *given: Clause) -> Enough:
        options = _by_keyword(list(given))
        aging, cost, within = (options.get(keyword) for keyword in ("AGING", "COST", "WITHIN"))
        if aging and not 0 < aging.value <= 1:
            raise OffsetError(aging.at, "expected AGING above 0 and at most 1")
        if cost and cost.value > 1:
            raise OffsetError(cost.at, "expected COST from 0 to 1, as a share of λ")
        if within:
            check_fixed(within.value, within.at)
        return Enough(
            readings,
            each="EACH" in options,
            aging=aging.value if aging else None,
            cost=cost.value if cost else None,
            within=within.value if within else None,
            model=_model(options.get("MODEL")),
            memory_ticks=_memory_ticks(options.get("MEMORY")),
        )

    def readings(self, count: Token) -> int:
        return whole_number(count, "readings")

    def duration(self, amount: Token, unit: Token) -> Length:
        return length_of(amount, unit)

    def amount(self, number: Token) -> float:
        return finite_number(number)

    def number(self, number: Token) -> Number:
        return Number(self.amount(number), at=offset_of(number))

    def field(self, prefix: Token | None, name: Token) -> Field:
        sources = unquote(prefix[:-1]) if prefix else "*"
        return Field(unquote(name).lower(), sources, at=offset_of(prefix or name))

    def binary(self, left: Expression, sign: Token, right: Expression) -> Binary:
        spelling = {"==": "=", "<>": "!="}.get(sign, sign.upper())
        return Binary(spelling, left, right, at=offset_of(sign))

    def between(
        self, value: Expression, keyword: Token, low: Expression, high: Expression
    ) -> Binary:
        at = offset_of(keyword)
        return Binary(
            "AND", Binary(">=", value, low, at=at), Binary("<=", value, high, at=at), at=at
        )

    def not_between(self, value: Expression, keyword: Token, *rest: Any) -> Not:
        return self.negation(keyword, self.between(value, *rest))

    def is_null(self, operand: Expression, keyword: Token, negated: Token | None) -> Expression:
        test = IsNull(operand, at=offset_of(keyword))
        return self.negation(negated, test) if negated else test

    def alternative(self, condition: Expression, value: Expression) -> tuple[Expression, ...]:
        return condition, value

    def case(self, keyword: Token, *parts: Any) -> Case:
        *alternatives, otherwise = parts
        conditions, values = zip(*alternatives, strict=True)
        return Case(
            conditions, (*values, otherwise) if otherwise else values, at=offset_of(keyword)
        )

    def negation(self, keyword: Token, operand: Expression) -> Not:
        return Not(operand, at=offset_of(keyword))

    def minus(self, sign: Token, operand: Expression) -> Expression:
        if isinstance(operand, Number):
            return Number(-operand.value, at=offset_of(sign))
        return Binary("-", Number(0), operand, at=offset_of(sign))

    def named_number(self, word: Token, number: Token) -> _NamedNumber:
        return _NamedNumber(word.upper(), finite_number(number), offset_of(word))

    def call(
        self, name: Token, first: Expression | Token, *rest: Expression | _NamedNumber
    ) -> Aggregate | Call:
        spelling = name.upper()
        if spelling not in OPERATORS and spelling not in FUNCTIONS:
            raise OffsetError(offset_of(name), f"unknown function '{name}'; {function_hint(name)}")
        if isinstance(first, Token):
            if spelling in FUNCTIONS or not OPERATORS[spelling].takes_star:
                raise OffsetError(offset_of(first), "expected a field; only COUNT takes *")
            first = Field("*", at=offset_of(first))
        if spelling in FUNCTIONS:
            return _function_call(name, first, *rest)
        return Aggregate(spelling, first, _parameter(name, *rest), at=offset_of(name))


def _function_call(name: Token, *given: Expression | _NamedNumber) -> Call:
    function = FUNCTIONS[name.upper()]
    arguments = tuple(each for each in given if not isinstance(each, _NamedNumber))
    if len(arguments) < len(given) or not function.accepts(len(arguments)):
        usage = f"expected {name.upper()}({function.usage})"
        raise OffsetError(offset_of(name), ". ".join(filter(None, (usage, function.description))))
    return Call(name.upper(), arguments, at=offset_of(name))


def _parameter(name: Token, *given: Expression | _NamedNumber) -> float | None:
    """The value of what follows an operator's argument. A lone word has been parsed as a field."""
    wanted = OPERATORS[name.upper()].parameter
    if not given and not (wanted and wanted.required):
        return None
    if wanted and len(given) == 1:
        match given[0]:
            case Field(word, "*") if word.upper() == wanted.word and not wanted.allows:
                return HOLD
            case Number(value) | _NamedNumber(wanted.word, value):
                if wanted.allows and wanted.allows(value):
                    return value
    spelling = name.upper()
    forms = [] if wanted and wanted.required else [f"{spelling}(field)"]
    forms += [f"{spelling}(field, {wanted.usage})"] if wanted else []
    problem = f"expected {' or '.join(forms)}"
    if spelling in _OF_SINGLE_VALUES:
        problem += f"; to compare single values, use {_OF_SINGLE_VALUES[spelling]}"
    raise OffsetError(given[0].at if given else offset_of(name), problem)


def _model(option: Clause | None) -> int:
    if option and option.value.upper() not in _MODELS:
        raise OffsetError(option.at, "expected MODEL BINOMIAL or MODEL POISSON")
    return _MODELS[option.value.upper()] if option else AUTOMATIC


def _memory_ticks(option: Clause | None) -> int:
    if option is None:
        return DEFAULT_MEMORY_TICKS
    if not isinstance(option.value, Length):
        return NEVER_FORGET
    if not option.value.in_ticks:
        raise OffsetError(option.at, "expected MEMORY in TICKS, or MEMORY ALL")
    return option.value.amount


def _by_keyword(clauses: list[Clause]) -> dict[str, Clause]:
    found: dict[str, Clause] = {}
    for clause in clauses:
        if found.setdefault(clause.keyword, clause) is not clause:
            raise OffsetError(clause.at, f"{clause.keyword} is given twice")
    return found


def _threshold(metric: str, branch: _Branch) -> Threshold:
    number, unit, condition = branch
    threshold = Threshold(_value(metric, number, unit), place_of(number, unit or number))
    if isinstance(condition, tuple):
        return replace(threshold, during=condition)
    return replace(threshold, when=condition)


def _value(metric: str, number: Token, unit: Token | None) -> float:
    value = finite_number(number)
    if metric in ("age", "interval"):
        length = length_of(number, unit) if unit else None
        if length is None or length.in_ticks:
            raise OffsetError(offset_of(number), f"expected a time, as in {metric} <= 30 SECONDS")
        check_fixed(length, offset_of(number))
        return length.amount
    if metric == "loss":
        share = value / 100 if unit == "%" else value
        if share > 1 or unit not in (None, "%"):
            raise OffsetError(offset_of(number), "expected a share, as in loss <= 10%")
        return share
    if unit:
        raise OffsetError(
            offset_of(unit), f"{metric} takes a bare number, in the sources' own unit"
        )
    return value
