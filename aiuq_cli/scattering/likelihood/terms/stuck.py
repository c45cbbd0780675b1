"""Things that are stuck to the glass. When the stage moves they move too, and frame differences keep them."""

import numpy as np

from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.checks import beyond_the_msd
from aiuq_cli.scattering.likelihood.layout import key
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables
from aiuq_cli.scattering.likelihood.terms.drift import DriftError

MIN_SCORE = 2.0  # a low bar, since leaving them out costs far more than fitting them
MAX_SHARE = 100.0  # times A


class StuckShare(Term):
    """f + s × overlap(t) × exp(−q² (creep t)² / 4), where s is their power over A.

    They may creep at a speed too slow for the survey to tell from rest.
    """

    name = "stuck"
    step = Step.FRAME

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return (Unknown("share", 0.0, 0.0, MAX_SHARE),)

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        stage, lags = context.rings.stage, context.lags
        creeping = np.exp(-np.outer(context.rings.geometry.q2, (stage.creep * lags) ** 2) / 4)
        return curve + own["share"] * ((stage.overlap_at(lags) + stage.restored_at(lags)) * creeping)

    def describe(self, reading: Reading) -> str:
        """s is not stated. The differences keep only the little of them that moves, so it is no census."""
        return "Things that are stuck to the moving stage were allowed for."


def propose(best: Maximum) -> Proposal | None:
    """No test is keen enough to find them in a slow sample on a moving stage, so there they are always fitted."""
    rings, stage = best.likelihood.rings, best.problem.survey.stage
    if not rings.differenced:
        return None
    departure = beyond_the_msd(best.sandwich, np.ones((len(rings), 1)), key(StuckShare, "share"))
    evidence = departure.score if departure.estimate[0] > 0 else 0.0
    needed = stage.stiff or (stage.is_followed if best.setup.term(DriftError) else evidence > MIN_SCORE)
    terms = [StuckShare()] * needed
    return Proposal("Is something stuck to a moving stage?", evidence, MIN_SCORE, terms)


CANDIDATE = Candidate(propose, lambda _: StuckShare())
