"""The loop that builds a fit: test for a term, add it if the test asks for it, and climb again."""

from dataclasses import replace

from aiuq_cli.scattering.estimate.climbing import climb
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Proposal
from aiuq_cli.scattering.likelihood.term import Term
from aiuq_cli.scattering.likelihood.terms.registry import CANDIDATES
from aiuq_cli.support.decisions import Decision


def _with_term(best: Maximum, term: Term, only_bounds: bool) -> Maximum | None:
    widened = replace(best, setup=best.setup.with_term(term))
    if only_bounds and (best.x == best.x.clip(widened.layout.lower, widened.layout.upper)).all():
        return widened
    return climb(best.problem, widened.setup, best.values, refit_wavevectors=not only_bounds)


def _decide(best: Maximum, proposal: Proposal) -> tuple[Maximum, Decision]:
    """Of the proposed terms the likeliest is kept, and each of its parameters costs one, as in Akaike's criterion."""

    def gain(trial: tuple[Term, Maximum]) -> float:
        rise = trial[1].sandwich.point.value - best.sandwich.point.value
        return rise / best.sandwich.discount - (len(trial[1].x) - len(best.x))

    trials = [(term, found) for term in proposal.terms if (found := _with_term(best, term, proposal.only_bounds))]
    test = proposal.question, float(proposal.evidence), float(proposal.threshold)
    if not proposal.terms:
        return best, Decision(*test, proposal.otherwise, False)
    if not trials:
        return best, Decision(*test, "The fit did not converge with its term, so that was left out.", False)
    term, found = chosen = max(trials, key=gain)
    if proposal.gain is not None and gain(chosen) < proposal.gain:
        return best, Decision(*test, "Its term did not improve the fit, so it was left out.", False)
    return found, Decision(*test, term.describe(found.reading(term)), proposal.notable)


def select_terms(best: Maximum) -> tuple[Maximum, list[Decision]]:
    decisions = []
    for candidate in CANDIDATES:
        if (candidate.for_one_particle or not best.problem.survey.lone) and (proposal := candidate.propose(best)):
            best, decision = _decide(best, proposal)
            decisions.append(decision)
    return best, decisions
