"""The loop that builds a fit: test for a term, add it if the test asks for it, and climb again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.scoring import maximise
from aiuq_cli.scattering.estimate.climbing import climb
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Proposal
from aiuq_cli.scattering.likelihood.term import Term
from aiuq_cli.scattering.likelihood.terms.bend import Bend
from aiuq_cli.scattering.likelihood.terms.registry import CANDIDATES
from aiuq_cli.support.decisions import Decision

TRIAL_TOLERANCE = 0.1  # of the discounted log-likelihood, in which a parameter costs one
TRIAL_EVALUATIONS = 25
BEND_MARGIN = 1.0  # a near tie goes to the model that the user asked for
WRONG_MODEL = "Another shape of the MSD explains it better, so no term was added."


class _Trial(NamedTuple):
    rise: float  # of the discounted log-likelihood
    cost: int  # the parameters that it adds
    term: Term
    values: dict[str, float]

    @property
    def gain(self) -> float:
        """Each parameter costs one, as in Akaike's criterion."""
        return self.rise - self.cost


def _trial(best: Maximum, term: Term) -> _Trial:
    """A rough climb with the term, which is enough to compare it with others."""
    likelihood, discount = best.setup.with_term(term).likelihood(best.problem), best.sandwich.discount
    layout = likelihood.layout
    try:
        bounds = layout.lower, layout.upper
        found = maximise(likelihood, layout.vector(best.values), *bounds, TRIAL_TOLERANCE * discount, TRIAL_EVALUATIONS)
    except LinAlgError:
        return _Trial(-np.inf, 0, term, best.values)
    rise = (found.point.value - best.sandwich.point.value) / discount
    return _Trial(rise, len(layout.names) - len(best.x), term, layout.named(found.point.x))


def _with_term(best: Maximum, trial: _Trial, only_bounds: bool) -> Maximum | None:
    widened = replace(best, setup=best.setup.with_term(trial.term))
    if only_bounds and (best.x == best.x.clip(widened.layout.lower, widened.layout.upper)).all():
        return widened
    return climb(best.problem, widened.setup, trial.values, refit_wavevectors=not only_bounds)


def _decide(best: Maximum, proposal: Proposal, model_is_wrong: bool) -> tuple[Maximum, Decision]:
    """Of the proposed terms, the one that gains most is kept."""
    test = proposal.question, float(proposal.evidence), float(proposal.threshold)
    if not proposal.terms:
        return best, Decision(*test, proposal.otherwise, False)
    if proposal.mimics_misfit and model_is_wrong:
        return best, Decision(*test, WRONG_MODEL, False)
    trials = [_Trial(0.0, 0, proposal.terms[0], best.values)]
    if len(proposal.terms) > 1 or proposal.gain is not None or proposal.mimics_misfit:
        trials = sorted((_trial(best, term) for term in proposal.terms), key=lambda trial: -trial.gain)
    if proposal.gain is not None and trials[0].gain < proposal.gain:
        return best, Decision(*test, "Its term did not improve the fit, so it was left out.", False)
    if proposal.mimics_misfit and _trial(best, Bend()).gain > trials[0].gain + BEND_MARGIN:
        return best, Decision(*test, WRONG_MODEL, False)
    for trial in trials:
        if found := _with_term(best, trial, proposal.only_bounds):
            return found, Decision(*test, trial.term.describe(found.reading(trial.term)), proposal.notable)
    return best, Decision(*test, "The fit did not converge with its term, so that was left out.", False)


def select_terms(best: Maximum) -> tuple[Maximum, list[Decision]]:
    decisions: list[Decision] = []
    for candidate in CANDIDATES:
        if (candidate.for_one_particle or not best.problem.survey.lone) and (proposal := candidate.propose(best)):
            best, decision = _decide(best, proposal, any(one.outcome == WRONG_MODEL for one in decisions))
            decisions.append(decision)
    return best, decisions
