"""A frame of the right size for one bead, as in the video of an optical trap.

If the frame is cut closely, its first rings lie past the bead's signal, and the window's slopes bend the bead's image.
If it is wide, the noise of all the empty pixels drowns a small motion. So the part that holds the bead is set in a
still surround, which continues its background.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.binning import binned, middle_of
from aiuq_cli.scattering.modes.appearance import less_mean_image, summed_squares
from aiuq_cli.scattering.modes.grid import TAPER
from aiuq_cli.scattering.modes.spectrum import Block
from aiuq_cli.scattering.space.background import Jumps, is_noise
from aiuq_cli.scattering.space.glimpse import grown, middle_value
from aiuq_cli.support.frozen import Frozen

MIN_FRAMES = 16
SAMPLED_SIDE = 32  # pixels along each axis, which are enough to see that particles are everywhere
GLANCE_SIDE = 128  # of the middle of a frame, which is enough to see whether it holds more than noise
COARSEST_SIDE = 12  # the fewest squares along each axis that frames are binned to
STANDS_OUT = 3.0  # times the usual variance, which chance in 32 frames gives one pixel in twenty million
PLAIN = 10.0  # the same, where brighter parts have more shot noise
SMOOTHING = 4  # values along each axis from which that noise is found
COMPACT = 0.25  # the largest radius, over the frame's side; particles in the middle three quarters have 0.31
RIGID = 0.4  # of the changes must be one shift; N particles give 1 / N, and one that strays by its width a half
NEAR = 2  # squares
WHITE = 1.3  # the most that binning raises the variance of a mean, if particles add under 3 % to a pixel's noise
DOMINANT = 0.5  # of the variance must be the bead's if the rest is not white, since that may be a crowd
PEAK = 0.5  # of the largest variance, which the blotches of a codec's noise seldom reach
STEEP = 0.3  # of the largest slope among those; such blotches lie on next to none
PAIRS = range(2, 8)  # of these frames, those that are compared with the next in the video
STAYS = 0.5  # the least share of its variance by which a bead in a trap changes from one of these frames to the next
EXTENT = 3.0  # radii from a bead's centre, within which its image changes
SIDE = 18  # radii: the first ring then lies below the q at which a shift changes a Gaussian spot most
FADING = 3.0  # radii, over which the surround levels off


class Surround(Frozen):
    part: tuple[slice, ...]  # of the recorded frame
    margins: Array  # around that, as np.pad takes them
    image: Array  # the new frame, less the mean of the part

    def __call__(self, frame: Array) -> Array:
        """The surround follows the part's mean, so that flicker draws no outline."""
        part, (top, left) = frame[self.part], self.margins[:, 0]
        whole = self.image + np.float32(part.mean())
        whole[top : top + part.shape[0], left : left + part.shape[1]] = part
        return whole

    def of_blocks(self, blocks: Iterable[Block]) -> Iterator[Block]:
        return ((start, partial(lambda decode: map(self, decode()), decode)) for start, decode in blocks)

    def of_mask(self, used: Array | None) -> Array | None:
        return None if used is None else np.pad(used[self.part], self.margins, "edge")


