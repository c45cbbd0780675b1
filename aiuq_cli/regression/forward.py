"""A model's outputs for many sets of parameters at once."""

import warnings
from collections.abc import Mapping, Sequence
from copy import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import field

from aiuq_cli.models.formula import Expression
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.regression.tape import Recorded, Tape
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen

TOLERANCE = 1e-7  # of the integration, relative
ROUGH_TOLERANCE = 1e-5  # enough for averages over many runs, which scatter by a thousand times as much
MAX_ODE_STEPS = 5000  # between two times

type Columns = Mapping[str, Array]


class _Solution(NamedTuple):
    values: Mapping[str, Any]  # of the parameters and constants
    times: Array  # increasing
    states: Array  # (state, set, time)

    def answers(self, values: Mapping[str, Any], times: Array) -> bool:
        same = all(np.array_equal(value, self.values.get(name, np.nan)) for name, value in values.items())
        return same and bool(np.isin(times, self.times).all())


class Ode(Frozen):
    """The system d(state)/d(time) = rate, with a formula for each state's rate and for its initial value."""

    time: str  # the column
    origin: float  # when the initial values hold
    rates: Mapping[str, Expression]
    initial: Mapping[str, Expression]
    tolerance: float = TOLERANCE
    _latest: list[_Solution] = field(default_factory=list)  # outputs and quantities share one solution

    def _integrate(self, values: Mapping[str, Any], times: Array, count: int) -> Array:
        """Solve by LSODA, for states shaped (state, set, time), with NaN for a set on which the solver fails.

        All the sets form one system with a banded Jacobian, so that each formula is evaluated once a step.
        """
        from scipy.integrate import ODEintWarning, odeint

        names, start = list(self.rates), np.empty((count, len(self.rates)))
        fixed = {name: np.full(count, value, float) for name, value in values.items()}  # so that 1/0 is no exception
        for place, name in enumerate(names):
            start[:, place] = self.initial[name].evaluate(fixed)
        tape, rates, current, now = Tape(count), np.empty_like(start), start.T.copy(), np.empty(count)
        changing = zip([*names, self.time], [*current, now], strict=True)
        scope = fixed | {name: Recorded(tape, array) for name, array in changing}
        for column, rate in zip(rates.T, self.rates.values(), strict=True):
            tape.store(rate.evaluate(scope), column)

        def change(state: Array, time: Any) -> Array:
            current.T[...], now[...] = state.reshape(count, -1), time
            tape.replay()
            return rates.ravel()

        sizes, band = np.abs(start[np.isfinite(start) & (start != 0)]), len(names) - 1
        least = self.tolerance * min(sizes.min(initial=1), 1) / 100
        with warnings.catch_warnings(action="error", category=ODEintWarning):
            try:
                grid = np.r_[self.origin, times]
                path = odeint(
                    change, start.ravel(), grid, ml=band, mu=band, rtol=self.tolerance, atol=least, mxstep=MAX_ODE_STEPS
                )
            except ODEintWarning:
                path = np.full((len(times) + 1, start.size), np.nan)
        states = path[1:].reshape(len(times), count, -1).transpose(2, 1, 0)
        if count == 1 or np.isfinite(states).all():
            return states
        halves = slice(count // 2), slice(count // 2, None)  # one set that fails must not spoil the others
        parts = ({name: value[half] if np.ndim(value) else value for name, value in values.items()} for half in halves)
        return np.hstack(
            [self._integrate(part, times, len(start[half])) for part, half in zip(parts, halves, strict=True)]
        )

    def states(self, values: Mapping[str, Any], times: Array, count: int) -> dict[str, Array]:
        """Each state at the times, shaped (set, time), for `count` sets of parameter values, each shaped (set,)."""
        if times.min() < self.origin:
            raise UsageError(f"A row has {self.time} before {self.origin:g}, when the initial values hold. Set origin.")
        if not (self._latest and self._latest[0].answers(values, times)):
            distinct, copies = np.unique(times), {name: np.copy(value) for name, value in values.items()}
            self._latest[:] = [_Solution(copies, distinct, self._integrate(values, distinct, count))]
        solution = self._latest[0]
        return dict(zip(self.rates, solution.states[..., solution.times.searchsorted(times)], strict=True))


class Forward(Frozen):
    """The user's model: formulas, formulas of an ODE's states, or a Python function."""

    names: Sequence[str]  # of the parameters
    outputs: Sequence[Expression]  # or one Python function that gives all of them
    count: int  # of outputs
    constants: Mapping[str, float] = field(default_factory=dict)
    ode: Ode | None = None
    broadcasts: bool = True  # False for a Python function, which gets one set of parameters at a time

    def rough(self) -> Forward:
        """Quicker, and too noisy for differences."""
        return replace(self, ode=self.ode and replace(self.ode, tolerance=ROUGH_TOLERANCE, _latest=[]))

    @np.errstate(all="ignore")
    def __call__(self, thetas: Array, columns: Columns, rows: int) -> Array:
        """Shaped (set, output, row), from thetas shaped (set, parameter). It is not finite where the model fails."""
        found, scope = np.empty((len(thetas), self.count, rows)), {**self.constants, **columns}
        if not self.broadcasts:
            for theta, outputs in zip(thetas.tolist(), found, strict=True):
                given = self.outputs[0].evaluate(scope | dict(zip(self.names, theta, strict=True)))
                try:
                    outputs[...] = given
                except (TypeError, ValueError) as error:
                    raise UsageError(f"The function must return {rows} numbers for each output: {error}.") from error
            return found
        values = dict(zip(self.names, thetas.T, strict=True))
        scope |= {name: value[:, None] for name, value in values.items()}
        if self.ode:
            scope |= self.ode.states({**self.constants, **values}, columns[self.ode.time], len(thetas))
        for place, output in enumerate(self.outputs):
            found[:, place] = output.evaluate(scope)
        return found
