"""Vibration, or a drift that changes: the path of the whole sample is measured, and the modes are made to follow it.

The modes are shaped (frame, mode), and step t leads from frame t to t + 1.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.recording.drift import Phases, turns

MIN_STEPS = 30
DOUBT = 2.0  # the factor by which the level of chance may be wrong
MANY = 16  # moving spots; among fewer, a shared random walk may be one particle's own
CROWD_DOUBT = 1.3  # the most by which a flat spectrum raises that level among more
MARGIN = 18.0  # over that level, for one line of the spectrum; less for the mean of many
SLIGHT = 4.0  # the margin for the other octaves, once one stands out
STIFF = 0.5  # of the image's power; a sample is stiff if less of it changes
STIFF_EXPONENT = 0.5  # of the MSD of a typical such sample
PARTS = 4  # into which the video of a stiff sample is cut if it also drifts
ROUNDS = 4
SETTLED = 0.01  # of the level of chance: a change of the steps that needs no further round
REWEIGHTINGS = 8
SPECTRUM_MODES = 128  # of a ring, from which its spectrum in time is found
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


def _anchored(steps: Array) -> Array:
    """The steps of the same path from and to its trend, since a vibration that is cut off would seem to drift."""
    count, anchored = max(2, len(steps) // 8), steps.copy()
    for end, inward in ((0, steps[:count]), (-1, steps[: -count - 1 : -1])):
        anchored[end] -= np.polyfit(np.arange(count + 1), np.pad(inward, ((1, 0), (0, 0))).cumsum(axis=0), 1)[1]
    return anchored


def _band_grams(seen: Array, turn: Array, leaks: Array, steps: Array, bands: Array) -> Array:
    """The products (band, mode, 4, 4) of seen, turn and the two leaks, within bands of frequency."""
    from scipy.fft import dct

    def cosines(values: Array) -> Array:
        values = np.pad(values[steps + 1] - values[steps], ((1, 0), (0, 0))).cumsum(axis=0)
        return dct(values.T)[:, 1:]

    rows = np.empty((seen.shape[1], 4, len(steps)), complex)
    rows[:, 0], rows[:, 1], rows[:, 2:] = cosines(seen), cosines(turn), cosines(leaks)
    return np.array([band.conj() @ band.mT for band in np.split(rows, bands[1:], axis=2)])


def _camera_part(seen: Array, turn: Array, leaks: Array, mean: Array, steps: Array) -> tuple[Array, Array]:
    """C in seen = C turn + the sample, and its variance, by least squares weighted with one ring's spectrum in time.

    Where the path is too short to tell, C is taken to be half of the `mean` image, give or take all of it. A moved
    sample also changes under the window's slopes, by `leaks` (frame, x and y) times its own size, which is not C.
    """
    bands = np.unique(np.geomspace(1, len(steps), 3 * len(steps).bit_length()).astype(int)) - 1
    counts, half = np.diff(bands, append=len(steps)), mean / 2

    def grams_of(modes: slice) -> Array:
        return _band_grams(seen[:, modes] - half[modes] * turn[:, modes], turn[:, modes], leaks, steps, bands)

    def solved(grams: Array) -> tuple[Array, Array]:
        total = np.tensordot(1 / spectrum, grams, 1)
        covariance = np.linalg.inv(total[:, 1:, 1:] + np.diag(1 / np.array([whole, sample, sample])))
        return (covariance @ total[:, 1:, :1])[..., 0], covariance

    few = slice(None, None, 1 + (len(mean) - 1) // SPECTRUM_MODES)
    grams, level, turned = grams_of(few), seen[steps, few].mean(axis=0), turn[steps, few].mean(axis=0)
    spectrum, whole = grams[..., 0, 0].real.mean(axis=1) / counts + 1e-30, np.mean(np.abs(mean) ** 2) + 1e-30
    fitted = np.zeros((len(level), 3), complex)
    for _ in range(REWEIGHTINGS):
        sample = np.mean(np.abs(level - (half[few] + fitted[:, 0]) * turned) ** 2) + 1e-30
        fitted, covariance = solved(grams)
        misfit = np.c_[np.ones(len(level)), -fitted]
        left = np.tensordot(grams, misfit.conj()[:, :, None] * misfit[:, None], 3).real.clip(1e-30)
        spent = np.tensordot(grams[..., 1:, 1:], covariance.mT, 3).real / spectrum
        spectrum = left / (counts * len(level) - spent).clip(1e-3 * len(level))
    if len(level) < len(mean):
        size = max(1, 2**16 // len(steps))
        pieces = [solved(grams_of(slice(start, start + size))) for start in range(0, len(mean), size)]
        fitted, covariance = map(np.concatenate, zip(*pieces, strict=True))
    return half + fitted[:, 0], covariance[:, 0, 0].real


@dataclass(frozen=True)
class Wander:
    steps: Array  # (step, x and y), with any steady drift; there are none if the sample is steady
    spread: tuple[float, float] = (0, 0)  # the window's
    chance: float = 0.0  # the mean square of the step that the particles share by chance
    stiff: bool = False  # see STIFF
    parts: int = 1  # no lag may be longer than such a part of the video

    def __bool__(self) -> bool:
        return len(self.steps) > 0

    @property
    def velocity_error(self) -> float:
        """Along one axis: what the particles share by chance over the video. That grows slowly if they stay put."""
        exponent = STIFF_EXPONENT if self.stiff and self.parts == 1 else 1.0
        return float(np.sqrt(self.chance / 2 * len(self.steps) ** (exponent - 2)))

    def variogram(self, lags: int) -> Array:
        """The mean of dx² and of dy² beyond the steady drift, shaped (lag, x and y), as a valid covariance has it."""
        size = 2 * max(lags, len(self.steps))
        steps = _anchored(self.steps)
        power = np.abs(np.fft.rfft(steps - steps.mean(axis=0), size, axis=0)) ** 2
        products = np.fft.irfft(power, size, axis=0)[: lags - 1]
        sums = (2 * products.cumsum(axis=0) - products[0]).cumsum(axis=0)
        return np.pad(sums, ((1, 0), (0, 0))).clip(0) / len(self.steps)

    def shifts(self, lags: int) -> Array:
        """The root mean square of all the motion, shaped (lag, x and y)."""
        return np.sqrt(self.variogram(lags) + np.outer(np.arange(lags), _anchored(self.steps).mean(axis=0)) ** 2)

    def followed(self, modes: Array, q: Array, steps: Array | None, drawn: bool = True) -> Array:
        """One ring's modes as seen from the sample, less what stays with the camera, if `steps` are given to find it.

        Least squares would take some of the sample's slow motion with it. A value `drawn` within its error does not.
        """
        path = np.pad(self.steps, ((1, 0), (0, 0))).cumsum(axis=0)
        turn = turns(path @ q)
        seen = modes * turn
        if steps is None:
            return seen
        leaks = np.sin(np.sqrt(self.spread) * (path - path.mean(axis=0))).astype(np.float32)
        camera, variance = _camera_part(seen, turn, leaks, modes[steps].mean(axis=0), steps)
        camera += drawn * np.sqrt(variance) * turns(np.arange(len(camera)) ** 2 * GOLDEN_ANGLE % (2 * np.pi))
        return seen - camera.astype(np.complex64) * turn

    def seen_in(self, phases: Phases) -> Array:
        rings = (slice(*span) for span in pairwise(phases.grid.starts))
        return np.hstack(
            [self.followed(phases.modes[:, ring], phases.q[:, ring], phases.steps, False) for ring in rings]
        )


STEADY = Wander(np.zeros((0, 2)))


@dataclass(frozen=True)
class _SharedSteps:
    """The shift of the whole sample in each usable step, and its spectrum."""

    steps: Array
    spectrum: Array
    lines: Array  # its power over what chance gives it
    octave: Array  # of each line
    chance: float

    @classmethod
    def of(cls, steps: Array, chance: float, spots: float, exponent: float = 1.0) -> _SharedSteps:
        """Particles whose MSD has an `exponent` under one share less by chance at low frequencies."""
        spectrum = np.fft.rfft(np.r_[steps, steps[::-1]], axis=0, norm="ortho")
        level = chance * (np.arange(1, len(spectrum) + 1) * 4 / len(spectrum)).clip(max=1) ** (1 - exponent)
        lines = (np.abs(spectrum) ** 2).sum(axis=1) / (level + 1e-100)
        found = cls(steps, spectrum, lines, np.frexp(np.arange(len(spectrum)))[1], chance)
        floor = np.clip(found.octaves[found.counts >= 8].min(), 1, np.inf if spots < MANY else CROWD_DOUBT)
        return replace(found, lines=lines / floor, chance=float(chance * floor))

    @property
    def counts(self) -> Array:
        return np.bincount(self.octave)

    @property
    def octaves(self) -> Array:
        return np.bincount(self.octave, self.lines) / self.counts

    def stand_out(self, margin: float) -> bool:
        """A steady drift, which is the first line and octave, does not count."""
        wide = self.octaves > DOUBT + margin / np.sqrt(self.counts)
        return bool(self.chance > 0 and (wide[1:].any() or self.lines[1:].max() > DOUBT + margin))

    def excess(self, spare_chance: bool = False) -> Array:
        """The steps in the octaves that exceed chance, which hold the particles' own share unless it is spared."""
        kept = (self.octaves > 1 + SLIGHT / np.sqrt(self.counts)) * (1 - spare_chance / np.sqrt(self.octaves + 1e-100))
        return np.fft.irfft(self.spectrum * kept[self.octave, None], axis=0, norm="ortho")[: len(self.steps)]


