"""The optimisation stage: choose the rings and the noise model, and maximise the likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.errors import FitError
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Optimum, Point, maximise
from aiuq_cli.scattering.checks import outer_rings
from aiuq_cli.scattering.covariance import Wavevectors
from aiuq_cli.scattering.likelihood import Likelihood, RingPoint, hat_functions
from aiuq_cli.scattering.problem import Problem, Setup
from aiuq_cli.scattering.sandwich import NOISE, PROBES, Sandwich, covariance_of_sum
from aiuq_cli.scattering.start import start_of
from aiuq_cli.scattering.survey import QRange, Span

AGREEMENT = 3.0  # the score past which outer rings disagree with the core, or the noise is not white
TOLERATED = 0.02  # a disagreement that moves the MSD by less does not matter
REARRANGED = 0.3  # 1 − f of a typical ring, over half the video
DRIFT_REACH = 6.0  # standard errors
NOISE_KNOTS = 6
MAX_NOISE_MEMORY = 0.9
BLUR_SHARE = 0.55  # of the fitted blur that the estimate assumes, while it is within chance of zero
BLUR_SHOWN = (2.0, 4.0)  # standard errors over which that share rises to one
ROUGH = 20.0  # a tolerance in log-likelihood that is enough to fix the slope of A(q)
STIFFNESSES = 4.0 ** np.arange(6)  # of a free curve's prior
SMOOTHING = 2.0  # log-likelihood for each effective parameter: twice Akaike's, which overfits one time in five

Climbed = tuple[Setup, Sandwich]


@dataclass(frozen=True)
class Fit:
    setup: Setup
    sandwich: Sandwich  # at the maximum
    estimate: Array  # see _with_cautious_blur


def _amplitude_slopes(likelihood: Likelihood, optimum: Optimum) -> tuple[Array, Array | float]:
    """d log A / dq and, between sectors, by angle: from a local fit through the rings whose A is known."""
    rings, count = likelihood.rings, len(likelihood.rings.q)
    known, offsets = optimum.point.information.diagonal()[-count:], rings.q - rings.q[:, None]
    weights = np.exp(-((offsets / (1.5 * np.diff(rings.edges))) ** 2) / 2) / (1 / (known + 1e-9) + 0.01)
    terms, turns = [np.ones_like(offsets), offsets], 2 * (rings.direction - rings.direction[:, None])
    if likelihood.model.axes:
        terms += [np.sin(turns) / 2, np.cos(turns) - 1, offsets * (np.cos(turns) - 1)]
    design = np.stack(terms, axis=-1) * np.sqrt(weights)[..., None]
    slopes = (np.linalg.pinv(design) * np.sqrt(weights)[:, None]) @ optimum.point.x[-count:]
    return slopes[:, 1], slopes[:, 2] if likelihood.model.axes else 0.0


def climb(problem: Problem, setup: Setup, start: Array, remix: bool = True) -> Climbed | None:
    """None if the climb does not converge. With `remix`, a rough climb first fixes the wavevectors."""
    try:
        likelihood = setup.likelihood(problem)
        if remix:
            rough = maximise(likelihood, start, setup.lower, setup.upper, ROUGH, max_evaluations=20)
            mixed = Wavevectors.mixed(likelihood.rings, *_amplitude_slopes(likelihood, rough))
            setup, start = replace(setup, wavevectors=mixed), rough.point.x
            likelihood = setup.likelihood(problem)
        optimum = maximise(likelihood, start, setup.lower, setup.upper)
    except LinAlgError:
        return None
    x = optimum.point.x
    free = (setup.lower < x) & (x < setup.upper)
    free[: likelihood.shared] = True
    free[-len(likelihood.rings.q) :] |= (x >= setup.upper)[-len(likelihood.rings.q) :]  # a ceiling does not measure A
    sandwich = Sandwich.at(likelihood, x, free)
    return (setup, sandwich) if optimum.converged or optimum.recent_gain < 0.1 * sandwich.discount else None


def barely_rearranges(problem: Problem, likelihood: Likelihood, x: Array) -> bool:
    """Then frame differences give the product of A and the MSD, but hardly either alone."""
    decay = likelihood.decay(x)[0][problem.survey.middle(likelihood.rings.ring)]
    return likelihood.rings.coupling is not None and decay[: len(problem.rings.frames) // 2 + 1][-1] < REARRANGED


def _with_free_drift(problem: Problem, setup: Setup, sandwich: Sandwich) -> Climbed | None:
    """Drift changes a frame by A q² v². In a slow sample that all but fixes A, so an error in v matters."""
    likelihood, x = setup.likelihood(problem), sandwich.point.x
    rings = likelihood.rings
    if rings.coupling is None or not barely_rearranges(problem, likelihood, x):
        return setup, sandwich
    to_rest = ((1 - rings.coupling) / np.maximum(rings.coupling_error, 1e-300)).min()
    column = [0, -min(to_rest, DRIFT_REACH), DRIFT_REACH]
    start, lower, upper = np.insert([x, setup.lower, setup.upper], likelihood.shared, column, axis=1)
    return climb(problem, replace(setup, free_drift=True, lower=lower, upper=upper), start)


def _with_coloured_noise(problem: Problem, setup: Setup, sandwich: Sandwich) -> Climbed | None:
    """Colour filters, codecs and scanners correlate the noise of neighbouring pixels, so B varies with q.

    It may be negative, because a codec or a denoiser also holds back small changes from one frame to the next.
    """
    likelihood, x = setup.likelihood(problem), sandwich.point.x
    q, place, unit = likelihood.rings.q, likelihood.noise_terms.start, setup.noise_basis
    bends = hat_functions(q, np.linspace(q[0], q[-1], 3))[:, :-1]
    if len(q) < NOISE_KNOTS:
        return setup, sandwich
    shapes = ((np.ones_like(unit), sandwich.coordinate(probe)) for probe in range(PROBES.start + 1, PROBES.stop))
    departure = sandwich.departure((unit * bends, sandwich.coordinate(NOISE)), *shapes)
    if departure.first(bends.shape[1]).score < AGREEMENT:  # or noise would hide a wrong shape of the MSD
        return setup, sandwich
    knots = np.quantile(q, np.linspace(0, 1, min(NOISE_KNOTS, len(q) // 2)))
    order = q.argsort()
    scale = np.interp(knots, q[order], problem.survey.structure[likelihood.rings.ring[order], 0])
    basis = scale * hat_functions(np.log(q), np.log(knots))
    noise = np.c_[[0.1, 0, MAX_NOISE_MEMORY], np.tile([[0.2], [-1], [10]], len(knots))]
    columns = np.array([x, setup.lower, setup.upper])
    start, lower, upper = np.hstack([columns[:, :place], noise, columns[:, place + 1 :]])
    return climb(problem, replace(setup, noise_basis=basis, lower=lower, upper=upper), start)


def _with_major_axis_first(problem: Problem, setup: Setup, sandwich: Sandwich) -> Climbed | None:
    model, x = problem.model, sandwich.point.x.copy()
    if not model.axes or "angle" not in model.names:
        return setup, sandwich
    count = len(model.axes.base.parameters)
    first, second = model.axes.msds(np.ones(1), model.values(x[: len(model.names)]))
    if first >= second and abs(x[2 * count]) <= np.pi / 2:
        return setup, sandwich
    if first < second:
        x[: 2 * count] = np.roll(x[: 2 * count], count)
        x[2 * count] += np.pi / 2
    x[2 * count] = (x[2 * count] + np.pi / 2) % np.pi - np.pi / 2
    return climb(problem, setup, x)


def _with_chosen_smoothness(problem: Problem, setup: Setup, sandwich: Sandwich) -> Climbed | None:
    """Stiffen a free curve as far as the data allow, by an information criterion on the quadratic likelihood.

    The sandwich keeps the weakest prior, so the band does not rest on the smoothness that was chosen.
    """
    if problem.model.roughness is None:
        return setup, sandwich
    point, free, discount = sandwich.point, sandwich.free, sandwich.discount
    rough = setup.likelihood(problem).prior_precision(len(free)) / setup.prior_weight

    def with_weight(point: RingPoint, old: float, new: float) -> RingPoint:
        return replace(point, information=point.information + (new - old) * rough)

    def criterion(weight: float) -> float:
        trial = replace(sandwich, point=with_weight(point, setup.prior_weight, weight))
        gradient = point.gradient + setup.prior_weight * rough @ point.x
        step = trial.inverse_information @ (gradient - weight * rough @ point.x)
        gain = gradient @ step - step @ with_weight(point, setup.prior_weight, 0).information @ step / 2
        return float(SMOOTHING * trial.complexity(len(problem.model.parameters)) - gain)

    weight = min(discount * STIFFNESSES, key=criterion)
    found = climb(problem, replace(setup, prior_weight=weight), point.x, remix=False)
    return found and (found[0], replace(found[1], point=with_weight(found[1].point, weight, discount)))


def _fit_span(problem: Problem, span: Span) -> Climbed | None:
    found = climb(problem, *start_of(problem, span))
    for refine in (_with_free_drift, _with_coloured_noise, _with_major_axis_first, _with_chosen_smoothness):
        found = found and (refine(problem, *found) or found)
    return found


def _spans(rings: int, core: int) -> Iterator[Span]:
    yield from ((0, stop) for stop in dict.fromkeys((rings, (rings + core) // 2, core)))


def _with_cautious_blur(likelihood: Likelihood, setup: Setup, sandwich: Sandwich) -> Array:
    """The fit with the blur held at a share of its best value.

    Blur trades off against the shape of the MSD, so fitting it multiplies the error when there is none. The share
    rises to one as the likelihood ratio comes to favour blur. Intervals always allow for any blur.
    """
    best, place = sandwich.point, likelihood.shared - 1
    if likelihood.exposure is not None or best.x[place] <= setup.lower[place]:
        return best.x
    inverse = sandwich.inverse_information[place]
    variance = covariance_of_sum(sandwich.influence(slice(place, place + 1))).item()
    if best.x[place] ** 2 > (3 * BLUR_SHOWN[1]) ** 2 * variance:
        return best.x
    discount, is_blur = max(variance / inverse[place], 1.0), np.arange(len(best.x)) == place

    def held(start: Array) -> Point:
        lower, upper = np.where(is_blur, start, [setup.lower, setup.upper])
        return maximise(likelihood, start, lower, upper, 0.003 * discount).point

    sharp = held(best.x - np.clip(inverse / inverse[place] * (best.x - setup.lower)[place], -1, 1))
    shown = np.sqrt(2 * max(best.value - sharp.value, 0) / discount)
    return held(sharp.x + np.interp(shown, BLUR_SHOWN, (BLUR_SHARE, 1.0)) * (best.x - sharp.x)).x


def effective_particles(problem: Problem, fit: Fit) -> float:
    """Tracking N particles over n frames gives log MSD a variance of 1 / (N n). Noise makes this count err low."""
    step = np.zeros(fit.sandwich.scores.shape[2])
    step[: len(problem.model.parameters)] = problem.model.scaling
    scores, information = fit.sandwich.own_amplitude(step)
    variance = covariance_of_sum(scores.sum(axis=1, keepdims=True)).item() / information.sum() ** 2
    return max(1.0, 1 / (variance * len(problem.rings.frames) + 1e-300))


def drift_is_chance(problem: Problem, fit: Fit) -> bool:
    """A few swimmers have a net velocity that lasts, and to follow it would blur the motion of the rest."""
    model, frames = problem.model, len(problem.rings.frames)
    short, long = model.msd(np.array([4.0, frames]), model.values(fit.estimate[: len(model.parameters)]))
    if not problem.rings.speed or long / frames < 3 * short / 4:
        return False
    return bool((problem.rings.speed * frames) ** 2 < 4 * long / effective_particles(problem, fit))


def fit_like(problem: Problem, own: Fit, leader: Fit) -> Fit | None:
    """The model of `own`, fitted with the rings, wavevectors and noise of `leader`, so that the two compare."""
    if own is leader:
        return own
    count, tail = (
        len(problem.model.parameters),
        leader.setup.likelihood(problem).noise_terms.stop + len(leader.setup.wavevectors.q2),
    )
    skipped = len(leader.estimate) - (tail - count)
    columns = [np.array([fit.sandwich.point.x, fit.setup.lower, fit.setup.upper]) for fit in (own, leader)]
    start, lower, upper = np.hstack([columns[0][:, :count], columns[1][:, skipped:]])
    if own.setup.span == leader.setup.span and len(start) == len(own.estimate):
        start = own.sandwich.point.x
    setup = replace(leader.setup, lower=lower, upper=upper)
    found = climb(problem, setup, start, remix=False)
    return found and Fit(*found, _with_cautious_blur(setup.likelihood(problem), *found))


def fit_rings(problem: Problem, q_range: QRange = "auto") -> Fit:
    """With auto, use the widest span of rings whose outer part agrees with the core."""
    problem.survey.require_motion()
    core, automatic = problem.survey.core, q_range == "auto"
    for span in _spans(len(problem.survey.moving), core) if automatic else [problem.survey.named_span(q_range)]:
        if not (found := _fit_span(problem, span)):
            continue
        setup, sandwich = found
        likelihood = setup.likelihood(problem)
        if automatic and span[1] > core:
            check = outer_rings(sandwich, likelihood.rings.ring >= core)
            if check.score > AGREEMENT and check.size > TOLERATED:
                continue
        return Fit(setup, sandwich, _with_cautious_blur(likelihood, setup, sandwich))
    raise FitError(
        f"The fit of {problem.model.name} did not converge, so there is no answer. Try a simpler model, or"
        " another --q-range."
    )
