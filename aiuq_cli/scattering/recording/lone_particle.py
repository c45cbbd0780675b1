"""One particle that stays in place, as in an optical trap.

All that moves then moves together, as it does when the stage shakes. What tells them apart is that the moving pattern
is one round object. And its own image gives the amplitude A, which its small steps alone would leave open.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec import field

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.power import power_of, reciprocal, turns
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.scattering.recording.rigid_motion import RigidMotion
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.frozen import Frozen

RIGID = 0.5  # of a ring's changes must be one shift of the mean image; N independent particles give 1 / N
MIN_SIGNAL = 0.2  # of a ring's changes counts as signal, however noisy it is
ONE_OBJECT = 0.65  # of the pattern must be round about one point; two like particles give a half
OTHER_OBJECTS = 0.1  # of the pattern may lie away from that object, as noise does; more moves with it
LONGEST_STEP = 20.0  # times the median square, which one step in a million exceeds
FRAMES = 200  # that are looked at
MIN_RINGS = 2
ROUND_RINGS = 8  # in which a travelling particle is looked for
MAX_RINGS = 24  # that are looked at, which hold enough modes to tell
QUESTION = "Is all that moves one particle?"


class LoneParticle(Frozen):
    """mode(t) = dirt + pattern × exp(−i q·path(t)). The arrays are empty if there is no such particle."""

    pattern: Array = field(default_factory=lambda: np.zeros(0))  # for each mode of the first rings
    path: Array = field(default_factory=lambda: np.zeros(0))  # (frame, x and y)
    amplitude: Array = field(default_factory=lambda: np.zeros(0))  # A of each of those rings
    noise: Array = field(default_factory=lambda: np.zeros(0))  # B of each, which the errors of the path make
    doubt: float = 0.0  # the error of log MSD that dirt behind the particle may leave
    decisions: tuple[Decision, ...] = ()

    def __bool__(self) -> bool:
        return len(self.amplitude) > 0

    def is_ordinary(self, steps: Array) -> Array:
        """Whether chance could make each of these steps. Those of one particle scatter far more than a crowd's."""
        squares = (np.diff(self.path, axis=0) ** 2).sum(axis=1)
        return squares[steps] < LONGEST_STEP * np.median(squares)

    def modes(self, index: Array, q: Array) -> Array:
        """The particle alone, without what else changes in its image, as its focus does."""
        return self.pattern[index].astype(np.complex64) * turns(-self.path @ q)


def _first_order(modes: Array, grid: Grid, noise: float) -> tuple[Array, Array, Array]:
    """The pattern and the path that best explain the modes, and the share of each ring's signal that they do."""
    mean, q = modes.mean(axis=0), np.array([grid.qx, grid.qy], np.float32)
    changes = modes - mean
    variance = grid.ring_mean(power_of(changes).mean(axis=0))
    weights = grid.per_mode(reciprocal(variance)).astype(np.float32)
    curvature = (q * (weights * power_of(mean))) @ q.T
    path = -(changes * (weights * mean).conj()).imag @ q.T @ np.linalg.pinv(curvature)
    size = np.mean((phases := path @ q) ** 2, axis=0)
    pattern = 1j * np.mean(phases * changes, axis=0) * reciprocal(size)
    signal = np.maximum(variance - noise, MIN_SIGNAL * variance)
    explained = grid.ring_mean(power_of(pattern) * size) * reciprocal(signal)
    weights *= grid.per_mode(explained > RIGID)
    scale = np.vdot(weights * pattern, mean).real / (weights @ power_of(pattern) + 1e-30)  # dirt shortened the path
    return scale * pattern, path / (scale or 1), explained


