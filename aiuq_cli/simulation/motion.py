"""Particle paths with exact covariances. Positions are x + iy in pixels, and times are in frames."""

import math
from collections.abc import Callable

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.scene import Scene
from aiuq_cli.simulation.schedule import frame_starts
from aiuq_cli.simulation.truth import Truth
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen

MAX_POSITIONS = 100_000_000
MARGIN = 0.25  # of the frame, on each side of an open field of view
DEPTH = 24.0  # of a confocal sample, in standard deviations of the focal plane's profile
SHUTTER_SAMPLES = 8
MAX_UNEVEN_INSTANTS = 6400  # their covariance takes 330 MB
ROUNDING = 1e-6  # added to the correlation of steps, which is singular for straight paths


class Paths(Frozen):
    """Shaped (frame, instant within the exposure, particle)."""

    positions: Array  # not wrapped
    focus: Array | None  # the share of its brightness that a particle shows
    box: tuple[complex, complex] | None  # the corner and size of the periodic sample, if the edges are open
    heights: Array | None = None  # above the middle of the sample

    def in_view(self, frame: int) -> Array:
        if self.box is None:
            return self.positions[frame]
        (corner, size), where = self.box, self.positions[frame] - self.box[0]
        return corner + where.real % size.real + 1j * (where.imag % size.imag)


def _step_spectrum_roots(msd: Callable[[Array], Array], instants: Array, size: int) -> Array:
    """The square root, at each frequency, of the spectrum of the steps that lead from each instant to the next."""
    ends, lags = np.r_[instants, 1], np.fft.fftfreq(2 * size, 0.5 / size)
    apart = msd(np.abs(lags[:, None, None] + ends[:, None] - ends))
    covariance = -np.diff(np.diff(apart, axis=1), axis=2) / 2
    covariance[size] = (covariance[size] + covariance[size].T) / 2
    values, vectors = np.linalg.eigh(np.fft.rfft(covariance, axis=0))
    return (vectors * np.sqrt(values.clip(0))[:, None]) @ vectors.conj().transpose(0, 2, 1)


