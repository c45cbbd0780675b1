"""Terms for what a real recording adds to the sample's own motion. Each is fitted only where it is needed."""

from dataclasses import replace

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.estimate.checks import AGREEMENT, beyond_the_msd
from aiuq_cli.scattering.estimate.climbing import Climbed, climb
from aiuq_cli.scattering.estimate.problem import Problem, Setup
from aiuq_cli.scattering.estimate.sandwich import NOISE, STUCK, Sandwich
from aiuq_cli.scattering.likelihood.covariance import exposure_from_blur
from aiuq_cli.scattering.likelihood.likelihood import Likelihood, Terms, hat_functions
from aiuq_cli.scattering.modes.roundness import smear

REARRANGED = 0.3  # 1 − f of a typical ring, over half the video
DRIFT_REACH = 6.0  # standard errors
SUSPICION = 2.0  # the score past which things stuck to the glass are taken to move
MAX_STUCK = 100.0  # times A
LEAK_DOUBT = 0.8  # the share of the change under the window's slopes that may be missing
FEW_STUCK = 0.25  # times A; more would make the moving images look rounder than they are
CONTRADICTED = 4.0  # standard errors
NOISE_KNOTS = 6
MAX_NOISE_MEMORY = 0.9


def barely_rearranges(problem: Problem, likelihood: Likelihood, x: Array) -> bool:
    """Then frame differences give the product of A and the MSD, but hardly either alone."""
    decay = likelihood.decay(x)[0][problem.survey.middle(likelihood.rings.ring)]
    return likelihood.rings.coupling is not None and decay[: len(problem.rings.frames) // 2 + 1][-1] < REARRANGED


def _climb_with(problem: Problem, setup: Setup, x: Array, terms: Terms, place: slice, columns: Array) -> Climbed | None:
    """Climb with the entries of x at `place` replaced by `columns`, whose rows are the start and the bounds."""
    old = np.array([x, setup.lower, setup.upper])
    start, lower, upper = np.hstack([old[:, : place.start], columns, old[:, place.stop :]])
    return climb(problem, replace(setup, terms=terms, lower=lower, upper=upper), start)


def _with_free_drift(problem: Problem, setup: Setup, sandwich: Sandwich) -> Climbed | None:
    """Drift changes a frame by A q² v². In a slow sample that all but fixes A, so an error in v matters."""
    likelihood, x = setup.likelihood(problem), sandwich.point.x
    rings = likelihood.rings
    if rings.coupling is None or not barely_rearranges(problem, likelihood, x):
        return None
    to_rest = ((1 - rings.coupling) / np.maximum(rings.coupling_error, 1e-300)).min()
    column = np.c_[[0, -min(to_rest, DRIFT_REACH), DRIFT_REACH]]
    return _climb_with(problem, setup, x, replace(setup.terms, drift=True), likelihood.drift_term, column)


def _with_stuck_share(problem: Problem, setup: Setup, sandwich: Sandwich) -> Climbed | None:
    """When it is the stage that moves, whatever is stuck to the glass moves too, and differences do not cancel it.

    No test is keen enough to find such things in a sample that is slow and drifts. If it shakes, all that they add
    is a change under the window's slopes, which rests on a few particles. So then their share may be negative.
    """
    likelihood, terms = setup.likelihood(problem), setup.terms
    rings, departure = likelihood.rings, beyond_the_msd(sandwich, np.ones((len(likelihood.rings.q), 1)), STUCK)
    wander, shown = problem.survey.wander, departure.estimate[0] > 0 and departure.score > SUSPICION
    suspected = wander.stiff or (rings.speed > 0 or bool(wander) if terms.drift else shown)
    if rings.coupling is None or not suspected:
        return None
    terms, least = replace(terms, stuck=True), -LEAK_DOUBT * wander.stiff
    return _climb_with(problem, setup, sandwich.point.x, terms, likelihood.stuck_term, np.c_[[0, least, MAX_STUCK]])


def _with_coloured_noise(problem: Problem, setup: Setup, sandwich: Sandwich) -> Climbed | None:
    """Colour filters, codecs and scanners all give noise that varies with q.

    It may be negative, because a codec also holds back small changes from one frame to the next.
    """
    likelihood, x = setup.likelihood(problem), sandwich.point.x
    q = likelihood.rings.q
    if len(q) < NOISE_KNOTS:
        return None
    bends = setup.noise_basis * hat_functions(q, np.linspace(q[0], q[-1], 3))[:, :-1]
    if beyond_the_msd(sandwich, bends, NOISE).score < AGREEMENT:
        return None
    knots, order = np.quantile(q, np.linspace(0, 1, min(NOISE_KNOTS, len(q) // 2))), q.argsort()
    scale = np.interp(knots, q[order], problem.survey.structure[likelihood.rings.ring[order], 0])
    coloured = replace(setup, noise_basis=scale * hat_functions(np.log(q), np.log(knots)))
    columns = np.c_[[0.1, 0, MAX_NOISE_MEMORY], np.tile([[0.2], [-1], [10]], len(knots))]
    return _climb_with(problem, coloured, x, setup.terms, likelihood.noise_terms, columns)


def _with_limited_blur(problem: Problem, setup: Setup, sandwich: Sandwich) -> Climbed | None:
    """Round images limit an unknown exposure, if all particles move alike and the fit does not demand more."""
    model, x, place = problem.model, sandwich.point.x, len(problem.model.parameters)
    unlike = model.isf or model.axes or x[setup.likelihood(problem).stuck_term].sum() > FEW_STUCK
    if problem.exposure is not None or unlike or np.isinf(problem.survey.looks.smear):
        return None
    values, blurs = model.values(x[:place]), np.geomspace(2 * setup.lower[place], 1, 40)
    smears = smear(lambda lag: model.msd(lag, values), np.real(exposure_from_blur(model, values, blurs)))
    most = np.interp(problem.survey.looks.smear, np.minimum.accumulate(smears[::-1])[::-1], blurs)
    if x[place] - most > CONTRADICTED * np.sqrt(sandwich.variance(place)):
        return None
    limited = replace(setup, upper=np.where(np.arange(len(x)) == place, most, setup.upper))
    return (limited, sandwich) if x[place] <= most else climb(problem, limited, x.clip(max=limited.upper), remix=False)


# Each gives None to leave the fit as it is.
ALLOWANCES = (_with_free_drift, _with_stuck_share, _with_coloured_noise, _with_limited_blur)
