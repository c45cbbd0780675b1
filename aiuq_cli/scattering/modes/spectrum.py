"""The transform stage: a stream of frames becomes the time series of the Fourier modes that carry signal."""

from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.scattering.modes.appearance import (
    Appearance,
    interlacing,
    less_mean_image,
    moving_spots,
    rim_share,
    saturated_share,
    summed_squares,
    was_subtracted_and_clipped,
)
from aiuq_cli.scattering.modes.grid import (
    Grid,
    coarse_window,
    make_grid,
    make_window,
    ring_edges,
    ring_spacing,
    window_spread,
)
from aiuq_cli.scattering.modes.power import power_of
from aiuq_cli.scattering.modes.roundness import smear_limit
from aiuq_cli.scattering.modes.stripes import Stripes, lines_near_axes, striped_axes
from aiuq_cli.scattering.modes.transform import FrameTransform, padded_shape
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.frozen import Frozen

MAX_VALUES = 60_000_000  # modes × frames that are kept, at 8 bytes each; past this, large rings are thinned
MIN_RINGS = 10
TOGETHER = 8  # small frames in one transform
NOISE_MODES = 256
MIN_RING_MODES = 8
CORE_SHARE = 0.95  # of the moving variance

type Block = tuple[int, Callable[[], Iterable[Array]]]  # its first frame's index, and a call that decodes it


class Framing(Frozen):
    """How frames are prepared and which modes are kept."""

    windowed: bool = True  # False gives the published method's plain transform and rings
    aspect: float = 1.0  # a pixel's height over its width
    reach: float | None = None  # the highest q to keep; None keeps what the preview finds to carry signal
    max_values: int = MAX_VALUES


class Spectrum(Frozen):
    modes: Array  # complex64 (frame, mode), orthonormal
    noise_modes: Array  # the same for a few modes of high q, which show the noise alone
    grid: Grid
    brightness: Array  # each frame's mean
    spacing: float  # the step between modes
    window: Array  # coarse
    spread: tuple[float, float]  # see window_spread
    appearance: Appearance

    @property
    def nbytes(self) -> int:
        return self.modes.nbytes


class _Preview(NamedTuple):
    power: Array  # the variance over time of each mode, shaped (column, row)
    frames: int
    striped: tuple[int, ...]  # the axes along which stripes run


def _preview(frames: dict[int, Array], transform: FrameTransform, threads: int) -> _Preview:
    """Frames are compared with the first, so that a bright static image does not cost precision."""
    first = transform(frames[min(frames)], min(frames)).copy()
    lines = {min(frames): lines_near_axes(0 * first)}

    def moments(indices: list[int]) -> tuple[Array, Array]:
        total, squares = np.zeros_like(first), np.zeros_like(first.view(np.float32))
        for some in batched(indices, transform.together, strict=False):
            changes = transform.of_frames([frames[index] for index in some], some)[0]
            changes -= first
            for index, change in zip(some, changes, strict=True):
                lines[index] = lines_near_axes(change)
                total += change
                squares += np.square(parts := change.view(np.float32), out=parts)
        return total, squares[:, ::2] + squares[:, 1::2]

    others, count = list(frames)[1:], len(frames)
    halves = threaded_map(moments, (others[::2], others[1::2]), threads)  # the same sums on any thread count
    total, squares = (np.add(*pair) for pair in zip(*halves, strict=True))
    return _Preview(
        (squares - power_of(total) / count) / max(count - 1, 1),
        count,
        striped_axes([lines[index] for index in frames]),
    )


def _excess(grid: Grid, power: Array, noise: float, frames: int) -> Array:
    """The power of each ring beyond the noise, where that is more than chance."""
    return np.where(power - noise < 4 * noise / np.sqrt(frames * grid.counts), 0, power - noise)


def _rings_with_signal(grid: Grid, excess: Array, noise: float) -> int:
    """A generous count that does not depend on the model, so that one transform serves every fit."""
    share = np.cumsum(excess * grid.counts)
    core = grid.edges[1 + np.searchsorted(share, CORE_SHARE * share[-1])]
    bright = grid.edges[1:][excess > 0.15 * noise].max(initial=0)
    return max(MIN_RINGS, int(np.searchsorted(grid.edges, np.clip(bright, 1.2 * core, 1.7 * core))))


def _image_width(grid: Grid, excess: Array) -> float:
    """Of the Gaussian that has half of its power below the same q."""
    share = np.r_[0, np.cumsum(excess * grid.counts)]
    return float(np.sqrt(np.log(2)) / np.interp(share[-1] / 2, share, grid.edges))


