"""The transform stage: a stream of frames becomes the time series of the Fourier modes that carry signal."""

import threading
from bisect import bisect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.scattering.modes.grid import (
    Grid,
    coarse_window,
    make_grid,
    make_window,
    ring_edges,
    ring_spacing,
    window_spread,
)
from aiuq_cli.scattering.modes.roundness import binned, smear_limit
from aiuq_cli.support.errors import InputError

MAX_VALUES = 60_000_000  # modes × frames that are kept, at 8 bytes each; past this, large rings are thinned
MIN_RINGS = 10
MIN_RING_MODES = 8
SPOT_AREA = 7.0  # in squared widths, of the strong change that one moved particle makes
RIM = 0.3  # of the window's height
CORE_SHARE = 0.95  # of the moving variance

type Block = tuple[int, Callable[[], Iterable[Array]]]  # its first frame's index, and a call that decodes it


@dataclass(frozen=True)
class Framing:
    """How frames are prepared and which modes are kept."""

    windowed: bool = True  # False gives the published method's plain transform and rings
    aspect: float = 1.0  # a pixel's height over its width
    reach: float | None = None  # the highest q to keep; None keeps what the preview finds to carry signal
    max_values: int = MAX_VALUES


@dataclass(frozen=True)
class Appearance:
    """What a few whole frames show."""

    noise: float  # the power of a mode near the Nyquist frequency
    saturated: float  # the share of pixels at the camera's limit
    interlacing: float  # the power that alternates between rows, over the power beside it
    smear: float  # see smear_limit
    rim: float  # see _rim_share
    spots: float  # about how many particles show that they move


@dataclass(frozen=True)
class Spectrum:
    modes: Array  # complex64 (frame, mode), orthonormal
    grid: Grid
    brightness: Array  # each frame's mean
    spacing: float  # the step between modes
    window: Array  # coarse
    spread: tuple[float, float]  # see window_spread
    appearance: Appearance

    @property
    def nbytes(self) -> int:
        return self.modes.nbytes


