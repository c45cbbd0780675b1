"""Things that are stuck to the glass. When the stage moves they move too, and frame differences keep them."""

from dataclasses import dataclass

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
MISSING_AT_EDGES = 0.8  # the share of the change under the window's slopes that may be missing


@dataclass(frozen=True)
class StuckShare(Term):
    """f + s × overlap(t) × exp(−q² (creep t)² / 4), where s is their power over A.

    They may creep at a speed too slow for the survey to tell from rest.
    """

    name = "stuck"
    step = Step.FRAME
    least: float = 0.0

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return (Unknown("share", 0.0, self.least, MAX_SHARE),)

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        stage, lags = context.rings.stage, context.lags
        creeping = np.exp(-np.outer(context.rings.geometry.q2, (stage.creep * lags) ** 2) / 4)
        return curve + own["share"] * (stage.overlap_at(lags) * creeping)

    def describe(self, reading: Reading) -> str:
        share = max(reading.values["share"], 0)
        return f"Things stuck to the moving stage were fitted, and hold {share / (1 + share):.0%} of the signal."


def propose(best: Maximum) -> Proposal | None:
    """No test is keen enough to find such things in a slow sample on a moving stage, so there they are always fitted.

    If a stiff sample shakes, all that they add is a change under the window's slopes, which rests on a few
    particles. So then their share may be negative.
    """
    rings, stage = best.likelihood.rings, best.problem.survey.stage
    if not rings.differenced:
        return None
    departure = beyond_the_msd(best.sandwich, np.ones((len(rings), 1)), key(StuckShare, "share"))
    evidence = departure.score if departure.estimate[0] > 0 else 0.0
    needed = stage.stiff or (stage.is_followed if best.setup.term(DriftError) else evidence > MIN_SCORE)
    terms = [StuckShare(-MISSING_AT_EDGES * stage.stiff)] * needed
    return Proposal("Is something stuck to a moving stage?", evidence, MIN_SCORE, terms)


CANDIDATE = Candidate(propose, lambda _: StuckShare())
