"""A bend in the MSD that the model lacks. It is never in a result: it keeps the choice of other terms honest.

A score test allows for a wrong shape of the MSD only to first order. So a grossly wrong model, such as Brownian motion
for a gel, could pass its misfit off as blinking.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual, through
from aiuq_cli.scattering.likelihood.term import Context, Step, Term, Unknown, Variables

START_TIME = 4.0  # frames: the middle, on a logarithmic scale, of the lags that carry most of the information


class Bend(Term):
    """t → s u + (1 − s) τ (1 − exp(−u / τ)), with u = t^a. That turns Brownian motion into a power law or a trap."""

    name = "bend"
    step = Step.TIME

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        time = Unknown("log time", np.log(START_TIME), -1.0, 6.0)
        return Unknown("exponent", 1.0, 0.1, 2.0), Unknown("free share", 0.7, 0.0, 1.0), time

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        def bent(t: Array, exponent: Array, share: Array, log_time: Array) -> Array:
            power, time = t**exponent, np.exp(log_time)
            return share * power - (1 - share) * time * np.expm1(-power / time)

        return through(bent, curve, *own.values())
