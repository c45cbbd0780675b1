"""Formulas recorded as a flat list of NumPy calls, for an ODE solver that evaluates them thousands of times.

What does not depend on the changing values is computed once, a repeated subexpression once in each replay, and every
call writes into an array of its own, so that a replay allocates nothing.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from aiuq_cli.numerics.arrays import Array


class Recorded(NDArrayOperatorsMixin):
    """An array that changes between replays. Arithmetic on it is written to its tape, and not done."""

    def __init__(self, tape: Tape, array: Array) -> None:
        self.tape, self.array = tape, array

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **_: Any) -> Recorded:
        return self.tape.record(function, *operands)


class Tape:
    """For arrays that are all shaped (size,)."""

    def __init__(self, size: int) -> None:
        self._size, self._calls, self._results = size, list[Callable[[], Any]](), dict[Hashable, Recorded]()

    def record(self, function: np.ufunc, *operands: Any) -> Recorded:
        # A number becomes an array too, because NumPy is slower on scalars.
        arrays = [one.array if isinstance(one, Recorded) else np.full(self._size, one) for one in operands]
        key = (
            function,
            *(id(a) if isinstance(o, Recorded) else a.tobytes() for o, a in zip(operands, arrays, strict=True)),
        )
        if key not in self._results:
            self._results[key] = result = Recorded(self, np.empty(self._size))
            self._calls.append(partial(function, *arrays, out=result.array))
        return self._results[key]

    def store(self, value: Any, target: Array) -> None:
        """Have each replay copy a result, or a constant, into `target`."""
        self._calls.append(partial(target.__setitem__, ..., value.array if isinstance(value, Recorded) else value))

    def replay(self) -> None:
        for call in self._calls:
            call()
