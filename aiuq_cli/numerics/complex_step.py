"""Complex-step differentiation: g′(x) = Im g(x + i STEP) / STEP, with no rounding error.

The functions here are NumPy's, but ten times as quick on what `dual.through` passes: stacks shaped (variable, row,
column) whose layers all have the same real part.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from aiuq_cli.support.lazy import OnFirstUse

if TYPE_CHECKING:
    import numpy as np
else:
    np = OnFirstUse("numpy")

STEP = 1e-30


def _to_first_order(name: str, derivative: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    """`derivative` takes the argument and the function's value."""

    def apply(z: Any) -> Any:
        function = getattr(np, name)
        if np.ndim(z) != 3 or not np.iscomplexobj(z):
            return function(z)
        result, value = np.empty_like(z), function(x := z[0].real)
        result.real = value
        np.multiply(derivative(x, value), z.imag, out=result.imag)
        return result

    return apply


exp = _to_first_order("exp", lambda _, value: value)
log = _to_first_order("log", lambda x, _: 1 / x)
sin = _to_first_order("sin", lambda x, _: np.cos(x))
arctan = _to_first_order("arctan", lambda x, _: 1 / (1 + x**2))