def _noise_places(rows: int, columns: int) -> Array:
    """Where in a spectrum to sample the noise: at high qy, but off the lines that row noise and interlacing fill."""
    high = np.flatnonzero(np.abs(np.abs(np.fft.fftfreq(rows)) - 0.42) < 0.04)
    places = np.add.outer(np.arange(min(2, columns - 1), columns) * rows, high).ravel()
    return places[:: 1 + len(places) // NOISE_MODES]


def largest_ring(counts: Array, modes: float) -> int:
    """The most that a ring may keep if all together are to keep no more than `modes`."""
    sizes = range(MIN_RING_MODES, counts.max(initial=MIN_RING_MODES) + 1)
    fitting = bisect(sizes, modes, key=lambda size: np.minimum(counts, size).sum())
    return sizes[max(fitting - 1, 0)]


def _appearance(
    frames: list[Array], window: Array, framing: Framing, seen: _Preview, noise: float, moving: float, width: float
) -> tuple[tuple[float, float], Appearance]:
    """With the window's spread. `moving` is a pixel's variance beyond the noise, and `width` is a particle's."""
    stride = max(1, min(window.shape) // 128)
    sampled = (slice(stride // 2, None, stride),) * 2
    sample = np.array([frame[sampled] for frame in frames], np.float32)
    if framing.windowed and was_subtracted_and_clipped(sample):
        raise InputError(
            "A mean or median image was subtracted from these frames, and what fell below zero was cut off, which"
            " makes motion look faster. Fit the frames as they were recorded: a static background does no harm."
        )
    variance = summed_squares(less_mean_image(sample)) / (len(sample) - 1)
    return window_spread(window, framing.aspect, variance - 0.9 * noise, stride), Appearance(
        noise,
        saturated_share(frames),
        interlacing(seen.power),
        seen.striped,
        smear_limit(frames, window > 0, width) if framing.windowed and framing.aspect == 1 else np.inf,
        rim_share(window[sampled], variance, noise, moving),
        moving_spots(frames, window, width, noise),
    )


def transform_video(
    blocks: Iterable[Block],
    frames: range,
    preview: dict[int, Array],
    framing: Framing,
    mask: Array | None = None,
    threads: int = 1,
) -> Spectrum:
    """Transform the `frames` that `blocks` yields. `preview` holds a few frames from across the video."""
    shape = padded = next(iter(preview.values())).shape
    window = np.ones(shape, np.float32)
    if framing.windowed:
        window, padded = make_window(shape, mask), padded_shape(shape)
    spacing = ring_spacing(shape, framing.aspect, framing.windowed)
    grid = make_grid(padded, framing.aspect, ring_edges(spacing, framing.aspect, framing.windowed))

    seen = _preview(preview, FrameTransform(window, padded, padded[1] // 2 + 1, (), TOGETHER), threads)
    axes = seen.striped * framing.windowed
    if stripes := [Stripes.of(axis, list(preview.values()), window) for axis in axes]:
        grid = grid.without_axes(axes, 1.5 * spacing)  # the window spreads a line of modes by about one step
        seen = _preview(preview, FrameTransform(window, padded, padded[1] // 2 + 1, stripes, TOGETHER), threads)
    seen = seen._replace(striped=axes)
    power = grid.ring_mean(seen.power[grid.column, grid.row].astype(float))
    noise = float(power[grid.edges[1:] >= 0.85 * grid.edges[-1]].mean())
    excess = _excess(grid, power, noise, seen.frames)
    moving, width = 2 * excess @ grid.counts / np.prod(padded), _image_width(grid, excess)
    if framing.reach is None:
        rings = _rings_with_signal(grid, excess, noise)
    else:
        rings = max(1, int(np.searchsorted(grid.edges, framing.reach)))
    grid, _ = grid.thinned(largest_ring(grid.counts[:rings], framing.max_values / len(frames)), rings)

    transform = FrameTransform(window, padded, int(grid.column.max()) + 1, stripes, TOGETHER)
    where = transform.places(grid)
    modes = np.empty((len(frames), len(where)), np.complex64)
    quiet = _noise_places(padded[0], int(grid.column.max()) + 1)
    noise_modes, brightness = np.empty((len(frames), len(quiet)), np.complex64), np.empty(len(frames))

    def work(block: Block) -> None:
        start, decode = block
        for some in batched(decode(), transform.together, strict=False):
            rows, start = slice(start, start + len(some)), start + len(some)
            brightness[rows] = transform.gather(some, frames[rows], (where, modes[rows]), (quiet, noise_modes[rows]))

    with ThreadPoolExecutor(1) as beside:  # this look at a few frames need not hold up the rest
        look = partial(_appearance, list(preview.values()), window, framing, seen, noise, moving, width)
        looked = beside.submit(look).result if threads > 1 else look
        deque(threaded_map(work, blocks, threads), 0)
    return Spectrum(modes, noise_modes, grid, brightness, spacing, coarse_window(window), *looked())
