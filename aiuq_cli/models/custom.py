"""A user's own MSD(t) or f(q, t), written in micrometres and seconds."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from aiuq_cli.models.formula import Expression
from aiuq_cli.models.model import Kind, Model, Parameter
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.complex_step import STEP
from aiuq_cli.support.errors import UsageError

REACH = 1e6  # how far a parameter with no bounds may move from its start, as a factor
SMALL_Q = 0.05  # radians per pixel at which a model of the ISF gives its apparent MSD


def _parameter(name: str, start: float, bounds: tuple[float, float] | None) -> Parameter:
    """A parameter that starts above zero stays so, unless its bounds say otherwise."""
    size = abs(start) or 1.0
    lower, upper = bounds or ((start / REACH, start * REACH) if start > 0 else (-np.inf, np.inf))
    if not lower <= start <= upper:
        raise UsageError(f"The start of {name} is outside its bounds.")
    if lower > 0:
        return Parameter(name, Kind(0, 0, (lower, min(upper, start * REACH))), (start,))
    reach = (max(lower / size, -1e3), min(upper / size, 1e3))
    return Parameter(name, Kind(0, 0, reach, logarithmic=False, factor=size), (start / size,))


def _steppable(function: Callable[[Mapping[str, Any]], Array]) -> Callable[[Mapping[str, Any]], Array]:
    """Answers a complex step by a central difference, since abs or min would give it a wrong derivative."""

    def stepped(values: Mapping[str, Any]) -> Array:
        size = 1e-6 / STEP
        real = {name: np.real(value) for name, value in values.items()}
        if not any(np.iscomplexobj(value) for value in values.values()):
            return function(real)
        up, down = (function({n: real[n] + side * size * np.imag(v) for n, v in values.items()}) for side in (1, -1))
        return (up + down) / 2 + 1j * (up - down) / (2 * size)

    return stepped


def custom_model(
    expression: Expression,
    is_isf: bool,
    start: Mapping[str, float],
    bounds: Mapping[str, tuple[float, float]],
    length: float,
    time: float,
) -> Model:
    """`length` and `time` are a pixel and a frame in the formula's units."""
    variables = ("q", "t") if is_isf else ("t",)
    names = [name for name in expression.names if name not in variables]
    if not names or not set(variables) <= set(expression.names):
        raise UsageError(f"The formula must use {' and '.join(variables)}, and at least one parameter.")
    if odd := set(names).symmetric_difference(start) | (set(bounds) - set(names)):
        raise UsageError(f"Give one --start NAME=VALUE for each of {', '.join(names)}. The odd one out is {min(odd)}.")
    parameters = tuple(_parameter(name, start[name], bounds.get(name)) for name in names)
    factors = {"q": 1 / length, "t": time} | {parameter.name: parameter.kind.factor for parameter in parameters}

    @_steppable
    def evaluate(values: Mapping[str, Any]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(expression.evaluate({name: value * factors[name] for name, value in values.items()}))

    def isf(q: Array, t: Array, **values: Any) -> Array:
        return evaluate({"q": q, "t": t, **values})

    def msd(t: Array, **values: Any) -> Array:
        if is_isf:
            return -4 / SMALL_Q**2 * np.log(isf(np.array(SMALL_Q), t, **values))
        return evaluate({"t": t, **values}) / length**2

    first = msd(np.array([1e-120, 1.0]), **{parameter.name: parameter.guesses[0] for parameter in parameters})
    if not (abs(first[0]) < 0.01 * first[1] < np.inf):
        rule = (
            "An ISF must be 1 at t = 0 and fall from there"
            if is_isf
            else "An MSD must be 0 at t = 0 and rise from there"
        )
        raise UsageError(f"{rule}. With the given starts, this formula does not.")
    return Model("custom", "a model of the user's", parameters, msd, isf=isf if is_isf else None, smooth=False)
