"""The scalar functions of the query language.

A function works on single values: those of one reading, or the results of one window. To add one,
write it here and give it a row in FUNCTIONS. What works on a whole window is an operator, and
belongs in bide.operators.table.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property
from inspect import Parameter, Signature, signature

from bide.core.limits import MAX_MAGNITUDE
from bide.core.physics import MAX_HUMIDITY

# The Magnus formula for the vapour pressure over water, with the constants of Alduchov and
# Eskridge (1996): kPa at 0 °C, a pure number, and °C.
_MAGNUS_KPA, _MAGNUS_B, _MAGNUS_C = 0.61094, 17.625, 243.04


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
    # Whether it never falls as its first argument rises, so that a node can watch it.
    keeps_order: bool = False
    # Whether it is the distance from zero, which a node watches as two thresholds.
    is_size: bool = False

    def __call__(self, arguments: Sequence[float | None]) -> float | None:
        """The function's value, or None if the arguments are outside its domain."""
        if None in arguments and not self.takes_nulls:
            return None
        try:
            value = self.compute(*arguments)
        except (ArithmeticError, ValueError):
            return None
        return float(value) if value is not None and abs(value) <= MAX_MAGNITUDE else None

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


def _round(x: float, digits: float = 0) -> float | None:
    """Python's own round takes halves to the even number, and 2.675 for a little less."""
    if digits != int(digits):
        return None
    shifted = Decimal(repr(x)).scaleb(int(digits))
    # Adding zero turns -0.0 into 0.0.
    return float(shifted.to_integral_value(ROUND_HALF_UP).scaleb(-int(digits))) + 0.0


def _coalesce(x: float | None, y: float | None, *others: float | None) -> float | None:
    return next((each for each in (x, y, *others) if each is not None), None)


def _magnus_exponent(celsius: float) -> float:
    if celsius <= -_MAGNUS_C:
        raise ValueError(celsius)
    return _MAGNUS_B * celsius / (_MAGNUS_C + celsius)


def _saturation(humidity: float) -> float:
    if not 0 <= humidity <= MAX_HUMIDITY:
        raise ValueError(humidity)
    return min(humidity / 100, 1)


def _dew_point(temperature: float, humidity: float) -> float:
    exponent = _magnus_exponent(temperature) + math.log(_saturation(humidity))
    return _MAGNUS_C * exponent / (_MAGNUS_B - exponent)


def _vapour_pressure_deficit(temperature: float, humidity: float) -> float:
    return _MAGNUS_KPA * math.exp(_magnus_exponent(temperature)) * (1 - _saturation(humidity))


FUNCTIONS = {
    "ABS": Function(abs, "The value without its sign.", "{}", is_size=True),
    "ROUND": Function(
        _round, "The value, rounded to so many decimal places.", "{}", keeps_order=True
    ),
    "FLOOR": Function(math.floor, "The value, rounded down.", "{}", keeps_order=True),
    "CEIL": Function(math.ceil, "The value, rounded up.", "{}", keeps_order=True),
    "SQRT": Function(math.sqrt, "The square root."),
    "EXP": Function(math.exp, "The exponential, e to the power x."),
    "LN": Function(lambda x: math.log(x), "The natural logarithm."),
    "LOG10": Function(math.log10, "The logarithm to base 10."),
    "POWER": Function(math.pow, "The first value to the power of the second."),
    "LEAST": Function(
        lambda x, y, *others: min(x, y, *others), "For a window's lowest value, use MIN.", "{}"
    ),
    "GREATEST": Function(
        lambda x, y, *others: max(x, y, *others), "For a window's highest value, use MAX.", "{}"
    ),
    "COALESCE": Function(_coalesce, "The first value that is not null.", "{}", takes_nulls=True),
    "DEW_POINT": Function(_dew_point, "The dew point in °C, from °C and % humidity.", "°C"),
    "VPD": Function(
        _vapour_pressure_deficit, "The vapour pressure deficit in kPa, from °C and %.", "kPa"
    ),
    "DISTANCE": Function(_distance, "The distance between two points.", names_arguments=False),
}
