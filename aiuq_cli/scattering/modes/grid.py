"""The Fourier modes of a frame: its window, and the wavevectors grouped into rings.

Wavevectors are in radians per pixel width. Only one of each conjugate pair of modes is listed.
"""

from copy import replace
from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import reciprocal
from aiuq_cli.support.frozen import Frozen

TAPER = 0.3  # the share of each axis that the Tukey window tapers
MIN_TAPER = 12.0  # pixels on each side; a particle crosses a narrower slope so abruptly that it leaks into high q
STRIP_SIDE = 64  # pixels; a frame that is narrower, but long, keeps the low q of a square of this side
MASK_TAPER = 0.08  # the width of the taper inside a mask's outline, as a share of the shorter side
OUTLINE = 48  # the fewest samples along each axis of a coarse window
FIRST_RING = 4  # the window mixes the rings below with the frame's mean
SECTORS = 6  # of a ring, where direction matters
RELATIVE_RING_WIDTH = 0.08  # wider rings cost less, and this width costs no measurable precision


class Grid(Frozen):
    """Modes, ring by ring. Ring j holds modes `starts[j]` to `starts[j + 1]`."""

    qx: Array
    qy: Array
    row: Array  # where each mode lies in the frame's rfft2
    column: Array
    starts: Array
    edges: Array  # ring j covers edges[j] <= |q| < edges[j + 1]

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.starts)

    @property
    def steps(self) -> tuple[float, float]:
        """Between neighbouring modes, in qx and in qy."""
        return float(self.qx.max() / self.column.max()), float((self.qy / self.row.clip(1)).max())

    @property
    def q2(self) -> Array:
        return self.qx**2 + self.qy**2

    @property
    def direction(self) -> Array:
        """From −π/2 to π/2, since qx is never negative."""
        return np.arctan2(self.qy, self.qx)

    def ring_mean(self, values: Array) -> Array:
        """Average the last axis, which runs over modes, within each ring."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1) / self.counts

    def per_mode(self, values: Array) -> Array:
        return np.repeat(values, self.counts, axis=-1)

    def thinned(self, most: int, rings: int | None = None) -> tuple[Grid, Array]:
        """The first `rings` rings, each with at most `most` evenly spread modes, and those modes' indices."""
        counts = self.counts[:rings]
        kept = np.minimum(counts, most)
        start, count, k, first = np.repeat([self.starts[: len(kept)], counts, kept, kept.cumsum() - kept], kept, axis=1)
        index = start + ((np.arange(len(k)) - first) * 2 + 1) * count // (2 * k)
        return replace(self._picked(index, kept), edges=self.edges[: len(kept) + 1]), index

    def in_sectors(self, sectors: int) -> tuple[Grid, Array, Array]:
        """The grid whose rings are the pieces that hold modes, those modes' indices, and each piece's ring."""
        sector = np.minimum((self.direction / np.pi + 0.5) * sectors, sectors - 1).astype(int)
        piece = self.per_mode(np.arange(len(self.counts))) * sectors + sector
        index, (pieces, counts) = np.argsort(piece, kind="stable"), np.unique(piece, return_counts=True)
        return self._picked(index, counts), index, pieces // sectors

    def without_axes(self, axes: tuple[int, ...], width: float) -> Grid:
        """Less the modes within `width` of those that are constant along these axes of a frame."""
        kept = np.all([np.abs((self.qy, self.qx)[axis]) > width for axis in axes], axis=0)
        return self._picked(np.flatnonzero(kept), np.add.reduceat(kept, self.starts[:-1], dtype=int))

    def _picked(self, index: Array, counts: Array) -> Grid:
        picked = {name: getattr(self, name)[index] for name in ("qx", "qy", "row", "column")}
        return replace(self, **picked, starts=np.r_[0, counts.cumsum()])


def ring_spacing(shape: tuple[int, int], aspect: float, windowed: bool = True) -> float:
    """The width of the first rings, as a rule the coarser of the two steps between modes.

    `aspect` is a pixel's height over its width.
    """
    short, long = sorted((shape[0] * aspect, shape[1]))
    return 2 * np.pi / (max(short, min(long, STRIP_SIDE)) if windowed else short)


def ring_edges(spacing: float, aspect: float, widening: bool) -> Array:
    """Rings one step wide up to the Nyquist frequency, or from FIRST_RING and widening with q."""
    limit = np.pi / max(aspect, 1.0) / spacing + 0.5
    edges = [FIRST_RING - 0.5 if widening else 0.5]
    while (edge := edges[-1] + max(1, int(widening * RELATIVE_RING_WIDTH * edges[-1] + 0.5))) <= limit + 1e-9:
        edges.append(edge)
    return spacing * np.array(edges)


