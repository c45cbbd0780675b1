"""An error in the velocity at which the modes follow a drift."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.autocovariance import neighbours
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables

REACH = 6.0  # standard errors, past which the prior leaves nothing
PRIOR_WEIGHT = 30.0  # about how far the likelihood of a slow sample overstates the data


class DriftError(Term):
    """A sample that runs ahead of v adds Δ ((k + 1) f(k + 1) − (k − 1) f(k − 1)) to the differences at lag k.

    Δ is the fall of cos(q·v). The parameter is the error of v in standard errors, with a normal prior.
    """

    name = "drift"
    step = Step.SIGNAL
    at_rest: float = REACH  # the standard errors by which v exceeds zero

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return (Unknown("error", 0.0, -min(self.at_rest, REACH), REACH, 1.0, PRIOR_WEIGHT),)

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        assert context.isf
        lags = context.lags[:-1]

        def ahead(isf: Array) -> Array:
            later, earlier = neighbours(isf)
            return (lags + 1) * later - (lags - 1) * earlier

        return curve + own["error"] * context.rings.stage.coupling_error[:, None] * context.isf.linear(ahead)

    def describe(self, reading: Reading) -> str:
        return "The error of the stage's velocity was carried into the fit."


def propose(best: Maximum) -> Proposal | None:
    """Drift changes a frame by A q² v². In a slow sample that all but fixes A, so an error in v matters."""
    stage = best.likelihood.rings.stage
    if stage.coupling is None or not best.barely_rearranges:
        return None
    at_rest = ((1 - stage.coupling) / np.maximum(stage.coupling_error, 1e-300)).min()
    question = "Is the sample so slow that an error in its drift matters?"
    return Proposal(question, np.nan, np.nan, [DriftError(float(at_rest))], notable=False)


CANDIDATE = Candidate(propose)
