"""The scalar functions of the query language.

A function works on single values: those of one reading, or the results of one window. To add one,
write it here and give it a row in FUNCTIONS. What works on a whole window is an operator, and
belongs in bide.operators.table.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, Signature, signature


@dataclass(frozen=True)
class Function:
    """One row of the table. A query passes the arguments that `compute` takes by position."""

    compute: Callable[..., float | None]
    # Shown when a query passes the wrong number of arguments.
    description: str
    # The result's unit. "{}" stands for the unit that the arguments share.
    unit: str = ""
    # Whether `compute` is given null arguments, as None. If not, any null makes the result null.
    takes_nulls: bool = False
    # Whether a result's default name includes the arguments, as in abs_x.
    names_arguments: bool = True

    def __call__(self, arguments: Sequence[float | None]) -> float | None:
        """The function's value, or None if the arguments are outside its domain."""
        if None in arguments and not self.takes_nulls:
            return None
        try:
            value = self.compute(*arguments)
        except (ArithmeticError, ValueError):
            return None
        return value if value is not None and math.isfinite(value) else None

    def accepts(self, argument_count: int) -> bool:
        try:
            self._signature.bind(*range(argument_count))
        except TypeError:
            return False
        return True

    @property
    def usage(self) -> str:
        """The arguments as a message shows them, such as "x, [digits]"."""
        return ", ".join(filter(None, map(_show, self._signature.parameters.values())))

    @cached_property
    def _signature(self) -> Signature:
        try:
            return signature(self.compute)
        except ValueError:
            # Some functions that are written in C, such as max, do not say what they take.
            return Signature([Parameter("values", Parameter.VAR_POSITIONAL)])


def _show(parameter: Parameter) -> str:
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return "..."
    if parameter.kind in (Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD):
        return ""
    return parameter.name if parameter.default is Parameter.empty else f"[{parameter.name}]"


def _distance(x: float, y: float, x2: float, y2: float) -> float:
    return math.hypot(x - x2, y - y2)


FUNCTIONS = {
    "DISTANCE": Function(_distance, "The distance between two points.", names_arguments=False),
}
