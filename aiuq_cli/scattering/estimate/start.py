"""Starting values, from the survey's rough structure function. The user never supplies a guess."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from aiuq_cli.models.free import KNOT_RATIO
from aiuq_cli.models.model import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.problem import Problem, Setup
from aiuq_cli.scattering.likelihood.rings import Rings
from aiuq_cli.scattering.likelihood.terms.blur import Blur
from aiuq_cli.scattering.likelihood.terms.noise import PathNoise, WhiteNoise
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors, rough_decay
from aiuq_cli.scattering.recording.signal import MIN_CORE_RINGS, Span

USUAL_DISCOUNT = 10.0  # see Sandwich.discount; it weights a free curve's prior until the fit has its own
TWO_FIELDS = 0.75  # the exposure that takes as much off a Brownian MSD as two instants half a frame apart do
BLURRED_AWAY = 20.0  # times D(q, 1): the A of a ring so fast that the exposure hides most of its power


def _least_squares(decay: Array, structure: Array, noise: float) -> tuple[Array, Array]:
    """A of each ring by relative least squares on D = A × decay + B, and the squared residuals."""
    shape, target = decay / structure, 1 - noise / structure
    amplitude = np.maximum((shape * target).sum(-1), 1e-3 * shape.sum(-1)) / (shape**2).sum(-1)
    return amplitude, ((amplitude[..., None] * shape - target) ** 2).sum(-1)


def _shapes(model: Model) -> Iterator[Array]:
    if model.roughness is not None:  # straight lines, which are power laws
        slopes = np.arange(0.3, 1.7, 0.2) * np.log(KNOT_RATIO)
        return iter(np.outer(slopes, np.arange(len(model.parameters))))
    guesses = ([parameter.fitted(guess) for guess in parameter.guesses] for parameter in model.parameters)
    return map(np.array, product(*guesses))


def guess_parameters(model: Model, q2: Array, lags: Array, structure: Array, noise: float) -> Array:
    """The best of a coarse grid over the model's shapes and the size of its MSD, in fitted form."""
    wavevectors = Wavevectors(q2, np.full(len(q2), 1e-6))
    first_msds = np.geomspace(1 / (q2[-1] * lags[-1]), 10 / q2[0], 24)
    candidates, losses = list[Array](), list[float]()
    for theta in _shapes(model):
        sizes = np.log(first_msds / model.msd(np.ones(1), model.values(theta)))
        thetas = theta[:, None] + np.outer(model.scaling, sizes)
        decay = rough_decay(model, model.values(thetas[:, :, None, None]), wavevectors, 1.0 * lags)
        candidates.extend(thetas.T)
        losses.extend(_least_squares(decay, structure, noise)[1] @ np.sqrt(q2))
    return candidates[np.nan_to_num(losses, nan=np.inf).argmin()]


def _split_axes(model: Model, theta: Array, rings: Rings) -> Array:
    """Both axes from one isotropic guess. Frames differ most, and MSD is largest, along the major axis."""
    assert model.axes
    level, ring = np.log(rings.power), rings.geometry.ring
    level -= (np.bincount(ring, level) / np.bincount(ring).clip(1))[ring]
    lean = np.mean(2 * level * np.exp(2j * rings.geometry.direction))
    split, angle = (abs(lean), [np.angle(lean) / 2]) if "angle" in model.names else (lean.real, [])
    halves = (theta + (side * split - np.log(2)) * model.axes.base.scaling for side in (1, -1))
    return np.concatenate([*halves, angle])


def start_of(problem: Problem, span: Span) -> tuple[Setup, dict[str, float]]:
    """A likelihood with blur and white noise, and the model's parameters from which to climb it."""
    rings, signal, model = problem.rings_in(span), problem.survey.signal, problem.model
    geometry, isotropic = rings.geometry, model.axes.base if model.axes else model
    structure = np.maximum(signal.structure[geometry.ring], 1e-12 * signal.structure.max())
    unit = structure[:, 0].min()
    noise = min(2 * problem.survey.appearance.noise, 0.9 * unit)
    core = slice(np.searchsorted(geometry.ring, max(signal.core, span[0] + MIN_CORE_RINGS)))
    theta = guess_parameters(isotropic, geometry.q2[core], signal.lags, structure[core], noise)
    if model.axes:
        theta = _split_axes(model, theta, rings[core])
    wavevectors = Wavevectors.mixed(geometry)
    decay = rough_decay(model, model.values(theta), wavevectors, 1.0 * signal.lags)
    ceiling = np.maximum(rings.ceiling, BLURRED_AWAY * structure[:, 0])
    amplitudes = np.log([_least_squares(decay, structure, noise)[0], structure[:, 0] * 1e-6, ceiling])
    known = geometry.ring < len((lone := problem.survey.lone).amplitude)
    amplitudes[:, known] = np.log(lone.amplitude[geometry.ring[known]])
    exposure = problem.exposure
    if problem.survey.appearance.interlaced and exposure is not None:
        exposure = min(TWO_FIELDS + exposure / 2, 1.0)
    white = WhiteNoise(np.full((len(rings), 1), unit), float(noise / unit))
    terms = Blur(exposure), PathNoise(lone.noise[geometry.ring, None]) if known.all() else white
    return Setup(span, wavevectors, terms, amplitudes, USUAL_DISCOUNT), dict(zip(model.names, theta, strict=True))
