"""A limit on blur from how round the particles' images are. Nothing is followed from one frame to the next.

A particle that moves while the shutter is open is smeared by G, the covariance of its path, and each time along
another direction. So Q = (Gxx − Gyy) / 2 + i Gxy scatters from image to image. For any round image J, to first
order, Q = 4 (Jxx − Jyy + 2i Jxy) / ∇⁴J at its centre. Whatever else deforms the images can only loosen the limit.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.hermite_e import hermevander

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.binning import binned, middle_of

MAX_SIDE = 640  # of the part of a frame that is searched
MAX_SAMPLES = 1_000_000  # pixels in all the patches together
MIN_SPOTS = 200
MIN_WIDTH = 1.5  # pixels; the derivatives of a narrower Gaussian are poorly sampled
REACH = 4.5  # of a patch, in widths
ALONE = 6  # widths from any other spot
OVERLAPPING = 4.0  # times the median |Q|
LINEAR = 0.1  # the largest scatter, in squared widths, that first order describes
NOISE_ERROR = 0.05  # the share of the noise that may always be blur
MAJORITY = 0.7  # of the images must look round
INSTANTS = 24  # that stand for an exposure


def _places(chosen: Array) -> Array:
    """As `np.nonzero`, which is ten times slower on several axes."""
    return np.array(np.unravel_index(np.flatnonzero(chosen), chosen.shape))


def _lone_spots(images: list[Array], size: int) -> Array:
    """The rough places, shaped (3, spot), of strong spots that move: bright, or dark if those are stronger."""
    coarse = np.array([binned(image, size) for image in images])
    coarse -= coarse.mean(axis=0)
    high, low = np.median(coarse.max(axis=(1, 2))), -np.median(coarse.min(axis=(1, 2)))
    coarse *= 1 if high > low else -1
    strong = _places(coarse[:, 1:-1, 1:-1] > 0.3 * max(high, low))
    peaks = np.zeros(coarse.shape, bool)
    peaks[:, 1:-1, 1:-1][*strong] = sliding_window_view(coarse, (3, 3), (1, 2))[*strong].reshape(-1, 9).argmax(1) == 4
    inner = _places(peaks[:, ALONE:-ALONE, ALONE:-ALONE])
    frame, y, x = inner[:, sliding_window_view(peaks, (2 * ALONE + 1,) * 2, (1, 2))[*inner].sum(axis=(1, 2)) == 1]
    return np.array([frame, (y + ALONE) * size + size // 2, (x + ALONE) * size + size // 2])


def _derivatives(patches: Array, shift: Array, width: float) -> Array:
    """Of the patches smoothed by a Gaussian, up to the fourth, in its widths: shaped (by y, by x, spot)."""
    offsets = (np.arange(patches.shape[1]) - patches.shape[1] // 2 - shift[..., None]) / width
    down, across = hermevander(offsets, 4) * np.exp(-(offsets**2) / 2)[..., None]
    return (down.transpose(0, 2, 1) @ patches @ across).transpose(1, 2, 0)


def _ellipticity(j: Array) -> Array:
    """A white noise of 1 gives each of its two parts the variance π width²."""
    return j[0, 2] - j[2, 0] + 2j * j[1, 1]


def _at_centres(patches: Array, width: float) -> Array:
    """The derivatives at each spot's centre, which Newton's method finds."""
    shift = np.zeros((2, len(patches)))
    for _ in range(4):
        j = _derivatives(patches, shift, width)
        step = 2 * j[[1, 0], [0, 1]] / (j[2, 0] + j[0, 2] + 1e-300)
        shift = (shift - step * width).clip(-width, width)
    return j


def _noise(patches: Array, elsewhere: Array, width: float) -> float:
    """The variance of each part of the ellipticity. Too much would hide blur, so the lesser of two measures is taken.

    The finest detail on the spots overstates it if the video was sharpened, and other places do if the spots are dark.
    """
    finest = np.diff(np.diff(patches, 4, axis=1), 4, axis=2) / 70
    offsets = (np.arange(finest.shape[1]) - finest.shape[1] // 2) / width
    r2 = offsets**2 + offsets[:, None] ** 2
    on_spots = np.pi * width**2 * np.average((finest**2).mean(axis=0), weights=r2**2 * np.exp(-r2))
    j = _derivatives(elsewhere, np.zeros((2, 1)), width)
    curved = np.abs(j[2, 0] + j[0, 2])  # which is independent of the ellipticity in noise, but not near a particle
    return min(on_spots, np.median(np.abs(_ellipticity(j)[curved <= np.median(curved)])) ** 2 / np.log(4))


def _scatter_beyond_noise(elongations: Array, noise: Array) -> float:
    """The most variance that blur can add to each part of Q, by the characteristic function, which outliers spare.

    Independent causes multiply that function, none is over one, and blur's is at most 1 / √(1 + k² variance).
    """
    centred = elongations - np.median(elongations.real) - 1j * np.median(elongations.imag)  # the lens's astigmatism
    typical = np.median(np.abs(centred)) + 1e-300
    single, k = np.abs(centred) < OVERLAPPING * typical, 1.5 / typical
    waves = np.cos(k * np.outer(centred[single], np.exp(-0.25j * np.pi * np.arange(4))).real).mean(axis=1)
    least = waves.mean() - waves.std() / np.sqrt(len(waves))
    by_noise = np.exp(-(k**2) / 2 * (1 - NOISE_ERROR) * noise[single]).mean()
    if single.mean() < MAJORITY or least <= 0:
        return np.inf
    return max(((by_noise / least) ** 2 - 1) / k**2, NOISE_ERROR * np.median(noise))


def smear_limit(frames: Iterable[Array], used: Array, width: float) -> float:
    """The most that blur can scatter each part of Q, in pixels², or infinity if the images do not say.

    `used` is true for the pixels to look at, and `width` is about the standard deviation of a particle's image.
    """
    middle = middle_of(used.shape, MAX_SIDE)
    images, width = [frame[middle] for frame in frames], max(width, MIN_WIDTH)
    size, reach = int(np.ceil(width - 0.25)), int(REACH * width)
    if min(images[0].shape) <= (2 * ALONE + 1) * size:
        return np.inf
    spots, side = _lone_spots(images, size), 2 * reach + 1
    spots = spots[:, used[middle][*spots[1:]]]
    if spots.shape[1] < MIN_SPOTS:
        return np.inf
    frame, y, x = spots[:, :: 1 + spots.shape[1] // max(MAX_SAMPLES // side**2, 2 * MIN_SPOTS)]

    views = [sliding_window_view(image, (side, side)) for image in images]

    def patches_in(chosen: Array) -> Array:
        patches = np.array(
            [views[t][row, column] for t, row, column in zip(chosen, y - reach, x - reach, strict=True)], float
        )
        return patches - patches[:, [0, -1]].mean(axis=(1, 2), keepdims=True)

    patches = patches_in(frame)
    j = _at_centres(patches, width)
    scale = 4 * width**2 / (j[4, 0] + 2 * j[2, 2] + j[0, 4] + 1e-100)
    noise = _noise(patches, np.concatenate([patches_in(frame - len(images) * part // 3) for part in (1, 2)]), width)
    limit = np.sqrt(_scatter_beyond_noise(scale * _ellipticity(j), scale**2 * noise))
    return float(limit if limit < LINEAR * width**2 else np.inf)


def smear(msd: Callable[[Array], Array], exposures: Array) -> Array:
    """The scatter of each part of Q at these exposures, for Gaussian steps with this two-dimensional MSD."""
    instants = np.arange(INSTANTS)
    curves = msd(np.outer(exposures, instants / INSTANTS).ravel() + 1e-120).reshape(-1, INSTANTS)
    apart = curves[:, np.abs(instants - instants[:, None])] / 4
    apart = apart - apart.mean(axis=1, keepdims=True)
    covariance = apart - apart.mean(axis=2, keepdims=True)
    return np.sqrt((covariance**2).mean(axis=(1, 2)))
