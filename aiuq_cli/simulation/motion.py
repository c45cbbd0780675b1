"""Particle paths with exact covariances. Positions are x + iy in pixels, and times are in frames."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from aiuq_cli.errors import UsageError
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.scene import Scene
from aiuq_cli.simulation.truth import Truth

MAX_POSITIONS = 100_000_000
MARGIN = 0.25  # of the frame, on each side of an open field of view
DEPTH = 24.0  # of a confocal sample, in standard deviations of the focal plane's profile
SHUTTER_SAMPLES = 8


@dataclass(frozen=True)
class Paths:
    """Shaped (frame, instant within the exposure, particle)."""

    positions: Array  # not wrapped
    focus: Array | None  # the share of its brightness that a particle shows
    box: tuple[complex, complex] | None  # the corner and size of the periodic sample, if the edges are open

    def in_view(self, frame: int) -> Array:
        if self.box is None:
            return self.positions[frame]
        (corner, size), where = self.box, self.positions[frame] - self.box[0]
        return corner + where.real % size.real + 1j * (where.imag % size.imag)


def gaussian_paths(msd: Callable[[Array], Array], times: Array, count: int, rng: np.random.Generator) -> Array:
    """Paths (time, path) along one axis, from zero, at whole `times` for which `msd` is one-dimensional.

    The steps are stationary, so their covariance embeds in a circulant matrix, which the FFT diagonalises.
    """
    steps = 1 << int(times[-1]).bit_length()
    curve = msd(np.arange(steps + 2.0))
    covariance = np.r_[curve[1], np.diff(curve, 2) / 2]
    roots = np.sqrt(np.fft.hfft(covariance, 2 * steps)[: steps + 1].clip(0) * steps)
    roots[[0, -1]] *= np.sqrt(2)
    paths = np.empty((len(times), count))
    for first in range(0, count, batch := max(1, 2**20 // steps)):
        white = rng.standard_normal((min(batch, count - first), 2 * steps + 2)).view(complex)
        walk = np.fft.irfft(roots * white)[:, :steps]
        paths[:, first : first + batch] = (walk.cumsum(axis=1) - walk)[:, times].T
    return paths


def _instants(frames: int, exposure: float) -> tuple[Array, int]:
    """Evenly spread instants within each exposure, as ticks shaped (frame, instant), and the ticks in a frame."""
    if not exposure:
        return np.arange(frames)[:, None], 1
    share = max(Fraction(exposure).limit_denominator(20), Fraction(1, 20))
    refinement = math.ceil(SHUTTER_SAMPLES / share.numerator)
    ticks = share.denominator * refinement
    return ticks * np.arange(frames)[:, None] + np.arange(share.numerator * refinement), ticks


def make_paths(scene: Scene, truth: Truth, shape: tuple[int, int], rng: np.random.Generator) -> Paths:
    model, values, frame = truth.model, truth.values, complex(shape[1], shape[0])
    margin = MARGIN if scene.open_edges else -0.125
    count = scene.particles * (1 + 2 * MARGIN * scene.open_edges) ** 2
    count = round(count * (DEPTH / (2 * math.sqrt(math.pi)) if "axial_time" in values else 1))
    instants, ticks = _instants(scene.frames, truth.exposure)
    if count * instants.size > MAX_POSITIONS:
        raise UsageError(f"The scene needs {count * instants.size:,} positions. The limit is {MAX_POSITIONS:,}.")
    quantiles = (rng.permuted(np.tile(np.arange(count), (3, 1)), axis=1) + 0.5) / max(count, 1)
    try:
        traits = model.particles(quantiles, **values) if model.particles else {}
    except ValueError as error:
        raise UsageError(str(error)) from error

    def along(msd: Callable[[Array], Array]) -> Array:
        return gaussian_paths(lambda tick: msd(tick / ticks), instants.ravel(), count, rng)

    if traits:
        moves = np.sqrt(traits["sigma2"] / 2) * (along(lambda t: t) + 1j * along(lambda t: t))
    elif axes := model.axes:
        moves = along(lambda t: axes.msds(t, values)[0]) + 1j * along(lambda t: axes.msds(t, values)[1])
        moves *= np.exp(1j * values.get("angle", 0))
    else:
        moves = along(lambda t: model.msd(t, values) / 2) + 1j * along(lambda t: model.msd(t, values) / 2)
    times = instants.reshape(-1, 1) / ticks
    drifting = -scene.settling * np.expm1(-times / scene.settling) if scene.settling else times
    moves += drifting * truth.drift + times * traits.get("velocity", 0)
    x, y = rng.uniform(-margin, 1 + margin, (2, count))
    moves += x * frame.real + 1j * y * frame.imag - (0.5 + 0.5j)
    focus = None
    if "axial_time" in traits:  # the correlation of a Gaussian profile decays as (1 + t / axial_time)^(−1/2)
        depth = (rng.uniform(0, DEPTH, count) + along(lambda t: 2 * t / traits["axial_time"])) % DEPTH - DEPTH / 2
        focus = np.exp(-(depth**2) / 2).reshape(*instants.shape, count)
    box = (-MARGIN * frame, (1 + 2 * MARGIN) * frame) if scene.open_edges else None
    return Paths(moves.reshape(*instants.shape, count), focus, box)
