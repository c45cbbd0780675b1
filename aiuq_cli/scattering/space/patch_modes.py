"""The Fourier modes of many patches, from one stream of frames."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.binning import binned
from aiuq_cli.scattering.modes.appearance import rim_share
from aiuq_cli.scattering.modes.grid import (
    Grid,
    coarse_window,
    make_grid,
    make_window,
    ring_edges,
    ring_spacing,
    window_spread,
)
from aiuq_cli.scattering.modes.spectrum import CORE_SHARE, Framing, Spectrum, largest_ring
from aiuq_cli.scattering.modes.stripes import Stripes
from aiuq_cli.scattering.modes.transform import FrameTransform, padded_shape
from aiuq_cli.scattering.space.patches import Patch, least_slope, signal_below
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen

MIN_RINGS = 6
NARROW_RINGS = 4  # of a tile; the rest are joined in pairs, which halves the cost of its fit
LOWER_EDGES = np.array([1.5, 2.5])  # of rings that a small patch adds, in steps between modes
LOW_ENOUGH = 0.9  # times the middle q of the signal; with no ring below that, leakage from there would be all
TILE_REACH = 1.25  # times the q that holds most of the signal; higher rings add little to a fit of a few particles
HEADROOM = 1.3  # the Nyquist frequency of binned pixels over the highest q in use, so that no signal is aliased
MIN_BINNED_SIDE = 48


class _Patch(Frozen):
    """All is in binned pixels."""

    patch: Patch
    grid: Grid
    window: Array
    transform: FrameTransform
    where: Array  # of the grid's modes in the transform
    modes: Array
    brightness: Array

    def add(self, first: int, frames: Array, masked: bool) -> None:
        for start in range(0, len(frames), self.transform.together):
            pixels, used = frames[start : start + self.transform.together, *self.patch.box], self.patch.used
            if masked:  # so that the neighbours do not even move the mean
                pixels = np.where(used, pixels, pixels.mean((1, 2), np.float32, keepdims=True, where=used))
            rows = slice(first + start, first + start + len(pixels))
            wanted = self.where, self.modes[rows]
            self.brightness[rows] = self.transform.gather(pixels, range(rows.start, rows.stop), wanted)


def _binned_patch(patch: Patch, size: int) -> Patch:
    top, left = -patch.top % size, -patch.left % size
    used = binned(patch.used[top:, left:], size) == size**2
    return Patch((patch.top + top) // size, (patch.left + left) // size, used)


class PatchTransforms:
    """Takes the frames block by block, from any thread. They are binned first if the signal is coarse enough."""

    def __init__(
        self,
        patches: Sequence[Patch],
        glance: Spectrum,
        preview: Sequence[Array],
        framing: Framing,
        frames: int,
        block: int,
        tiled: bool,
    ) -> None:
        """`glance` is the transform of the few frames in `preview`, and sets the range of q.

        The `frames` come `block` at a time. Large rings are thinned to keep within half of the framing's values.
        """
        reach, self._size = glance.grid.edges[-1], 1
        self._stripes, self._aspect, self._block = glance.appearance.stripes, framing.aspect, block
        self._middle, self._slope = signal_below(glance, 0.5), least_slope(glance)
        if tiled and patches:
            reach = reach if framing.reach else min(reach, TILE_REACH * signal_below(glance, CORE_SHARE))
            smallest = min(min(patch.used.shape) for patch in patches)
            self._size = max(1, int(min(np.pi / max(self._aspect, 1) / reach / HEADROOM, smallest / MIN_BINNED_SIDE)))
        small = [_binned_patch(patch, self._size) for patch in patches]
        grids = {shape: self._grid(shape, reach * self._size, tiled) for shape in {one.used.shape for one in small}}
        counts = np.array([count for one in small for count in grids[one.used.shape][0].counts], int)
        affordable = framing.max_values / 2 / frames
        if counts.clip(max=(most := largest_ring(counts, affordable))).sum() > affordable:
            raise UsageError("So many tiles or regions of so many frames do not fit in memory. Use fewer of either.")
        self._preview = [binned(frame, self._size) for frame in preview] if self._stripes else []
        self._shared: dict[tuple[int, ...], FrameTransform] = {}
        self._patches = [self._planned(one, *grids[one.used.shape], most, frames) for one in small]
        self._masked = [not one.used.all() for one in small]

    def _grid(self, shape: tuple[int, int], reach: float, wide: bool) -> tuple[Grid, tuple[int, int]]:
        """The modes of a patch, and the shape to which it is padded."""
        padded = padded_shape(shape)
        edges = ring_edges(spacing := ring_spacing(shape, self._aspect), self._aspect, True)
        edges = edges[: max(MIN_RINGS, int(np.searchsorted(edges, reach))) + 1]
        if wide and len(edges) > 2 * MIN_RINGS:
            edges = np.r_[edges[:NARROW_RINGS], edges[NARROW_RINGS::2]]
        lower = spacing * LOWER_EDGES
        edges = np.r_[lower[lower + spacing > LOW_ENOUGH * self._middle * self._size], edges]
        grid = make_grid(padded, self._aspect, edges)
        return grid.without_axes(self._stripes, 1.5 * spacing) if self._stripes else grid, padded

    def _planned(self, patch: Patch, grid: Grid, padded: tuple[int, int], most: int, frames: int) -> _Patch:
        grid, window = grid.thinned(most)[0], make_window(patch.used.shape, patch.used, self._slope / self._size)
        unscaled = window / np.float32(self._size)  # which gives the sums of binned pixels the noise of one
        stripes = [Stripes.of(axis, [frame[patch.box] for frame in self._preview], window) for axis in self._stripes]
        transform = FrameTransform(unscaled, padded, int(grid.column.max()) + 1, stripes, self._block)
        if patch.used.all() and not stripes:  # like tiles share their buffers
            transform = self._shared.setdefault(window.shape, transform)
        modes = np.empty((frames, len(grid.qx)), np.complex64)
        return _Patch(patch, grid, window, transform, transform.places(grid), modes, np.empty(frames))

    def add(self, first: int, frames: Sequence[Array]) -> None:
        block = np.array([binned(frame, self._size) for frame in frames] if self._size > 1 else frames)
        for patch, masked in zip(self._patches, self._masked, strict=True):
            patch.add(first, block, masked)

    def spectra(self, whole: Spectrum, variance: Array) -> list[Spectrum]:
        """Once every frame is in. `variance` is each pixel's over time, and the camera is that of `whole`."""
        size, noise = self._size, whole.appearance.noise
        camera, variance = replace(whole, modes=np.zeros(0)), binned(variance, size) / size**2

        def spectrum(one: _Patch) -> Spectrum:
            window, own, grid = one.window, variance[one.patch.box], one.grid
            x, y = window_spread(window, self._aspect, own - 0.9 * noise, 1)
            rim = rim_share(window, own, noise, float(np.mean(own * window**2)) - noise)
            return replace(
                camera,
                modes=one.modes,
                grid=replace(grid, qx=grid.qx / size, qy=grid.qy / size, edges=grid.edges / size),
                brightness=one.brightness,
                spacing=ring_spacing(window.shape, self._aspect) / size,
                window=coarse_window(window),
                spread=(x / size**2, y / size**2),
                appearance=replace(camera.appearance, rim=rim),
            )

        return [spectrum(one) for one in self._patches]