def make_grid(shape: tuple[int, int], aspect: float, edges: Array) -> Grid:
    """The modes of a transform of this shape that fall between the edges."""
    qy = 2 * np.pi * np.fft.fftfreq(shape[0])[:, None] / aspect
    qx = 2 * np.pi * np.fft.rfftfreq(shape[1])
    q = np.sqrt(qx**2 + qy**2)
    inside = (q >= edges[0]) & (q < edges[-1])
    own_mirror = [0] if shape[1] % 2 else [0, -1]  # these columns hold both modes of a pair
    inside[np.flatnonzero(qy[:, 0] <= 0)[:, None], own_mirror] = False
    row, column = np.nonzero(inside)
    ring = np.searchsorted(edges, q[row, column], side="right").astype(np.int16) - 1
    order = np.argsort(ring, kind="stable")
    row, column = row[order], column[order]
    return Grid(qx[column], qy[row, 0], row, column, np.r_[0, np.bincount(ring).cumsum()], edges)


def _raised_cosine(depth: Array) -> Array:
    return np.sin(np.pi / 2 * np.minimum(depth, 1)) ** 2


def make_window(shape: tuple[int, int], mask: Array | None, slope: float | None = None) -> Array:
    """A Tukey window of unit mean square, which also falls smoothly to zero at the mask's outline.

    `slope` is the least width of either taper in pixels, for a patch whose particles' size is known.
    """
    depths = [
        (np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5) / min(max(TAPER * n / 2, slope or MIN_TAPER), n / 2)
        for n in shape
    ]
    window = np.outer(*(_raised_cosine(depth).astype(np.float32) for depth in depths))
    if mask is not None and not mask.all():
        from scipy.ndimage import distance_transform_edt

        window *= _raised_cosine(distance_transform_edt(mask) / max(MASK_TAPER * min(shape), slope or 0))
    return window / np.sqrt(np.mean(window**2))


def coarse_window(window: Array) -> Array:
    """Few enough samples to store, and enough to follow the taper."""
    rows, columns = (max(1, size // OUTLINE) for size in window.shape)
    return window[rows // 2 :: rows, columns // 2 :: columns].copy()


def window_overlap(window: Array, spread: tuple[float, float], shifts: Array) -> Array:
    """Σ w(r) w(r + shift) / Σ w², for shifts shaped (shift, x and y): how much of a moved sample is still seen.

    The window may be coarse. Each of its axes takes the scale that gives it its `spread`.
    """
    power = np.abs(np.fft.fft2(window.astype(float), [2 * size for size in window.shape])).T ** 2
    power /= power.sum()
    qx, qy = (2 * np.pi * np.fft.fftfreq(size) for size in power.shape)
    scale = np.sqrt(np.divide(spread, (power.sum(axis=1) @ qx**2, power.sum(axis=0) @ qy**2)))
    reach = np.array(power.shape) / 2
    pieces = np.array_split((shifts * scale).clip(-reach, reach), 1 + len(shifts) // 4096)  # which bounds the memory
    waves = ((np.exp(1j * np.outer(piece[:, 0], qx)), np.exp(1j * np.outer(piece[:, 1], qy))) for piece in pieces)
    return np.concatenate([np.einsum("sy,sy->s", along_x @ power, along_y).real for along_x, along_y in waves])


def window_spread(window: Array, aspect: float, signal: Array, stride: int) -> tuple[float, float]:
    """The variance, along qx and along qy, of the mixing of modes by the window: Σ s (Δw)² / Σ s w².

    Only particles under the window's slopes are affected, so pixels count by their moving variance s. It is
    given for every `stride`-th pixel, and may be negative by chance.
    """
    rows, columns = (np.arange(stride // 2, size - 1, stride) for size in window.shape)
    here, weights = window[np.ix_(rows, columns)], signal[: len(rows), : len(columns)]
    along_y, along_x = window[np.ix_(rows + 1, columns)] - here, window[np.ix_(rows, columns + 1)] - here
    slopes, square = np.array([along_x, along_y / aspect]) ** 2, here**2
    even, total = slopes.sum(axis=(1, 2)) / square.sum(), (weights * square).sum()
    x, y = np.clip((weights * slopes).sum(axis=(1, 2)) / total, 0, 3 * even) if total > 0 else even
    return float(x), float(y)


def window_kurtosis(window: Array) -> float:
    """Of the mixing of modes along an axis of q, beyond a normal curve's 3. A long flat top gives it heavy tails."""
    slopes, bends = (np.array([np.mean(np.diff(window, order, axis) ** 2) for axis in (0, 1)]) for order in (1, 2))
    return max(float(np.mean(window**2) * np.mean(bends * reciprocal(slopes) ** 2)) - 3, 0.0)