def _along(steps: Array, phases: Phases) -> Wander:
    every = np.tile(steps.mean(axis=0), (len(phases.modes) - 1, 1))
    every[phases.steps] = steps
    return Wander(every, phases.spread)


def _remeasured(steps: Array, whole: Phases, exponent: float | None) -> tuple[_SharedSteps, bool]:
    """Better steps, from what still moves once these are followed, and whether the sample is stiff."""
    seen = _along(steps, whole).seen_in(whole) if steps.any() else whole.modes
    shared, chance = replace(whole, modes=seen).shared_steps(np.zeros(2))
    sample = seen[whole.steps[:: 1 + len(steps) // 64]]
    stiff = bool(whole.weights @ sample.var(axis=0) < STIFF * whole.weights @ np.mean(np.abs(sample) ** 2, axis=0))
    early = exponent if stiff and exponent is not None else 1.0
    return _SharedSteps.of(steps + shared, chance, whole.looks.spots, early), stiff


def find_wander(changes: Phases, whole: Phases, velocity: Array, drifts: bool, exponent: float | None) -> Wander:
    """`changes` has the modes of `whole` less their mean. The MSD's `exponent` is given if that mean may be the sample.

    A stiff sample shows any error in the path, so there all of the measured motion is followed.
    """
    if len(changes.steps) < MIN_STEPS:
        return STEADY
    shared, chance = changes.shared_steps(velocity)
    found = _SharedSteps.of(shared, chance, changes.looks.spots).stand_out(MARGIN)
    if not found and exponent is None:
        return STEADY
    measured, stiff = _remeasured(shared * found + velocity * (found or drifts), whole, exponent)
    if not (found or measured.stand_out(MARGIN / 2 if stiff else MARGIN)):
        return STEADY
    for _ in range(ROUNDS):
        before = measured.steps
        measured, stiff = _remeasured(before if stiff else measured.excess(), whole, exponent)
        if np.mean((measured.steps - before) ** 2) < SETTLED * measured.chance:
            break
    if not stiff:
        return replace(_along(measured.excess(spare_chance=True), whole), chance=measured.chance)
    slowest = _SharedSteps.of(_anchored(measured.steps), measured.chance, np.inf, exponent or 1.0).lines[:2]
    parts = PARTS if slowest.max() > DOUBT + SLIGHT else 1
    return replace(_along(measured.steps, whole), chance=measured.chance, stiff=True, parts=parts)
