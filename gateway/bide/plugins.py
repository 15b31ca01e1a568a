"""Users' own functions and operators, and the modules that register them.

Each becomes an ordinary row in the language's tables. The row wraps the user's code, so that a
failure in it gives null and a warning, and never stops the engine.
"""

import importlib
import inspect
import logging
import math
import pickle
import re
import reprlib
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

from bide.core.limits import MAX_MAGNITUDE
from bide.core.text import printable
from bide.errors import UsageError
from bide.operators.pane import Span
from bide.operators.table import OPERATORS, Answer, Operator, Panes, of_values
from bide.operators.tallies import Tally
from bide.query.functions import FUNCTIONS, Function

log = logging.getLogger(__name__)

_BUILT_IN = frozenset([*FUNCTIONS, *OPERATORS, "NOT"])
# What users' code may raise. Ctrl-C still gets through.
_FAILURES = (Exception, SystemExit)

# The plug-in that registered each name, and the one that is being imported now.
_plugin_of: dict[str, str] = {}
_importing: ContextVar[str | None] = ContextVar("importing", default=None)
_accumulators: dict[str, "type[Accumulator]"] = {}
_failure_counts: Counter[str] = Counter()
_collected: ContextVar[dict[str, str] | None] = ContextVar("collected", default=None)


class Accumulator(Protocol):
    """An operator that keeps running figures, so that a window need not keep its values."""

    def add(self, value: float) -> None:
        """Count one more value."""

    def merge(self, other: Self) -> None:
        """Count all the values that `other` has counted, and leave `other` unchanged."""

    def result(self) -> float | None:
        """The operator's value. At least one value has been counted."""


def register_function(
    name: str, function: Callable[..., float | None], *, unit: str = "", description: str = ""
) -> None:
    """Let queries call `function` by this name, wherever an expression may stand.

    It takes one or more numbers, and returns a number, or None for null. In `unit`, the result's
    unit, "{}" stands for that of the arguments. `description` defaults to the docstring.
    Raises UsageError if the name is built in. A name that was registered before is replaced.
    """
    name = _check_registration(name, function, unit)
    description = description or (inspect.getdoc(function) or "").partition("\n")[0]
    guarded = partial(_call_safely, name, function)
    # inspect.signature follows this, so queries are checked against the user's own parameters.
    guarded.__wrapped__ = function  # type: ignore[attr-defined]
    _claim(name)
    FUNCTIONS[name] = Function(guarded, description, unit)


def register_operator(
    name: str,
    operator: Callable[[list[float]], float | None] | type[Accumulator],
    *,
    unit: str = "",
) -> None:
    """Let queries use `operator` by this name, as they use AVG.

    It is either a function of the list of a window's values, or a class with the methods `add`,
    `merge` and `result`. A window with no values gives null without a call. `name` and `unit` are
    as for `register_function`.
    """
    name = _check_registration(name, operator, unit)
    if not isinstance(operator, type):
        _claim(name)
        OPERATORS[name] = of_values(partial(_call_safely, name, operator), unit=unit)
        return
    for method in ("add", "merge", "result"):
        if not callable(getattr(operator, method, None)):
            raise UsageError(f"cannot register {name}: {operator.__name__} has no {method} method")
    _claim(name)
    _accumulators[name] = operator
    kind = _AccumulatorKind(name)
    OPERATORS[name] = Operator(kind.answer, (kind,), unit=unit)


def load_plugins(modules: Iterable[str], folder: Path) -> None:
    """Import these modules, each of which is either installed or in `folder`."""
    folder = folder.resolve()
    for module in modules:
        if not all(part.isidentifier() for part in module.split(".")) or module.endswith(".py"):
            raise UsageError(
                f"plugins: expected a module's name, such as 'my_functions' for the file"
                f" my_functions.py, but got {module!r}"
            )
        if str(folder) not in sys.path:
            # Last, so that a file in that folder cannot replace a module that Bide needs.
            sys.path.append(str(folder))
        _import(module, folder)


@contextmanager
def collect_failures() -> Iterator[dict[str, str]]:
    """Keep the first warning about each name, instead of logging it."""
    warnings: dict[str, str] = {}
    token = _collected.set(warnings)
    try:
        yield warnings
    finally:
        _collected.reset(token)


def _import(module: str, folder: Path) -> None:
    importlib.invalidate_caches()
    token = _importing.set(module)
    try:
        imported = importlib.import_module(module)
    except _FAILURES as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            problem = f"there is no module {module!r}, either in {folder} or installed"
        else:
            problem = f"cannot load {module!r}: {_describe(error)}"
        raise UsageError(f"plugins: {problem}") from None
    finally:
        _importing.reset(token)
    own_file = folder / f"{module}.py"
    if own_file.exists() and getattr(imported, "__file__", None) != str(own_file):
        raise UsageError(f"plugins: another module is already called {module!r}; rename {own_file}")


