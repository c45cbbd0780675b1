"""One climb of the likelihood, from a start to the maximum and its sandwich."""

from contextlib import suppress
from copy import replace

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Optimum, maximise, promise
from aiuq_cli.scattering.estimate.start import start_of
from aiuq_cli.scattering.likelihood.layout import Layout
from aiuq_cli.scattering.likelihood.likelihood import Likelihood
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem, Setup
from aiuq_cli.scattering.likelihood.sandwich import Sandwich
from aiuq_cli.scattering.likelihood.shape import MsdShape
from aiuq_cli.scattering.likelihood.terms.blur import BLUR
from aiuq_cli.scattering.likelihood.terms.registry import CANDIDATES
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors
from aiuq_cli.scattering.recording.signal import Span

ROUGH = 50.0  # a tolerance in log-likelihood that is enough to fix the slope of A(q)
ROUGH_CHANGE = 0.03  # so is a last step that changes the variances by this share
TOLERANCE = 0.1  # the last step is then taken unchecked, which leaves a tenth of that or less
DISCOUNTED_TOLERANCE = 3e-3  # the same once the discount is known
HOPEFUL = 50.0  # and until then; the sandwich shows if that was not enough
HOPEFUL_CHANGE = 0.007  # the same as a share of the variances, since steps are surer in a large video
QUICK_EVALUATIONS = 10  # a climb that needs more is worth the cost of finding the discount


def amplitude_slopes(likelihood: Likelihood, x: Array, information: Array) -> tuple[Array, Array | float]:
    """d log A / dq and, between sectors, by angle: from a local fit through the rings whose A is known."""
    rings, own = likelihood.rings.geometry, likelihood.layout.amplitude
    known, offsets = information.diagonal()[own], rings.q - rings.q[:, None]
    weights = np.exp(-((offsets / (1.5 * np.diff(rings.edges))) ** 2) / 2) / (1 / (known + 1e-9) + 0.01)
    terms, turns = [np.ones_like(offsets), offsets], 2 * (rings.direction - rings.direction[:, None])
    if likelihood.model.axes:
        terms += [np.sin(turns) / 2, np.cos(turns) - 1, offsets * (np.cos(turns) - 1)]
    design = np.stack(terms, axis=-1) * np.sqrt(weights)[..., None]
    slopes = (np.linalg.pinv(design) * np.sqrt(weights)[:, None]) @ x[own]
    return slopes[:, 1], slopes[:, 2] if likelihood.model.axes else 0.0


def first_climb(problem: Problem, span: Span, discount: float | None) -> Maximum | None:
    """From starting values alone. Their A(q) foretells how the rings mix, which leaves less to climb again."""
    setup, start = start_of(problem, span)
    likelihood = setup.likelihood(problem)
    x = likelihood.layout.vector(start)
    mixed = Wavevectors.mixed(likelihood.rings.geometry, *amplitude_slopes(likelihood, x, np.eye(len(x))))
    return climb(problem, replace(setup, wavevectors=mixed), start, discount)


def _gain_of(change: float, likelihood: Likelihood) -> float:
    """Of a step to the maximum that changes the variance of every value by this share."""
    return change**2 / 4 * likelihood.rings.series.sum() * len(likelihood.rings.frames)


def rough_climb(
    problem: Problem, likelihood: Likelihood, x: Array, bounds: tuple[Array, Array], discount: float = 0.0
) -> tuple[Optimum, Wavevectors]:
    """Far enough to find the wavevectors that each ring mixes, which depend on the slope of A(q)."""
    tolerance = max(ROUGH, discount, _gain_of(ROUGH_CHANGE, likelihood))
    rough, geometry = maximise(likelihood, x, *bounds, tolerance, QUICK_EVALUATIONS), likelihood.rings.geometry
    if problem.survey.lone:  # its modes are made alike within each ring
        geometry = replace(geometry, q2_variance=0 * geometry.q2_variance)
    return rough, Wavevectors.mixed(geometry, *amplitude_slopes(likelihood, rough.ahead, rough.point.information))


def probed(problem: Problem, likelihood: Likelihood) -> Likelihood:
    """The likelihood with a coordinate for each term that it lacks and that a test will ask about."""
    fitted = {term.name for term in likelihood.terms}
    probes = (candidate.probe(problem) for candidate in CANDIDATES)
    return replace(likelihood, probes=(*(term for term in probes if term and term.name not in fitted), MsdShape()))


def _sandwich(problem: Problem, likelihood: Likelihood, optimum: Optimum) -> Sandwich:
    """After the last step, unless that proves to be a step too far."""
    tested = probed(problem, likelihood)
    with suppress(LinAlgError):
        sandwich = Sandwich.at(tested, optimum.ahead, estimated(likelihood.layout, optimum.ahead))
        if sandwich.point.value >= optimum.point.value - TOLERANCE:
            return sandwich
    return Sandwich.at(tested, optimum.point.x, estimated(likelihood.layout, optimum.point.x))


def climb(
    problem: Problem,
    setup: Setup,
    start: dict[str, float],
    discount: float | None,
    refit_wavevectors: bool = True,
    tolerance: float = DISCOUNTED_TOLERANCE,
) -> Maximum | None:
    """None if the climb does not converge. What `start` does not name starts where its term says.

    `discount` is the sandwich's, if an earlier climb has found it.
    """
    likelihood = setup.likelihood(problem)
    x, bounds = likelihood.layout.vector(start), (likelihood.layout.lower, likelihood.layout.upper)
    retreat = None
    try:
        if refit_wavevectors:
            rough, wavevectors = rough_climb(problem, likelihood, x, bounds, discount or 0)
            if not discount and (not rough.converged or problem.model.roughness is not None):  # its prior needs it
                discount = _sandwich(problem, likelihood, rough).discount
            setup = replace(setup, wavevectors=wavevectors, prior_weight=discount or setup.prior_weight)
            x, retreat = rough.ahead, rough.point.x
            likelihood = setup.likelihood(problem)
        asked = max(TOLERANCE, tolerance * discount) if discount else max(HOPEFUL, _gain_of(HOPEFUL_CHANGE, likelihood))
        optimum = maximise(likelihood, x, *bounds, asked, retreat=retreat)
        sandwich = _sandwich(problem, likelihood, optimum)
        needed = max(TOLERANCE, tolerance * sandwich.discount)
        stopped_early = not discount and optimum.converged and optimum.recent_gain > needed
        if stopped_early and promise(sandwich.point, *bounds) > needed / 3:  # more than a last step would have left
            optimum = maximise(likelihood, sandwich.point.x, *bounds, needed)
            sandwich = _sandwich(problem, likelihood, optimum)
    except LinAlgError:
        return None
    settled = optimum.converged or optimum.recent_gain < 0.1 * sandwich.discount
    return Maximum(problem, setup, sandwich) if settled else None


def leading(layout: Layout) -> slice:
    """The model's parameters, and the blur that follows them in x if it is fitted."""
    return slice(layout.model.stop + (BLUR in layout.names))


def estimated(layout: Layout, x: Array) -> Array:
    """Which entries of x count as unknown in the errors. One that rests on a bound does not, with two exceptions."""
    free = (layout.lower < x) & (x < layout.upper)
    free[layout.amplitude] = (layout.lower < x)[layout.amplitude]  # a ceiling bounds A, but does not measure it
    free[leading(layout)] = True  # and these are unknown wherever they lie
    return free
