"""The windowed Fourier transform of one frame, by FFTW."""

import math
import threading
from collections.abc import Sequence
from itertools import product

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.lengths import quick_length
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.stripes import Stripes
from aiuq_cli.support.errors import InputError

ALIGNED = 8  # values; FFTW is up to twice as fast if every row starts on a cache line
QUICKEST = (8, 10, 12)  # times a power of two: lengths that take FFTW a third less time than other smooth ones
MAX_PADDING = 1.05  # more would add more modes to the later stages than it saves
TOGETHER_PIXELS = 420_000  # in one transform; more leave the processor's cache

type Frames = Array | Sequence[Array]


def padded_shape(shape: Sequence[int]) -> tuple[int, int]:
    """A little larger, since zeros round a windowed frame are harmless, and a prime size is twelve times slower."""
    from aiuq_cli.numerics.fftw import pyfftw

    def padded(side: int, multiple: int) -> int:
        quickest = quick_length(side, QUICKEST)
        return quickest if quickest <= MAX_PADDING * side else multiple * pyfftw.next_fast_len(-(-side // multiple))

    return padded(shape[0], 1), padded(shape[1], 2)


def _aligned_rows(shape: tuple[int, ...]) -> Array:
    """Complex zeros. Rows that lay a power of two apart would also crowd each other out of the processor's cache."""
    from aiuq_cli.numerics.fftw import pyfftw

    return pyfftw.zeros_aligned((*shape[:-1], (shape[-1] // ALIGNED + 1) * ALIGNED), np.complex64)[..., : shape[-1]]


class FrameTransform:
    """Transforms frames, with a plan and buffers for each thread that calls it.

    Only the first `columns` columns of the row transform are carried through the column transform. Small frames are
    taken several `together`, up to a `block`, because threads that make many short calls wait for each other. The
    rows of a large frame are taken in strips.
    """

    def __init__(
        self, window: Array, shape: tuple[int, int], columns: int, stripes: Sequence[Stripes] = (), block: int = 1
    ) -> None:
        self._pixels, self._height, self._width = window.size, *window.shape
        self._window = np.pad(window / np.float32(np.sqrt(window.size)), ((0, 0), (0, shape[1] - self._width)))
        self._shape, self._columns = shape, columns
        self.together = int(np.clip(TOGETHER_PIXELS // window.size, 1, block))
        rows = math.ceil(self._height / math.ceil(window.size / TOGETHER_PIXELS))
        self._strips = [slice(top, min(top + rows, self._height)) for top in range(0, self._height, rows)]
        self._local = threading.local()
        self._stripes = stripes

    def _plan(self) -> None:
        from aiuq_cli.numerics.fftw import pyfftw

        (height, width), count, local = self._shape, self.together, self._local
        local.strip = pyfftw.zeros_aligned((count, self._strips[0].stop, width), np.float32)
        local.by_row = _aligned_rows((*local.strip.shape[:2], width // 2 + 1))
        local.by_column = _aligned_rows((count, self._columns, height))
        local.spectra = pyfftw.empty_aligned(local.by_column.shape, np.complex64)
        flags = ("FFTW_ESTIMATE",)  # plans in a millisecond, and gives the same bits on every run
        local.rows = pyfftw.FFTW(local.strip, local.by_row, axes=(2,), flags=flags)
        local.columns = pyfftw.FFTW(local.by_column, local.spectra, axes=(2,), flags=flags)

    def _loaded(self, frames: Frames, strip: slice) -> Array:
        """This thread's buffer, filled. Whole rows of it are quicker, and the window keeps their ends at zero."""
        rows = self._local.strip[: len(frames), : strip.stop - strip.start]
        own = rows[..., : self._width]
        for target, source in [(own, frames)] if isinstance(frames, np.ndarray) else zip(own, frames, strict=True):
            np.copyto(target, source[..., strip, :], casting="unsafe")
        return rows

    def of_frames(self, frames: Frames, numbers: Sequence[int]) -> tuple[Array, Array]:
        """The spectra shaped (frame, column, row), valid until this thread's next call, and each frame's mean."""
        if not hasattr(local := self._local, "columns"):
            self._plan()
        means, count = np.zeros(len(frames)), len(frames)
        with np.errstate(all="ignore"):
            for strip in self._strips:
                rows = self._loaded(frames, strip)
                means += np.einsum("tyx->ty", rows).sum(axis=1, dtype=float) / self._pixels
        if not (finite := np.isfinite(means)).all():
            raise InputError(
                f"Frame {numbers[int(finite.argmin())]} holds values that are not finite. Use --frames or --roi to"
                " leave them out."
            )
        if self._stripes:
            frames = np.array(frames, np.float32)
            for stripes, frame in product(self._stripes, frames):
                stripes.remove(frame)
        for strip in self._strips:
            if self._stripes or len(self._strips) > 1:
                rows = self._loaded(frames, strip)
            if not self._stripes:
                rows -= means.astype(np.float32)[:, None, None]
            rows *= self._window[strip]
            local.rows.execute()
            local.by_column[:count, :, strip] = local.by_row[:count, : rows.shape[1], : self._columns].mT
        local.columns.execute()
        return local.spectra[:count], means

    def places(self, grid: Grid) -> Array:
        """Of these modes in a flattened spectrum."""
        return grid.column * self._shape[0] + grid.row

    def gather(self, frames: Frames, numbers: Sequence[int], *wanted: tuple[Array, Array]) -> Array:
        """Each frame's mean. `wanted` pairs places with the array, shaped (frame, place), that receives their modes."""
        spectra, means = self.of_frames(frames, numbers)
        for places, modes in wanted:
            spectra.reshape(len(frames), -1).take(places, axis=1, out=modes, mode="clip")
        return means

    def __call__(self, frame: Array, number: int) -> Array:
        """The spectrum of one frame."""
        return self.of_frames([frame], [number])[0][0]