class _Picture(Frozen):
    """A pattern of modes as an image, four times as finely sampled as it need be."""

    pattern: Array
    grid: Grid

    @cached_property
    def _rows(self) -> Array:
        return np.rint(self.grid.qy / self.grid.steps[1]).astype(int)

    @cached_property
    def _shape(self) -> Array:
        return 8 * np.array([np.abs(self._rows).max(), self.grid.column.max()])

    def _power(self, values: Array, modes: slice = slice(None)) -> Array:
        spectrum = np.zeros(self._shape, complex)
        spectrum[self._rows[modes], self.grid.column[modes]] = values[modes]
        return np.fft.ifft2(spectrum, norm="forward").real ** 2

    @cached_property
    def _total(self) -> float:
        return float(power_of(self.pattern).sum()) + 1e-30

    @cached_property
    def _round_power(self) -> Array:
        """At each centre r, that of the part c(|q|) exp(−i q·r)."""
        return np.sum([self._power(self.pattern, slice(a, b)) / (b - a) for a, b in pairwise(self.grid.starts)], axis=0)

    @property
    def roundness(self) -> float:
        """The share of the power that is round about the best centre."""
        return float(self._round_power.max() / self._total)

    @property
    def other_objects(self) -> float:
        """The share beyond twice the radius that holds half of the round part. A flawed particle leaves none there."""
        grid, shape = self.grid, self._shape
        pixel = 2 * np.pi / (shape * grid.steps[::-1])
        centred = self.pattern * turns(
            (pixel * np.unravel_index(self._round_power.argmax(), shape)) @ [grid.qy, grid.qx]
        )
        own = grid.per_mode(grid.ring_mean(centred.real))
        offsets = (np.fft.fftfreq(size) * size * unit for size, unit in zip(shape, pixel, strict=True))
        distance = np.hypot(*np.ix_(*offsets))
        radius = np.quantile(distance, 0.5, weights=self._power(own) + 1e-30, method="inverted_cdf")
        return float(2 * np.mean(self._power(centred - own) * (distance > 2 * radius)) / self._total)


def find_lone_particle(spectrum: Spectrum, sample: Array, sampled: Grid, steps: Array) -> LoneParticle:
    """`sample` holds a few of each ring's modes, which is enough to rule one out."""
    noise = spectrum.appearance.noise
    rigid = np.flatnonzero(_first_order(sample[steps[:: 1 + len(steps) // FRAMES]], sampled, noise)[2] > RIGID)
    if not len(rigid):
        return LoneParticle()
    grid, index = spectrum.grid.thinned(len(spectrum.grid.qx), min(max(int(rigid[-1]) + 1, MIN_RINGS), MAX_RINGS))
    pattern, path, _ = _first_order(spectrum.modes[:, : len(index)], grid, noise)
    if not pattern.any():
        return LoneParticle()
    picture = _Picture(pattern, grid)
    share, others = picture.roundness, picture.other_objects
    if others > OTHER_OBJECTS or share < ONE_OBJECT:
        test = (share, ONE_OBJECT) if share < ONE_OBJECT else (1 - others, 1 - OTHER_OBJECTS)
        return LoneParticle(decisions=(Decision(QUESTION, *test, "No: separate parts move as one.", False),))
    outcome = "The video shows one particle, so its motion was kept as its own, and its image set the amplitude."
    decision = Decision(QUESTION, share, ONE_OBJECT, outcome, True)
    bead = RigidMotion(spectrum.modes[:, : len(index)], grid, path).refined()
    power = grid.ring_mean(power_of(bead.pattern))
    even = np.sqrt(grid.per_mode(power)) * np.exp(1j * np.angle(bead.pattern))  # so that a ring's q is its plain mean
    kept = np.exp(-grid.ring_mean(grid.q2) * bead.path_error)
    return LoneParticle(even, bead.path, 2 * power * kept, 2 * power * (1 - kept), 2 * bead.size_error, (decision,))


def roams_alone(spectrum: Spectrum, steps: Array) -> Decision | None:
    """One particle that travels is round in each frame, with or without the mean image. Its course is its own."""
    grid, index = spectrum.grid.thinned(len(spectrum.grid.qx), ROUND_RINGS)
    modes = spectrum.modes[steps[:: 1 + len(steps) // FRAMES], : len(index)]
    frames = modes[len(modes) // 6 :: len(modes) // 3]
    images = (0, modes.mean(axis=0))
    share = max(np.median([_Picture(one - image, grid).roundness for one in frames]) for image in images)
    outcome = "The video shows one particle, so its motion was kept as its own."
    return Decision(QUESTION, float(share), ONE_OBJECT, outcome, True) if share > ONE_OBJECT else None
