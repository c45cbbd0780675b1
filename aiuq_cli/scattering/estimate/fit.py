"""The optimisation stage: choose the rings, and maximise the likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Point, maximise
from aiuq_cli.scattering.estimate.allowances import ALLOWANCES
from aiuq_cli.scattering.estimate.checks import AGREEMENT, outer_rings
from aiuq_cli.scattering.estimate.climbing import Climbed, climb
from aiuq_cli.scattering.estimate.problem import Problem, Setup
from aiuq_cli.scattering.estimate.sandwich import Sandwich, covariance_of_sum
from aiuq_cli.scattering.estimate.start import start_of
from aiuq_cli.scattering.likelihood.likelihood import Likelihood, RingPoint
from aiuq_cli.scattering.recording.survey import QRange, Span
from aiuq_cli.support.errors import FitError

TOLERATED = 0.02  # a disagreement that moves the MSD by less does not matter
BLUR_SHARE = 0.55  # of the fitted blur that the estimate assumes, while it is within chance of zero
BLUR_SHOWN = (2.0, 4.0)  # standard errors over which that share rises to one
MIN_WANDER = 0.01  # of the MSD
STIFFNESSES = 4.0 ** np.arange(6)  # of a free curve's prior
SMOOTHING = 2.0  # log-likelihood for each effective parameter: twice Akaike's, which overfits one time in five


@dataclass(frozen=True)
class Fit:
    setup: Setup
    sandwich: Sandwich  # at the maximum
    estimate: Array  # see _with_cautious_blur


def effective_particles(problem: Problem, sandwich: Sandwich) -> float:
    """Tracking N particles over n frames gives log MSD a variance of 1 / (N n). Noise makes this count err low."""
    step = np.zeros(sandwich.scores.shape[2])
    step[: len(problem.model.parameters)] = problem.model.scaling
    scores, information = sandwich.own_amplitude(step)
    variance = covariance_of_sum(scores.sum(axis=1, keepdims=True)).item() / information.sum() ** 2
    return max(1.0, 1 / (variance * len(problem.rings.frames) + 1e-300))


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
    for refine in (*ALLOWANCES, _with_major_axis_first, _with_chosen_smoothness):
        found = found and (refine(problem, *found) or found)
    return found


def _spans(rings: int, core: int) -> Iterator[Span]:
    yield from ((0, stop) for stop in dict.fromkeys((rings, (rings + core) // 2, core)))


def _with_cautious_blur(likelihood: Likelihood, setup: Setup, sandwich: Sandwich) -> Array:
    """The fit with the blur held at a share of its best value.

    Blur trades off against the shape of the MSD, so fitting it multiplies the error when there is none. The share
    rises to one as the likelihood ratio comes to favour blur. Intervals allow for any blur up to its limit.
    """
    best, place = sandwich.point, likelihood.shared - 1
    if likelihood.exposure is not None or best.x[place] <= setup.lower[place]:
        return best.x
    inverse = sandwich.inverse_information[place]
    variance = sandwich.variance(place)
    if best.x[place] ** 2 > (3 * BLUR_SHOWN[1]) ** 2 * variance:
        return best.x
    discount, is_blur = max(variance / inverse[place], 1.0), np.arange(len(best.x)) == place

    def held(start: Array) -> Point:
        lower, upper = np.where(is_blur, start, [setup.lower, setup.upper])
        return maximise(likelihood, start, lower, upper, 0.003 * discount).point

    sharp = held(best.x - np.clip(inverse / inverse[place] * (best.x - setup.lower)[place], -1, 1))
    shown = np.sqrt(2 * max(best.value - sharp.value, 0) / discount)
    return held(sharp.x + np.interp(shown, BLUR_SHOWN, (BLUR_SHARE, 1.0)) * (best.x - sharp.x)).x


def drift_is_chance(problem: Problem, fit: Fit) -> bool:
    """A few swimmers have a net velocity that lasts, and to follow it would blur the motion of the rest."""
    model, frames = problem.model, len(problem.rings.frames)
    short, long = model.msd(np.array([4.0, frames]), model.values(fit.estimate[: len(model.parameters)]))
    if not problem.rings.speed or long / frames < 3 * short / 4:
        return False
    return bool((problem.rings.speed * frames) ** 2 < 4 * long / effective_particles(problem, fit.sandwich))


def wander_share(problem: Problem, fit: Fit) -> float:
    """The largest share of the recorded MSD that the wander made, or 0 if a few persistent particles explain it."""
    wander, model = problem.survey.wander, problem.model
    if not wander:
        return 0.0
    lags = np.arange(1.0, len(problem.rings.frames) // 8 + 2)
    msd, shared = model.msd(lags, model.values(fit.estimate[: len(model.parameters)])), wander.variogram(len(lags) + 1)
    persistence = np.maximum(msd / (lags * msd[0]), 1)  # steady steps hide from the survey how few the particles are
    shares = shared[1:].sum(axis=1) / msd
    shares *= shares > MIN_WANDER + 3 * persistence * wander.chance / msd[0] * (1 - 1 / lags)
    return float(shares.max() / (1 + shares.max()))


def fit_like(problem: Problem, own: Fit, leader: Fit) -> Fit | None:
    """The model of `own`, fitted with the rings, wavevectors and noise of `leader`, so that the two compare."""
    if own is leader:
        return own
    count, likelihood = len(problem.model.parameters), leader.setup.likelihood(problem)
    others = likelihood.noise_terms.stop - count + len(likelihood.rings.q)
    mine, theirs = (np.array([fit.sandwich.point.x, fit.setup.lower, fit.setup.upper]) for fit in (own, leader))
    start, lower, upper = np.hstack([mine[:, :count], theirs[:, -others:]])
    if (own.setup.span, own.setup.terms, len(own.estimate)) == (leader.setup.span, leader.setup.terms, len(start)):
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
