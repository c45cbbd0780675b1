"""A model's outputs for many sets of parameters at once."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from aiuq_cli.models.formula import Expression
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.errors import UsageError

TOLERANCE = 1e-7  # of the integration, relative
MAX_ODE_STEPS = 5000  # between two times

type Columns = Mapping[str, Array]


@dataclass(frozen=True)
class Ode:
    time: str  # the column
    origin: float  # when the initial values hold
    rates: Mapping[str, Expression]
    initial: Mapping[str, Expression]

    def _integrate(self, values: Mapping[str, Any], times: Array, count: int) -> Array:
        """All the sets form one system with a banded Jacobian, so that each formula is evaluated once a step."""
        from scipy.integrate import ODEintWarning, odeint

        scope = {name: np.full(count, value) for name, value in values.items()}  # NumPy is slower on scalars
        names, start = list(self.rates), np.empty((count, len(self.rates)))
        for place, name in enumerate(names):
            start[:, place] = self.initial[name].evaluate(scope)
        rates, terms = np.empty_like(start), [rate.evaluate for rate in self.rates.values()]
        columns, current = list(rates.T), start.T.copy()
        scope.update(zip(names, current, strict=True))

        def change(state: Array, time: Any) -> Array:
            current[...], scope[self.time] = state.reshape(count, -1).T, time
            for column, term in zip(columns, terms, strict=True):
                column[...] = term(scope)
            return rates.ravel()

        sizes, band = np.abs(start[np.isfinite(start) & (start != 0)]), len(names) - 1
        least = TOLERANCE * min(sizes.min(initial=1), 1) / 100
        with warnings.catch_warnings(action="error", category=ODEintWarning):
            try:
                grid = np.r_[self.origin, times]
                path = odeint(
                    change, start.ravel(), grid, ml=band, mu=band, rtol=TOLERANCE, atol=least, mxstep=MAX_ODE_STEPS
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
        """Each shaped (set, row), for values shaped (set,)."""
        if times.min() < self.origin:
            raise UsageError(f"A row has {self.time} before {self.origin:g}, when the initial values hold. Set origin.")
        distinct, place = np.unique(times, return_inverse=True)
        return dict(zip(self.rates, self._integrate(values, distinct, count)[..., place], strict=True))


@dataclass(frozen=True)
class Forward:
    names: Sequence[str]  # of the parameters
    outputs: Sequence[Expression]  # or one Python function that gives all of them
    count: int  # of outputs
    constants: Mapping[str, float] = field(default_factory=dict)
    ode: Ode | None = None
    broadcasts: bool = True  # False for a Python function, which gets one set of parameters at a time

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