def _check_registration(name: object, code: object, unit: object) -> str:
    """Return the name as the tables spell it."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d]\w*", name):
        raise UsageError(f"expected a name such as 'HEAT_INDEX', but got {name!r}")
    name = name.upper()
    if name in _BUILT_IN:
        raise UsageError(f"cannot register {name}: the name is built in; choose another")
    if not callable(code):
        raise UsageError(f"cannot register {name}: expected a function, but got {code!r}")
    if not isinstance(unit, str):
        raise UsageError(f"cannot register {name}: expected text as its unit, but got {unit!r}")
    return name


def _claim(name: str) -> None:
    """Free a name for a new row. A notebook may redefine one, but two plug-ins cannot share it."""
    if (plugin := _importing.get()) and _plugin_of.setdefault(name, plugin) != plugin:
        raise UsageError(f"cannot register {name}: the plug-in {_plugin_of[name]!r} already has it")
    FUNCTIONS.pop(name, None)
    OPERATORS.pop(name, None)


def _call_safely(name: str, code: Callable[..., Any], *arguments: object) -> float | None:
    try:
        value = code(*arguments)
    except _FAILURES as error:
        given = f" on {', '.join(map(reprlib.repr, arguments))}" if arguments else ""
        _warn(name, f"failed{given}: {_describe(error)}")
        return None
    try:
        if value is None or math.isnan(value):
            return None
        if abs(value) <= MAX_MAGNITUDE:
            return float(value)
    except _FAILURES:
        pass
    _warn(name, f"returned {reprlib.repr(value)}, not a number within ±{MAX_MAGNITUDE:g}")
    return None


def _warn(name: str, problem: str) -> None:
    message = printable(f"{name} gives null, because it {problem}")
    if (collected := _collected.get()) is not None:
        collected.setdefault(name, message)
        return
    _failure_counts[name] += 1
    count = _failure_counts[name]
    # Only the 1st, 10th, 100th and so on, since a function may fail on every reading for years.
    if str(count).rstrip("0") == "1":
        log.warning("%s%s", message, f" ({count:,} failures so far)" if count > 1 else "")


def _describe(error: BaseException) -> str:
    """The error, and the line of the user's code that it came from."""
    text = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename not in (__file__, importlib.__file__) and "<frozen" not in frame.filename
    ]
    # The deepest line in the file that Bide called, rather than one in a library that it uses.
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f"{text} ({own[-1].filename}, line {own[-1].lineno})" if own else text


class _AccumulatorTally(Tally, gc=True):
    """Holds a user's accumulator in a pane. After a failure, every window over the pane is null."""

    name: str = ""
    count: int = 0
    accumulator: Accumulator | None = None

    @classmethod
    def empty(cls, name: str) -> Self:
        tally = cls(name=name)
        with tally._guard("__init__"):
            tally.accumulator = _accumulators[name]()
        return tally

    def add(self, times_ms: Sequence[int], values: Sequence[float]) -> None:
        self.count += len(values)
        if self.accumulator is not None:
            with self._guard("add"):
                for value in values:
                    self.accumulator.add(value)

    def encode(self) -> bytes:
        """Only pickle can save an object of the user's own class."""
        try:
            return pickle.dumps((self.count, self.accumulator))
        except _FAILURES as error:
            _warn(self.name, f"cannot be pickled for a restart or a revision: {_describe(error)}")
            return pickle.dumps((self.count, None))

    def decode(self, encoded: bytes) -> Self:
        tally = type(self)(name=self.name, count=1)
        with tally._guard("unpickling"):
            tally.count, tally.accumulator = pickle.loads(encoded)
        return tally

    def merge(self, later: Self) -> None:
        if not later.count:
            return
        self.count += later.count
        if later.accumulator is None:
            self.accumulator = None
        elif self.accumulator is not None:
            with self._guard("merge"):
                self.accumulator.merge(later.accumulator)

    def result(self) -> float | None:
        if self.accumulator is None or not self.count:
            return None
        return _call_safely(self.name, self.accumulator.result)

    @contextmanager
    def _guard(self, step: str) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            self.accumulator = None
            _warn(self.name, f"failed in {step}: {_describe(error)}")


@dataclass(frozen=True)
class _AccumulatorKind:
    """Makes one operator's tallies. It holds only the name, so that pickled panes still match."""

    name: str

    def __call__(self, tick_ms: int) -> _AccumulatorTally:
        return _AccumulatorTally.empty(self.name)

    def answer(self, panes: Panes, span: Span, parameter: float | None) -> Answer:
        pooled = _AccumulatorTally.empty(self.name)
        for pane in panes:
            pooled.merge(pane[self])
        return Answer(pooled.result())