def gaussian_paths(
    msd: Callable[[Array], Array], frames: int, instants: Array, count: int, rng: np.random.Generator
) -> Array:
    """Paths (time, path) along one axis, from zero, at these instants of every frame. `msd` is one-dimensional.

    The frames' steps are stationary, so their covariance embeds in a circulant of blocks, which the FFT separates.
    """
    size, each = 1 << (frames - 1).bit_length(), len(instants)
    roots = _step_spectrum_roots(msd, instants, size) * np.sqrt(size)
    roots[[0, -1]] *= np.sqrt(2)
    paths = np.empty((frames * each, count))
    for first in range(0, count, batch := max(1, 2**20 // (size * each))):
        white = rng.standard_normal((min(batch, count - first), each, 2 * size + 2)).view(complex)
        walk = np.fft.irfft(roots @ white.T, axis=0)[:frames].reshape(len(paths), -1)
        paths[:, first : first + batch] = walk.cumsum(axis=0) - walk
    return paths


def uneven_paths(msd: Callable[[Array], Array], times: Array, count: int, rng: np.random.Generator) -> Array:
    """As `gaussian_paths`, at any rising times, from a Cholesky factor of the correlation of the steps."""
    if len(times) > MAX_UNEVEN_INSTANTS:
        raise UsageError(
            f"With --times, a scene may have {MAX_UNEVEN_INSTANTS:,} frames, or"
            f" {MAX_UNEVEN_INSTANTS // SHUTTER_SAMPLES:,} with an exposure."
        )
    covariance = -np.diff(np.diff(msd(np.abs(times[:, None] - times)), axis=0), axis=1) / 2
    sizes = np.sqrt(covariance.diagonal())
    root = np.linalg.cholesky(covariance / np.outer(sizes, sizes) + ROUNDING * np.eye(len(sizes)))
    steps = sizes[:, None] * (root @ rng.standard_normal((len(sizes), count)))
    return np.pad(steps.cumsum(axis=0), ((1, 0), (0, 0)))


def instants_of(exposure: float) -> Array:
    """Evenly spread over the exposure, so that they blur Brownian motion exactly as much as all of it does."""
    return np.arange(SHUTTER_SAMPLES if exposure else 1) * exposure / (SHUTTER_SAMPLES - 1 / SHUTTER_SAMPLES)


def make_paths(scene: Scene, truth: Truth, shape: tuple[int, int], rng: np.random.Generator) -> Paths:
    model, values, frame = truth.model, truth.values, complex(shape[1], shape[0])
    margin = MARGIN if scene.open_edges else -0.125
    count = scene.particles * (1 + 2 * MARGIN * scene.open_edges) ** 2
    count = round(count * (DEPTH / (2 * math.sqrt(math.pi)) if "axial_time" in values else 1))
    instants = instants_of(truth.exposure)
    times, layout = np.add.outer(frame_starts(scene), instants).reshape(-1, 1), (scene.frames, len(instants), count)
    if count * len(times) > MAX_POSITIONS:
        raise UsageError(f"The scene needs {count * len(times):,} positions. The limit is {MAX_POSITIONS:,}.")
    quantiles = (rng.permuted(np.tile(np.arange(count), (3, 1)), axis=1) + 0.5) / max(count, 1)
    try:
        traits = model.particles(quantiles, **values) if model.particles else {}
    except ValueError as error:
        raise UsageError(str(error)) from error

    def along(msd: Callable[[Array], Array], count: int = count) -> Array:
        if scene.times:
            return uneven_paths(msd, times[:, 0], count, rng)
        return gaussian_paths(msd, scene.frames, instants, count, rng)

    if traits:
        moves = np.sqrt(traits["sigma2"] / 2) * (along(lambda t: t) + 1j * along(lambda t: t))
    elif axes := model.axes:
        moves = along(lambda t: axes.msds(t, values)[0]) + 1j * along(lambda t: axes.msds(t, values)[1])
        moves *= np.exp(1j * values.get("angle", 0))
    else:
        moves = along(lambda t: model.msd(t, values) / 2) + 1j * along(lambda t: model.msd(t, values) / 2)
    drifting = -scene.settling * np.expm1(-times / scene.settling) if scene.settling else times
    moves += drifting * truth.drift + times * traits.get("velocity", 0)
    x, y = rng.uniform(-margin, 1 + margin, (2, count))
    moves += x * frame.real + 1j * y * frame.imag - (0.5 + 0.5j)
    focus = None
    if "axial_time" in traits:  # the correlation of a Gaussian profile decays as (1 + t / axial_time)^(−1/2)
        depth = (rng.uniform(0, DEPTH, count) + along(lambda t: 2 * t / traits["axial_time"])) % DEPTH - DEPTH / 2
        focus = np.exp(-(depth**2) / 2).reshape(layout)
    if scene.wander:
        moves += along(lambda t: scene.wander**2 * t, 2) @ [[1], [1j]]
    box = (-MARGIN * frame, (1 + 2 * MARGIN) * frame) if scene.open_edges else None
    heights = np.zeros(layout) if scene.na else None
    if depth := scene.depth / scene.pixel_size:  # between two walls that reflect
        steps = (
            np.sqrt(traits["sigma2"] / 2) * along(lambda t: t) if traits else along(lambda t: model.msd(t, values) / 2)
        )
        heights = (np.abs((rng.uniform(0, 2 * depth, count) + steps) % (2 * depth) - depth) - depth / 2).reshape(layout)
    if scene.blinking:
        flips = (
            rng.random((len(times), count)) < -np.expm1(-np.diff(times, axis=0, prepend=-np.inf) / scene.blinking) / 2
        )
        focus = (flips.cumsum(axis=0) % 2).reshape(layout) * (1 if focus is None else focus)
    return Paths(moves.reshape(layout), focus, box, heights)
