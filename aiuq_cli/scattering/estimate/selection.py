"""The loop that builds a fit: test for a term, add it if the test asks for it, and climb again."""

from copy import replace
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.scoring import maximise
from aiuq_cli.scattering.estimate.climbing import climb
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Proposal
from aiuq_cli.scattering.likelihood.term import Term
from aiuq_cli.scattering.likelihood.terms import blur
from aiuq_cli.scattering.likelihood.terms.bend import Bend
from aiuq_cli.scattering.likelihood.terms.registry import CANDIDATES
from aiuq_cli.support.decisions import Decision

TRIAL_TOLERANCE = 0.1  # of the discounted log-likelihood, in which a parameter costs one
TRIAL_EVALUATIONS = 25
BEND_MARGIN = 1.0  # a near tie goes to the model that the user asked for
WRONG_MODEL = "Another shape of the MSD explains it better, so the terms were chosen with the MSD free to bend."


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
    return climb(best.problem, widened.setup, trial.values, best.sandwich.discount, not only_bounds)


class _Step(NamedTuple):
    best: Maximum
    decision: Decision
    bend: _Trial | None = None  # if it beat the proposed terms


def _decide(best: Maximum, proposal: Proposal) -> _Step:
    """Of the proposed terms, the one that gains most is kept."""
    test = proposal.question, float(proposal.evidence), float(proposal.threshold)
    if not proposal.terms:
        return _Step(best, Decision(*test, proposal.otherwise, False))
    trials = [_Trial(0.0, 0, proposal.terms[0], best.values)]
    if len(proposal.terms) > 1 or proposal.gain is not None or proposal.mimics_misfit:
        trials = sorted((_trial(best, term) for term in proposal.terms), key=lambda trial: -trial.gain)
    if proposal.gain is not None and trials[0].gain < proposal.gain:
        return _Step(best, Decision(*test, "Its term did not improve the fit, so it was left out.", False))
    if proposal.mimics_misfit and not best.setup.term(Bend):
        bend = _trial(best, Bend())
        if bend.gain > trials[0].gain + BEND_MARGIN:
            return _Step(best, Decision(*test, WRONG_MODEL, False), bend)
    for trial in trials:
        if found := _with_term(best, trial, proposal.only_bounds):
            return _Step(found, Decision(*test, trial.term.describe(found.reading(trial.term)), proposal.notable))
    return _Step(best, Decision(*test, "The fit did not converge with its term, so that was left out.", False))


def select_terms(plain: Maximum) -> tuple[Maximum, list[Decision]]:
    """If the model proves wrong, the choice begins again with a `Bend`, which is then among the maximum's terms."""
    best, decisions = plain, list[Decision]()
    for candidate in CANDIDATES:
        if (candidate.for_one_particle or not best.problem.survey.lone) and (proposal := candidate.propose(best)):
            best, decision, bend = _decide(best, proposal)
            if bend and (bent := _with_term(plain, bend._replace(values=plain.values | bend.values), False)):
                best, decisions = select_terms(bent)
                return best, [decision, *decisions]
            decisions.append(decision)
    return best, decisions


def without_bend(best: Maximum, plain: Maximum) -> Maximum | None:
    """The model as it was asked for, with the terms that were chosen. `plain` is its maximum with none."""
    if not best.setup.term(Bend):
        return best
    setup = replace(best.setup, terms=tuple(term for term in best.setup.terms if not isinstance(term, Bend)))
    return climb(best.problem, setup, best.values | plain.values, best.sandwich.discount)


def with_limited_blur(best: Maximum) -> Maximum:
    """The one choice that has to be made again when another model takes over a fit's terms."""
    proposal = blur.propose(best)
    return _decide(best, proposal).best if proposal else best
