"""A sample that moves faster in some places than in others.

The frame's f is then a mixture, which one rate would read as subdiffusion, and other terms as blinking or noise.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual, through
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables
from aiuq_cli.scattering.recording.patchiness import MIN_SCORE

SPREAD_ERROR = 0.25  # of the measured spread, as a share of it; the parts that it came from straddle any boundary
SHARE_ERROR = 0.2


def _sizes(spread: Array, share: Array) -> tuple[Array, Array]:
    """The MSD of the slow and of the fast places, over their geometric mean."""
    odds = np.sqrt(share / (1 - share))
    return np.exp(-spread * odds), np.exp(spread / odds)


class Patches(Term):
    """(1 − p) f(s₁ MSD) + p f(s₂ MSD): slow and fast places, which match three moments of any spread of log MSD.

    The model's MSD is the geometric mean, and `spread` is the standard deviation of its logarithm.
    """

    name = "patches"
    step = Step.MOTION
    spread: float
    prior_weight: float

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return (
            Unknown("spread", self.spread, 0.0, 3.0, SPREAD_ERROR * self.spread, self.prior_weight),
            Unknown("fast share", 0.5, 0.05, 0.95, SHARE_ERROR, self.prior_weight),
        )

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        assert context.times
        model, isf, share = context.model, context.wavevectors.isf, own["fast share"]
        msd = through(lambda t, *theta: model.msd(t, model.values(theta)), context.times, *context.theta)
        slow = through(lambda *values: _sizes(*values)[0], own["spread"], share)
        fast = through(lambda *values: _sizes(*values)[1], own["spread"], share)
        return curve + (1 - share) * isf(slow * msd) + share * isf(fast * msd) - isf(msd)

    def reported(self, reading: Reading) -> dict[str, float]:
        slow, fast = _sizes(*np.array(list(reading.values.values())))
        return {"slow": float(slow), "fast": float(fast), "fast_share": reading.values["fast share"]}

    def describe(self, reading: Reading) -> str:
        slow, fast, share = self.reported(reading).values()
        return (
            f"The MSD is a geometric mean over places, fitted as {1 - share:.0%} of the signal at {slow:.2g} times it"
            f" and {share:.0%} at {fast:.2g} times."
        )


def propose(best: Maximum) -> Proposal | None:
    """A model with an f or axes of its own is left as it is."""
    found, model = best.problem.survey.places.patchiness, best.problem.model
    if not found.found or model.isf or model.axes:
        return None
    term = Patches(found.spread, best.sandwich.discount)
    return Proposal("Is the frame a mixture of fast and slow places?", found.score, MIN_SCORE, [term])


CANDIDATE = Candidate(propose)
