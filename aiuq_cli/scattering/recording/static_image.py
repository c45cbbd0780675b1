"""What stays with the camera while the sample shakes: dirt on the optics, and the pattern of the pixels.

Modes are shaped (frame, mode). Seen from the sample, such an image C is turned by exp(i q·path) in each frame.
"""

from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array

REWEIGHTINGS = 8
SPECTRUM_MODES = 128  # of a ring, from which its spectrum in time is found


class StaticImage(NamedTuple):
    camera: Array  # C of each mode
    variance: Array  # of C
    edges: Array  # L, shaped (x and y, mode)


def _band_grams(seen: Array, turn: Array, leaks: Array, steps: Array, bands: Array) -> Array:
    """The products (band, mode, 4, 4) of seen, turn and the two leaks, within bands of frequency."""
    from scipy.fft import dct

    def cosines(values: Array) -> Array:
        values = np.pad(values[steps + 1] - values[steps], ((1, 0), (0, 0))).cumsum(axis=0)
        return dct(values.T)[:, 1:]

    rows = np.empty((seen.shape[1], 4, len(steps)), complex)
    rows[:, 0], rows[:, 1], rows[:, 2:] = cosines(seen), cosines(turn), cosines(leaks)
    return np.array([band.conj() @ band.mT for band in np.split(rows, bands[1:], axis=2)])


def static_image(seen: Array, turn: Array, leaks: Array, mean: Array, steps: Array) -> StaticImage:
    """C and L in seen = C turn + L · leaks + the sample, by least squares weighted with one ring's spectrum in time.

    Where the path is too short to tell, C is taken to be half of the `mean` image, give or take all of it. A moved
    sample also changes under the window's slopes, by `leaks` (frame, x and y) times about its own size.
    """
    bands = np.unique(np.geomspace(1, len(steps), 3 * len(steps).bit_length()).astype(int)) - 1
    counts, half = np.diff(bands, append=len(steps)), mean / 2

    def grams_of(modes: slice) -> Array:
        own: Array = turn[:, modes]
        return _band_grams(seen[:, modes] - half[modes] * own, own, leaks, steps, bands)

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
    return StaticImage(half + fitted[:, 0], covariance[:, 0, 0].real, fitted[:, 1:].T)