class FrameTransform:
    """Transforms one frame at a time, with a plan and buffers for each thread that calls it.

    Only the first `columns` columns of the row transform are carried through the column transform.
    """

    def __init__(self, window: Array, shape: tuple[int, int], columns: int) -> None:
        self._window = window / np.float32(np.sqrt(window.size))
        self._shape, self._columns = shape, columns
        self._local = threading.local()

    def _plan(self) -> None:
        from aiuq_cli.numerics.fftw import pyfftw

        (height, width), local = self._shape, self._local
        padded = pyfftw.zeros_aligned((height, width), np.float32)
        by_row = pyfftw.empty_aligned((height, width // 2 + 1), np.complex64)
        local.frame = padded[: self._window.shape[0], : self._window.shape[1]]
        local.spectrum = pyfftw.empty_aligned((self._columns, height), np.complex64)
        flags = ("FFTW_ESTIMATE",)  # plans in a millisecond, and gives the same bits on every run
        local.rows = pyfftw.FFTW(padded, by_row, axes=(1,), flags=flags)
        local.columns = pyfftw.FFTW(by_row[:, : self._columns], local.spectrum.T, axes=(0,), flags=flags)

    def __call__(self, frame: Array, index: int) -> tuple[Array, float]:
        """The spectrum shaped (column, row), valid until this thread's next call, and the frame's mean."""
        if not hasattr(self._local, "columns"):
            self._plan()
        local = self._local
        with np.errstate(all="ignore"):
            np.copyto(local.frame, frame, casting="unsafe")
            mean = np.einsum("yx->y", local.frame).sum(dtype=float) / frame.size
        if not np.isfinite(mean):
            raise InputError(
                f"Frame {index} holds values that are not finite. Use --frames or --roi to leave them out."
            )
        local.frame -= np.float32(mean)
        local.frame *= self._window
        local.rows.execute()
        local.columns.execute()
        return local.spectrum, mean


class _Preview(NamedTuple):
    power: Array  # the variance over time of each mode, shaped (column, row)
    frames: int


def _preview(frames: dict[int, Array], transform: FrameTransform, threads: int) -> _Preview:
    """Frames are compared with the first, so that a bright static image does not cost precision."""
    first = transform(frames[min(frames)], min(frames))[0].copy()

    def moments(indices: list[int]) -> tuple[Array, Array]:
        total, squares = np.zeros_like(first), np.zeros(first.shape, np.float32)
        for index in indices:
            change = transform(frames[index], index)[0] - first
            total += change
            squares += change.real**2 + change.imag**2
        return total, squares

    others, count = list(frames)[1:], len(frames)
    halves = threaded_map(moments, (others[::2], others[1::2]), threads)  # the same sums on any thread count
    total, squares = (np.add(*pair) for pair in zip(*halves, strict=True))
    return _Preview((squares - np.abs(total) ** 2 / count) / max(count - 1, 1), count)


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


def _rim_share(window: Array, variance: Array, noise: float, total: float) -> float:
    """Of the moving variance that passes the window, the share that comes from the foot of its slopes."""
    passed = np.where(variance > 4 * noise, variance, 0) * window**2
    return float(passed[window < RIM * window.max()].sum() / passed.size / max(passed.mean(), total, 1e-30))


def _moving_spots(frames: Iterable[Array], window: Array, width: float, noise: float) -> float:
    """From the area that changes strongly between two of these frames. It errs low."""
    size = int(np.clip(round(width), 1, min(window.shape) // 8 + 1))
    changes = np.abs(np.diff([binned(frame, size) for frame in islice(frames, 6)], axis=0)) * binned(window, size)
    least = np.maximum(0.3 * changes.max(axis=(1, 2), keepdims=True), 5 * size**3 * window.max() * np.sqrt(2 * noise))
    return float(np.median((changes > least).sum(axis=(1, 2))) * (size / width) ** 2 / SPOT_AREA)


def _saturated_share(frames: Iterable[Array]) -> float:
    """Clipping piles pixels up at the largest value, far above the count of the values just below it."""
    sample = np.concatenate([frame[::2, ::2].ravel() for frame in frames])
    top, bottom = float(sample.max()), float(sample.min())
    at_top = int(np.count_nonzero(sample == top))
    near_top = int(np.count_nonzero(sample >= top - 0.03 * (top - bottom))) - at_top
    return at_top / sample.size if at_top > max(near_top, 20) and top - bottom > 30 else 0.0


def _interlacing(power: Array) -> float:
    """Two fields shot at different times copy the low-q motion to the vertical Nyquist frequency."""
    height = power.shape[1]
    span = max(2, height // 16)
    columns = power[3 : 3 + span]  # the first columns hold a camera's row noise
    nyquist, beside = (columns[:, row - span : row].mean() for row in (height // 2, 3 * height // 8))
    return float(nyquist / beside) if beside > 0 else 1.0


def _largest_ring(counts: Array, modes: float) -> int:
    """The most that a ring may keep if all together are to keep no more than `modes`."""
    sizes = range(MIN_RING_MODES, max(counts.max(), MIN_RING_MODES) + 1)
    fitting = bisect(sizes, modes, key=lambda size: np.minimum(counts, size).sum())
    return sizes[max(fitting - 1, 0)]


def transform_video(
    blocks: Iterable[Block],
    frames: range,
    preview: dict[int, Array],
    framing: Framing,
    mask: Array | None = None,
    threads: int = 1,
) -> Spectrum:
    """Transform the `frames` that `blocks` yields. `preview` holds a few frames from across the video."""
    from aiuq_cli.numerics.fftw import pyfftw

    shape = padded = next(iter(preview.values())).shape
    window = np.ones(shape, np.float32)
    if framing.windowed:  # padding a windowed frame is harmless, and a prime size is twelve times slower
        window = make_window(shape, mask)
        padded = (pyfftw.next_fast_len(shape[0]), 2 * pyfftw.next_fast_len((shape[1] + 1) // 2))
    spacing = ring_spacing(shape, framing.aspect)
    grid = make_grid(padded, framing.aspect, ring_edges(spacing, framing.aspect, framing.windowed))

    seen = _preview(preview, FrameTransform(window, padded, padded[1] // 2 + 1), threads)
    power = grid.ring_mean(seen.power[grid.column, grid.row].astype(float))
    noise = float(power[grid.edges[1:] >= 0.85 * grid.edges[-1]].mean())
    excess, smear = _excess(grid, power, noise, seen.frames), np.inf
    moving, width = 2 * excess @ grid.counts / np.prod(padded), _image_width(grid, excess)
    if framing.windowed and framing.aspect == 1:
        smear = smear_limit(preview.values(), window > 0, width)
    if framing.reach is None:
        rings = _rings_with_signal(grid, excess, noise)
    else:
        rings = max(1, int(np.searchsorted(grid.edges, framing.reach)))
    grid, _ = grid.thinned(_largest_ring(grid.counts[:rings], framing.max_values / len(frames)), rings)

    transform = FrameTransform(window, padded, int(grid.column.max()) + 1)
    where = grid.column * padded[0] + grid.row
    modes = np.empty((len(frames), len(where)), np.complex64)
    brightness = np.empty(len(frames))

    def work(block: Block) -> None:
        start, decode = block
        for row, frame in enumerate(decode(), start):
            spectrum, brightness[row] = transform(frame, frames[row])
            spectrum.take(where, out=modes[row], mode="clip")

    for _ in threaded_map(work, blocks, threads):
        pass
    stride = max(1, min(shape) // 128)
    sampled = (slice(stride // 2, None, stride),) * 2
    sample = np.array([frame[sampled] for frame in preview.values()], np.float32)
    variance = (sample - sample.mean(axis=(1, 2), keepdims=True)).var(axis=0, ddof=1)
    spread = window_spread(window, framing.aspect, variance - 0.9 * noise, stride)
    saturated, rim = _saturated_share(preview.values()), _rim_share(window[sampled], variance, noise, moving)
    spots = _moving_spots(preview.values(), window, width, noise)
    appearance = Appearance(noise, saturated, _interlacing(seen.power), smear, rim, spots)
    return Spectrum(modes, grid, brightness, spacing, coarse_window(window), spread, appearance)
