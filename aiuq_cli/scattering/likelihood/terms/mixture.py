"""The form of the terms that put the signal of other wavevectors into a ring."""

from copy import replace

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.autocovariance import model_isf
from aiuq_cli.scattering.likelihood.term import Context, Step, Term, Variables
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors


class Mixture(Term):
    """f + Σ s (f′ − f) over some sources, each of which has one unknown. The arrays are shaped (source, ring)."""

    step = Step.MOTION
    shares: Array  # s, if the unknown is 1
    q2: Array  # see Wavevectors
    dispersion: Array
    prior_weight: float

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        assert context.times and context.axial
        total = change = Dual(0.0)
        for unknown, shares, *mixed in zip(own.values(), self.shares, self.q2, self.dispersion, strict=True):
            share = unknown * shares[context.rows, None]
            other = model_isf(
                replace(context, wavevectors=Wavevectors(*mixed)[context.rows]), context.times, context.axial
            )
            total, change = total + share, change + share * (other - curve)
        return curve + change * (1 + total**4) ** -0.25  # together they make no more than all of a ring
