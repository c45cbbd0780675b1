"""The windowed Fourier transform of one frame, by FFTW."""

import threading
from collections.abc import Sequence

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.stripes import Stripes
from aiuq_cli.support.errors import InputError

ALIGNED = 8  # values; FFTW is up to twice as fast if every row starts on a cache line


class FrameTransform:
    """Transforms one frame at a time, with a plan and buffers for each thread that calls it.

    Only the first `columns` columns of the row transform are carried through the column transform.
    """

    def __init__(self, window: Array, shape: tuple[int, int], columns: int, stripes: Sequence[Stripes] = ()) -> None:
        self._window = window / np.float32(np.sqrt(window.size))
        self._shape, self._columns = shape, columns
        self._local = threading.local()
        self._stripes = stripes

    def _plan(self) -> None:
        from aiuq_cli.numerics.fftw import pyfftw

        (height, width), local = self._shape, self._local
        padded = pyfftw.zeros_aligned((height, width), np.float32)
        stride = (width // 2 // ALIGNED + 1) * ALIGNED
        by_row = pyfftw.empty_aligned((height, stride), np.complex64)[:, : width // 2 + 1]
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
        for stripes in self._stripes:
            stripes.remove(local.frame)
        local.frame -= np.float32(0 if self._stripes else mean)
        local.frame *= self._window
        local.rows.execute()
        local.columns.execute()
        return local.spectrum, mean