class _Changes(Frozen):
    """A few frames less their mean image, with one value for each square of pixels."""

    values: Array
    used: Array  # bool
    size: int
    within: Array | bool = True  # where something may stand out

    @cached_property
    def variance(self) -> Array:
        return summed_squares(self.values)

    @cached_property
    def noise(self) -> float:
        return middle_value(self.variance[self.used]) + 1e-30

    @cached_property
    def _moving(self) -> Array:
        return self.used & self.within & (self.variance > STANDS_OUT * self.noise)

    @cached_property
    def spot(self) -> tuple[Array, float]:
        """The centre (y, x) and the root mean square radius of what stands out.

        A faint spot shows only its peak, and one square alone has a mean square radius of a sixth of its area.
        """
        places, weights = self.size * (np.argwhere(self._moving) + 0.5), self.variance[self._moving].astype(float)
        centre = np.average(places, 0, weights)
        square = np.average((places - centre) ** 2, 0, weights).sum()
        return centre, float(np.sqrt(square + self.size**2 * max(STANDS_OUT / self.contrast, 1 / 6)))

    @property
    def contrast(self) -> float:
        return float(self.variance[self.used].max(initial=0)) / self.noise

    @property
    def share(self) -> float:
        """Of all the variance, that of what stands out."""
        return float(self.variance[self._moving].sum() / self.variance[self.used].sum())

    @property
    def is_still(self) -> bool:
        return not self._moving.any()

    @property
    def is_widespread(self) -> bool:
        return not self.is_still and self.spot[1] > COMPACT * self.size * min(self.variance.shape)

    @property
    def is_in_view(self) -> bool:
        """Particles that come and go at an edge change it much as a shift would."""
        centre, radius = self.spot
        return bool(np.minimum(centre, self.size * np.array(self.used.shape) - centre).min() > 2 * radius)

    def around_peak(self, image: Array) -> _Changes:
        """With all else ignored but the strongest changes that lie on this image's slopes."""
        strong = self._moving & (self.variance >= PEAK * self.contrast * self.noise)
        slopes = np.hypot(*np.gradient(binned(image, self.size))) * strong
        centre, radius = replace(self, within=strong & (slopes >= STEEP * slopes.max())).spot
        offsets = (
            self.size * (np.arange(side) + 0.5) - middle for side, middle in zip(self.used.shape, centre, strict=True)
        )
        return replace(self, within=np.hypot(*np.ix_(*offsets)) < EXTENT * radius)

    def is_bead_in(self, image: Array) -> bool:
        return not (self.is_still or self.is_widespread) and self._is_shift_of(image)

    def _is_shift_of(self, image: Array) -> bool:
        """Whether this image's slopes explain the steps in and around what stands out, beyond the noise."""
        near = grown(self._moving, NEAR) & self.used
        slopes = np.transpose([binned(slope, self.size)[near] for slope in np.gradient(image)])
        steps = np.diff(self.values[:, near], axis=0).astype(float) / np.sqrt(2)
        shifted = steps @ np.linalg.qr(slopes).Q
        explained, whole = (np.vdot(part, part) - part.shape[1] * self.noise for part in (shifted, steps))
        return bool(explained > RIGID * max(whole, STANDS_OUT * self.noise))

    @property
    def stays(self) -> bool:
        steps = np.diff(self.values[:, self._moving], axis=0)
        return bool(np.vdot(steps, steps) / 2 > STAYS * self.variance[self._moving].sum())


def _evening(frames: Sequence[Array], used: Array) -> Array:
    """A factor for each 2 × 2 pixels that evens out shot noise, which is all that their finest detail holds."""
    rows = (np.diff(frame, axis=0, prepend=np.float32(0))[1::2] for frame in frames)
    detail = summed_squares(less_mean_image(row[:, 1::2] - row[:, :-1:2] for row in rows))
    smooth = binned(np.pad(detail, (0, SMOOTHING), "reflect"), SMOOTHING).repeat(SMOOTHING, 0).repeat(SMOOTHING, 1)
    noise = smooth[: len(detail), : detail.shape[1]]
    usual = middle_value(noise[used]) + 1e-3 * noise.max() + 1e-30
    return np.sqrt(usual / noise.clip(usual))


def _is_white(coarse: _Changes, pixels: _Changes) -> bool:
    return coarse.noise < WHITE * coarse.size**2 * pixels.noise


def _glance(frames: Sequence[Array], used: Array) -> _Changes:
    middle = middle_of(used.shape, GLANCE_SIDE)
    return _Changes(less_mean_image(binned(frame[middle], 4) for frame in frames), binned(used[middle], 4) == 4**2, 4)


