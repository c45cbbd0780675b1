"""The optimisation stage: choose the rings and the noise model, and maximise the likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.errors import FitError, UsageError
from aiuq_cli.models import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Optimum, maximise
from aiuq_cli.scattering.covariance import Wavevectors
from aiuq_cli.scattering.likelihood import Likelihood, hat_functions
from aiuq_cli.scattering.rings import Rings
from aiuq_cli.scattering.sandwich import NOISE, PROBES, Sandwich, covariance_of_sum
from aiuq_cli.scattering.spectrum import CORE_SHARE
from aiuq_cli.scattering.start import amplitudes, guess_parameters, parameter_bounds
from aiuq_cli.scattering.survey import Survey

MIN_CORE_RINGS = 6
MIN_MOTION_SCORE = 5.0
REDUCED_SHARE = 0.999  # of ΣA, in the talk's reduced q
AGREEMENT = 3.0  # the score past which outer rings disagree with the core, or the noise is not white
TOLERATED = 0.02  # a disagreement that moves the MSD by less does not matter
NOISE_KNOTS = 6
MAX_NOISE_MEMORY = 0.9
BLUR_WEIGHT = 0.5  # of the fit with blur, while the blur is within chance of zero
BLUR_SHOWN = (2.0, 4.0)  # standard errors over which that weight rises to one
ROUGH = 20.0  # a tolerance in log-likelihood that is enough to fix the slope of A(q)

Span = tuple[int, int]  # the first ring, and the one after the last


@dataclass(frozen=True)
class Problem:
    rings: Rings
    survey: Survey
    model: Model
    exposure: float | None  # a share of the frame interval, or None to fit it


@dataclass(frozen=True)
class Setup:
    """What turns a problem into one likelihood in a box."""

    span: Span
    wavevectors: Wavevectors
    noise_basis: Array
    lower: Array
    upper: Array

    def likelihood(self, problem: Problem) -> Likelihood:
        rings = problem.rings[slice(*self.span)]
        return Likelihood(rings, problem.model, problem.exposure, self.wavevectors, self.noise_basis)


@dataclass(frozen=True)
class Fit:
    setup: Setup
    sandwich: Sandwich  # at the maximum
    estimate: Array  # see _averaged_over_blur
    core: int  # the ring after the last of the core


def require_motion(survey: Survey) -> None:
    if not survey.motion_score > MIN_MOTION_SCORE:
        raise FitError(
            "No motion stands out from the noise: the sample is still or empty, or it moves so fast that no frame"
            " resembles the next. Check the focus and the contrast, or raise the frame rate."
        )


def core_rings(survey: Survey) -> int:
    """The rings that hold most of the moving variance, where camera and codec artefacts cannot outvote it."""
    share = survey.moving.cumsum()
    return min(len(share), max(MIN_CORE_RINGS, 1 + int(np.searchsorted(share, CORE_SHARE * share[-1]))))


def named_span(problem: Problem, q_range: str | tuple[float, float]) -> Span:
    """The rings for any choice but auto. Two values are in radians per pixel width."""
    rings = problem.rings
    if q_range == "reduced":
        power = rings.power if rings.coupling is None else problem.survey.structure[:, -1]
        share = np.abs(power - power[-1]).cumsum()
        return 0, max(2, 1 + int(np.searchsorted(share, REDUCED_SHARE * share[-1])))
    if isinstance(q_range, str):
        return 0, len(rings.q)
    first, stop = np.searchsorted(rings.q, q_range)
    if stop - first < 2:
        raise UsageError(f"--q-range holds fewer than two rings. This video's start at {rings.q[0]:.3g} /px.")
    return int(first), int(stop)


def start_of(problem: Problem, span: Span) -> tuple[Setup, Array]:
    """A likelihood with white noise, and a point from which to climb it."""
    rings, survey, model = problem.rings[slice(*span)], problem.survey, problem.model
    structure = np.maximum(survey.structure[slice(*span)], 1e-12 * survey.structure.max())
    unit = structure[:, 0].min()
    noise = min(2 * survey.noise, 0.9 * unit)
    core = slice(max(core_rings(survey) - span[0], MIN_CORE_RINGS))
    theta = guess_parameters(model, rings.q2[core], survey.lags, structure[core], noise)
    wavevectors = Wavevectors.mixed(rings)
    amplitude = amplitudes(model, theta, wavevectors, survey.lags, structure, noise)
    blur = np.array([[0.1], [1e-3], [1.0]])[:, : problem.exposure is None]
    columns = [
        np.vstack([theta, parameter_bounds(model, len(survey.gain))]),
        blur,
        np.array([[noise / unit], [1e-6], [10.0]]),
        np.log([amplitude, structure[:, 0] * 1e-6, structure[:, 0] * 1e11]),
    ]
    start, lower, upper = np.hstack(columns)
    return Setup(span, wavevectors, np.full((len(rings.q), 1), unit), lower, upper), start


def _amplitude_slope(likelihood: Likelihood, optimum: Optimum) -> Array:
    """d log A / dq, by a local line through the rings whose A is known."""
    q, count = likelihood.rings.q, len(likelihood.rings.q)
    known = optimum.point.information.diagonal()[-count:]
    reach = 1.5 * np.diff(likelihood.rings.edges)
    weights = np.exp(-(((q - q[:, None]) / reach) ** 2) / 2) / (1 / (known + 1e-9) + 0.01)
    offsets = q - (weights @ q / weights.sum(axis=1))[:, None]
    return (weights * offsets) @ optimum.point.x[-count:] / ((weights * offsets**2).sum(axis=1) + 1e-300)


def _climb(problem: Problem, setup: Setup, start: Array) -> tuple[Setup, Sandwich] | None:
    """None if the climb does not converge."""
    try:
        likelihood = setup.likelihood(problem)
        rough = maximise(likelihood, start, setup.lower, setup.upper, ROUGH, max_evaluations=20)
        setup = replace(setup, wavevectors=Wavevectors.mixed(likelihood.rings, _amplitude_slope(likelihood, rough)))
        likelihood = setup.likelihood(problem)
        optimum = maximise(likelihood, rough.point.x, setup.lower, setup.upper)
    except LinAlgError:
        return None
    x = optimum.point.x
    free = (setup.lower < x) & (x < setup.upper)
    free[: likelihood.shared] = True
    return (setup, Sandwich.at(likelihood, x, free)) if optimum.converged else None


def _with_coloured_noise(problem: Problem, setup: Setup, sandwich: Sandwich) -> tuple[Setup, Sandwich] | None:
    """Colour filters, codecs and scanners correlate the noise of neighbouring pixels, so B varies with q."""
    likelihood, x = setup.likelihood(problem), sandwich.point.x
    q, place, unit = likelihood.rings.q, likelihood.shared, setup.noise_basis
    bends = hat_functions(q, np.linspace(q[0], q[-1], 3))[:, :-1]
    if len(q) < NOISE_KNOTS or sandwich.departure((unit * bends, sandwich.coordinate(NOISE))).score < AGREEMENT:
        return setup, sandwich
    knots = q[np.linspace(0, len(q) - 1, min(NOISE_KNOTS, len(q) // 2)).round().astype(int)]
    scale = np.interp(knots, q, problem.survey.structure[slice(*setup.span), 0])
    basis = scale * hat_functions(np.log(q), np.log(knots))
    noise = np.c_[[0.1, 0, MAX_NOISE_MEMORY], np.tile([[0.2], [1e-6], [10]], len(knots))]
    columns = np.array([x, setup.lower, setup.upper])
    start, lower, upper = np.hstack([columns[:, :place], noise, columns[:, place + 1 :]])
    return _climb(problem, replace(setup, noise_basis=basis, lower=lower, upper=upper), start)


def _fit_span(problem: Problem, span: Span) -> tuple[Setup, Sandwich] | None:
    white = _climb(problem, *start_of(problem, span))
    return white and (_with_coloured_noise(problem, *white) or white)


def _outer_rings_agree(sandwich: Sandwich, core: int) -> bool:
    outer = (np.arange(sandwich.scores.shape[1]) >= core)[:, None] * 1.0
    steps = [sandwich.coordinate(place) for place in range(PROBES.start, PROBES.stop)]
    departure = sandwich.departure(*((outer, step) for step in steps))
    information = sandwich.own_amplitude(sandwich.coordinate(PROBES))[1].sum()
    size = np.sqrt(departure.estimate @ departure.information @ departure.estimate / information)
    return bool(departure.score < AGREEMENT or size < TOLERATED)


def _spans(rings: int, core: int) -> Iterator[Span]:
    yield from ((0, stop) for stop in dict.fromkeys((rings, (rings + core) // 2, core)))


def _averaged_over_blur(likelihood: Likelihood, setup: Setup, sandwich: Sandwich) -> Array:
    """A weighted mean of the fits with and without blur.

    Blur trades off against the shape of the MSD, so fitting it multiplies the error when there is none. The fit
    with blur takes over as the likelihood ratio comes to favour it. Intervals always allow for any blur.
    """
    best, place = sandwich.point, likelihood.shared - 1
    if likelihood.exposure is not None or best.x[place] <= setup.lower[place]:
        return best.x
    inverse = sandwich.inverse_information[place]
    variance = covariance_of_sum(sandwich.influence(slice(place, place + 1))).item()
    if best.x[place] ** 2 > (3 * BLUR_SHOWN[1]) ** 2 * variance:
        return best.x
    upper, discount = setup.upper.copy(), max(variance / inverse[place], 1.0)
    upper[place] = setup.lower[place]
    start = best.x - np.clip(inverse / inverse[place] * best.x[place], -1, 1)
    sharp = maximise(likelihood, start, setup.lower, upper, 0.003 * discount).point
    shown = np.sqrt(2 * max(best.value - sharp.value, 0) / discount)
    return sharp.x + np.interp(shown, BLUR_SHOWN, (BLUR_WEIGHT, 1.0)) * (best.x - sharp.x)


def fit_rings(problem: Problem, q_range: str | tuple[float, float] = "auto") -> Fit:
    """With auto, use the widest span of rings whose outer part agrees with the core."""
    require_motion(problem.survey)
    core, automatic = core_rings(problem.survey), q_range == "auto"
    for span in _spans(len(problem.rings.q), core) if automatic else [named_span(problem, q_range)]:
        found = _fit_span(problem, span)
        if found and (not automatic or span[1] == core or _outer_rings_agree(found[1], core)):
            setup, sandwich = found
            return Fit(setup, sandwich, _averaged_over_blur(setup.likelihood(problem), setup, sandwich), core)
    raise FitError(
        f"The fit of {problem.model.name} did not converge, so there is no answer. Try a simpler model, or"
        " another --q-range."
    )
