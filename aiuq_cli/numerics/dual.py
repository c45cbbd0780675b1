"""Arrays that carry their derivatives along, which is forward-mode differentiation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import field

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.complex_step import STEP
from aiuq_cli.support.frozen import Frozen


class Dual(Frozen):
    """A value with up to two axes, and its derivative by each named variable. They broadcast against each other."""

    value: Any
    slopes: Mapping[str, Any] = field(default_factory=dict)
    __array_ufunc__ = None  # so that array * dual comes to __rmul__

    @classmethod
    def variable(cls, name: str, value: Any) -> Dual:
        return cls(value, {name: 1.0})

    def chain(self, value: Any, derivative: Any) -> Dual:
        """g(self), from the value of g and of its derivative."""
        return Dual(value, {name: derivative * slope for name, slope in self.slopes.items()})

    def exp(self) -> Dual:
        value = np.exp(self.value)
        return self.chain(value, value)

    def __pow__(self, power: Any) -> Dual:
        value = self.value**power
        return self.chain(value, power * self.value ** np.where(power == 0, 0, power - 1))

    def __add__(self, other: Dual | Array | float) -> Dual:
        if not isinstance(other, Dual):
            return Dual(self.value + other, self.slopes)
        both = {name: slope + other.slopes[name] for name, slope in self.slopes.items() if name in other.slopes}
        return Dual(self.value + other.value, {**self.slopes, **other.slopes, **both})

    def __mul__(self, other: Dual | Array | float) -> Dual:
        if not isinstance(other, Dual):
            return self.chain(self.value * other, other)
        return self.chain(self.value * other.value, other.value) + other.chain(0.0, self.value)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Dual | Array | float) -> Dual:
        return self + -1.0 * other

    def __rsub__(self, other: Array | float) -> Dual:
        return -1.0 * self + other

    def stack(self, names: Sequence[str]) -> Array:
        """The value and then these derivatives, shaped (1 + variable, row, column)."""
        parts = [self.value, *(self.slopes.get(name, 0.0) for name in names)]
        shape = np.broadcast_shapes((1, 1), *{np.shape(part) for part in parts})
        stacked = np.empty((len(parts), *shape))
        for row, part in zip(stacked, parts, strict=True):
            row[:] = part
        return stacked

    def linear(self, operator: Callable[[Array], Array]) -> Dual:
        """A linear map of the last two axes, which acts on the derivatives as it does on the value."""
        value, *slopes = operator(self.stack(list(self.slopes)))
        return Dual(value, dict(zip(self.slopes, slopes, strict=True)))


def through(function: Callable[..., Any], *arguments: Dual) -> Dual:
    """function(*arguments), for any function that accepts complex arrays, differentiated by complex step.

    An argument that has derivatives arrives shaped (variable, row, column), and any other as it is.
    """
    names = list(dict.fromkeys(name for argument in arguments for name in argument.slopes))
    if not names:
        return Dual(function(*(argument.value for argument in arguments)))
    stepped = (one.value + 1j * STEP * one.stack(names)[1:] if one.slopes else one.value for one in arguments)
    result = function(*stepped)
    return Dual(result[0].real, dict(zip(names, result.imag / STEP, strict=True)))