def _scales(frames: Sequence[Array], used: Array, pixels: _Changes) -> Iterator[_Changes]:
    """Binned by 2, 4, 8 and so on. A large frame whose middle holds more than noise is spared the finest."""
    size = 2
    if (first := min(used.shape) // GLANCE_SIDE) > 1 and not _is_white(_glance(frames, used), pixels):
        frames, used, size = [binned(frame, first) for frame in frames], binned(used, first) == first**2, 2 * first
    used = binned(used, 2) == 2**2
    yield _Changes(values := less_mean_image(binned(frame, 2) for frame in frames) * _evening(frames, used), used, size)
    while min(used.shape) >= 2 * COARSEST_SIDE:
        values, used, size = np.array([binned(one, 2) for one in values]), binned(used, 2) == 2**2, 2 * size
        yield _Changes(values, used, size)


def _surround(mean_image: Array, centre: Array, radius: float, part: tuple[slice, ...]) -> Surround | None:
    mean = mean_image[part]
    shape, centre = np.array(mean.shape), centre - [one.start for one in part]
    clear = (np.maximum(shape, SIDE * radius) * TAPER / 2 + EXTENT * radius) / (1 - TAPER / 2)  # of the window's slopes
    least = (clear - [centre, shape - centre]).clip(0)
    margins = np.ceil(least + (SIDE * radius - shape - least.sum(axis=0)).clip(0) / 2).astype(int).T
    if not margins.any():
        return None
    level = np.median(np.r_[mean[[0, -1]].ravel(), mean[:, [0, -1]].ravel()])
    outside = (np.r_[a:0:-1, np.zeros(side), 1 : b + 1] for (a, b), side in zip(margins, shape, strict=True))
    image = np.pad(mean - level, margins, "edge") * np.exp(-np.add.outer(*outside) / (FADING * radius))
    return Surround(part, margins, (image + level - mean.mean()).astype(np.float32))


def find_surround(frames: Sequence[Array], used: Array | None, following: Callable[[int], Array]) -> Surround | None:
    """From a few frames across the video, and the frames `following` some. None unless one small rigid thing moves.

    Where a crowd is faint, or bands outweigh it, one place may stand out by chance. Its changes are no shift.
    The rest of the frame is left out only if it holds noise alone, and the bead is not on its way there.
    """
    if len(frames) < MIN_FRAMES:
        return None
    used = np.ones(frames[0].shape, bool) if used is None else used
    stride = max(1, min(used.shape) // SAMPLED_SIDE)
    pixels = _Changes(less_mean_image(frame[::stride, ::stride] for frame in frames), used[::stride, ::stride], stride)
    if pixels.is_widespread and pixels.contrast > PLAIN and not Jumps.of(pairwise(frames[:8]), used, stride).are_held:
        return None
    scales = list(_scales(frames, used, pixels))
    bead, quiet = max(scales, key=lambda one: one.contrast), _is_white(scales[:2][-1], pixels)
    if bead.is_still or (quiet and bead.is_widespread):
        return None
    mean = sum(frames, np.zeros(used.shape)) / len(frames)
    if not quiet:
        peaks = (one.around_peak(mean) for one in sorted(scales, key=lambda one: -one.contrast) if not one.is_still)
        if peak := next((one for one in peaks if one.is_bead_in(mean) and one.stays and one.is_in_view), None):
            quiet = is_noise([(frames[number], following(number)) for number in PAIRS], frames, used)
            bead = peak if quiet else bead
    if not (bead.is_bead_in(mean) and (quiet or bead.share > DOMINANT)):
        return None
    (centre, radius), alone = bead.spot, quiet and bead.stays
    ends = (centre[:, None] + np.array([-1, 1]) * (EXTENT * radius if alone else np.inf)).clip(0, max(frames[0].shape))
    return _surround(mean, centre, radius, tuple(slice(*pair) for pair in ends.round().astype(int).tolist()))
