"""Faults of single pixels: values that wrapped round, extreme scales, cosmic rays and hot pixels."""

import math
from collections.abc import Callable

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.space.glimpse import Glimpse, middle_value, of_squares

SAFE_RANGE = (2.0**-10, 2.0**24)  # of the pixel values; single precision holds the fourth powers of their modes
USUAL_RANGE = 2.0**8
SAFE_OFFSET = 2.0**12  # times the range: single precision then keeps 12 bits of the image
SPIKE_MARGIN = 1.5  # times the sample's range, beyond either end of it; for pure noise that is 7 deviations
SPIKE_SHOULDER = 0.1  # of its height; the image of a point has more on its neighbours unless it is under 0.5 px wide
MAX_SPIKES = 0.02  # of a frame's pixels; more are a flash or a picture
BY_CHANCE = 0.25  # the share of spikes that chance puts as near to one in the next frame as a particle is looked for

_DOWN, _ACROSS = np.mgrid[-2:3, -2:3].reshape(2, -1)
_RING = np.maximum(abs(_DOWN), abs(_ACROSS))


def wraps(frames: list[Array], used: Array) -> bool:
    """Whether an offset was subtracted from unsigned pixels, so that the darkest lie just under the largest integer."""
    kind = frames[0].dtype
    if kind.kind != "u" or kind.itemsize == 1:
        return False
    top = int(np.iinfo(kind).max)
    values = np.concatenate([frame[used] for frame in frames if frame.max() > top // 2] or [np.zeros(0, kind)])
    high, low = values[values > top // 2], values[values <= top // 2]
    if not (high.size and low.size):
        return False
    return bool(top - top // 16 < high.min() < high.max() and low.min() <= (top - high.min()) // 2)


def rescaling(frames: list[Array], used: Array) -> tuple[float, float]:
    """An offset to subtract and a power of two to multiply by, so that single precision can hold the frames."""
    if frames[0].dtype.itemsize < 4:
        return 0.0, 1.0
    step = max(1, min(used.shape) // 64)
    samples = [frame[::step, ::step][used[::step, ::step]].astype(float) for frame in frames]
    samples = [values[np.isfinite(values)] for values in samples]
    level = middle_value(np.concatenate(samples[::4]))
    distances = (np.abs(values[values != level] - level) for values in samples)
    spread = 16 * max(map(middle_value, distances))  # of the liveliest frame; a median, since a gap may hold any value
    if not 0 < spread < math.inf:
        return 0.0, 1.0
    gain = 1.0 if SAFE_RANGE[0] < spread < SAFE_RANGE[1] else 2.0 ** min(round(math.log2(USUAL_RANGE / spread)), 1000)
    return level if abs(level) > SAFE_OFFSET * spread else 0.0, gain


def _ring(frame: Array, where: Array, distance: int) -> Array:
    """The pixels at this distance round each of these flat places, shaped (place, pixel), mirrored at the edges."""
    y, x = np.divmod(where[:, None], frame.shape[1])
    last_y, last_x = frame.shape[0] - 1, frame.shape[1] - 1
    y, x = abs(y + _DOWN[distance == _RING]), abs(x + _ACROSS[distance == _RING])
    return frame[last_y - abs(last_y - y), last_x - abs(last_x - x)].astype(float)


def _median_of_finite(values: Array) -> Array:
    """Of each row, or NaN if it has no finite value."""
    ordered, counts = np.sort(np.where(np.isfinite(values), values, np.nan), axis=1), np.isfinite(values).sum(axis=1)
    rows = np.arange(len(values))
    return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2


def surroundings(frame: Array, where: Array) -> Array:
    """The median of the eight neighbours of each of these flat places."""
    return _median_of_finite(_ring(frame, where, 1))


def spikes(frame: Array, limits: tuple[float, float]) -> Array:
    """The flat places of pixels that lie beyond the limits while their neighbours show nothing.

    Light that came through the objective is spread over several pixels, so a bright particle is no spike.
    """
    where = np.flatnonzero((frame < limits[0]) | (frame > limits[1]))
    if len(where) > MAX_SPIKES * frame.size:
        return where[:0]
    level = _median_of_finite(_ring(frame, where, 2))
    height = np.abs(frame.flat[where] - level)
    stands_out = height > (limits[1] - limits[0]) * SPIKE_MARGIN / (1 + 2 * SPIKE_MARGIN)
    return where[stands_out & (np.abs(surroundings(frame, where) - level) < SPIKE_SHOULDER * height)]


def spike_limits(glimpse: Glimpse, following: Callable[[int], Array]) -> tuple[float, float]:
    """The values beyond which a lone pixel is not the sample, from the range that squares of 2 × 2 pixels reach.

    `following` gives the frame after one of the glimpse. A spike that is a step away there is a particle.
    """
    frames = glimpse.few(5)
    peak = middle_value(np.array([of_squares(np.minimum, frame).max() for frame in frames], float))
    trough = middle_value(np.array([of_squares(np.maximum, frame).min() for frame in frames], float))
    margin = SPIKE_MARGIN * (peak - trough) + 4 * glimpse.quantum
    limits = trough - margin, peak + margin
    if peak <= trough:
        return -math.inf, math.inf
    if limits[0] <= glimpse.darkest.min() and glimpse.brightest.max() <= limits[1]:
        return limits
    near = [_seen_again(frame, following, number, limits) for number, frame in enumerate(glimpse.frames[:8])]
    count, moved = sum(map(len, near)), sum(map(np.count_nonzero, near))
    return (-math.inf, math.inf) if moved > max(2, (1 + BY_CHANCE) / 2 * count) else limits


def _seen_again(frame: Array, following: Callable[[int], Array], number: int, limits: tuple[float, float]) -> Array:
    """For the frame's spikes that do not stay at one pixel, whether the next frame has a high point nearby."""
    if not len(found := spikes(frame, limits)[:200]):
        return np.zeros(0, bool)
    after, leeway = following(number), (limits[1] - limits[0]) / 4  # a particle between pixels is dimmer
    again = np.flatnonzero((after < limits[0] + leeway) | (after > limits[1] - leeway))[:20_000]
    here, there = (np.array(np.divmod(where, frame.shape[1])) for where in (found, again))
    offsets: Array = here[..., None] - there[:, None]
    nearest = np.abs(offsets).max(axis=0).min(axis=1, initial=frame.size)
    return (2 * nearest[nearest > 0]) ** 2 * max(len(again), 1) < BY_CHANCE * frame.size
