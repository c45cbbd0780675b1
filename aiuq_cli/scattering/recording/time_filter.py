"""A filter in time that averaged each frame with those before it, as the noise shows it, and how to undo it.

The likelihood can model such a filter, but not on a moving stage: each frame then holds the sample at several places,
and no single shift follows them all.
"""

from copy import replace

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import power_of
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.frozen import Frozen

MIN_CORRELATION = 0.12  # of the noise between frames; a weaker filter passes for a longer exposure
MEMORIES = np.arange(0.05, 0.901, 0.002)
ERROR_GAIN = 0.8  # a memory's error × that memory, over the noise power's relative error, in simulated noise
MIN_LAGS = 4
LEAST_ROUNDING = 1e-3  # of the noise, which is about the error with which it is measured


class TimeFilter(Frozen):
    frames: int  # of a running mean, or 0 for a recursive filter
    memory: float  # the share of the last stored frame that a recursive filter keeps
    rounding: float = 0.0  # the power of a mode that rounding the averages adds
    first: int = 0  # the frame from which it was fully at work
    doubt: float = 0.0  # the error of log MSD at the first lag that an error of the memory leaves once it is undone

    @property
    def noise_share(self) -> float:
        """What it leaves of the power of white noise: the sum of its squared weights."""
        return 1 / self.frames if self.frames else (1 - self.memory) / (1 + self.memory)

    @property
    def start(self) -> int:
        """The first steps, which cannot be recovered since they depend on frames from before the video."""
        return self.first + (2 * self.frames or 1)

    @property
    def reported(self) -> dict[str, float]:
        return {"frames": self.frames} if self.frames else {"memory": self.memory}

    @property
    def description(self) -> str:
        if self.frames:
            return f"Each frame is a running mean of {self.frames}"
        return f"Each frame keeps {self.memory:.0%} of the one before"

    @property
    def decisions(self) -> tuple[Decision, ...]:
        outcome = f"{self.description}, which was undone."
        return (Decision("Were frames averaged while all in them moved as one?", np.nan, np.nan, outcome, True),)

    def _innovations(self, steps: Array, share: float) -> Array:
        """Of a running mean's steps, if rounding has this share of the power of the true ones."""
        from scipy.linalg import cholesky_banded, solve_banded

        covariance = (self.frames - np.arange(self.frames)) / self.frames**2
        covariance[:2] += share * np.array([2, -1])
        factor = cholesky_banded(np.outer(covariance, np.ones(len(steps))), lower=True)
        return solve_banded((self.frames - 1, 0), factor, steps)

    def _before(self, series: Array, rounding: float) -> Array:
        """Series shaped (frame, mode) as they came to the filter.

        A running mean erases some frequencies. The noise of rounding fills them, raised to the level of the rest.
        """
        earlier, first = series.copy(), self.first
        steps = np.diff(series[first:], axis=0)
        if not self.frames:
            earlier[first + 1 :] += self.memory / (1 - self.memory) * steps
            return earlier
        level = self.frames * power_of(steps).mean() + 1e-30
        level = power_of(np.diff(self._innovations(steps, rounding / level), axis=0)).mean() / 2 + 1e-30
        earlier[first + 1 :] = series[first] + self._innovations(steps, rounding / level).cumsum(axis=0)
        return earlier

    def undone(self, spectrum: Spectrum) -> Spectrum:
        rings = np.split(spectrum.modes, spectrum.grid.starts[1:-1], axis=1)
        return replace(
            spectrum,
            modes=np.hstack([self._before(ring, self.rounding) for ring in rings]),
            noise_modes=self._before(spectrum.noise_modes, self.rounding),
            brightness=self._before(spectrum.brightness, 0.0),
            appearance=replace(spectrum.appearance, noise=spectrum.appearance.noise / self.noise_share),
        )


def find_filter(variogram: Array, error: float, first: int) -> TimeFilter | None:
    """The one whose kernel h makes level − size × h(lag) rise most like the noise's mean square change.

    That has this relative `error`, which neighbouring lags share.
    """
    if len(lags := np.arange(1, len(variogram) + 1)) < MIN_LAGS:
        return None
    kernels = np.r_[MEMORIES[:, None] ** lags, (1 - lags / lags[1:-1, None]).clip(0)]
    overlaps = (falls := -np.diff(kernels)) @ np.diff(variogram)
    sizes = overlaps / np.vecdot(falls, falls)
    size = sizes[best := int(np.argmax(sizes * overlaps))]
    level = variogram.mean() + size * kernels[best].mean()
    if size * kernels[best, 0] <= MIN_CORRELATION * level:
        return None
    rounding = float(max(level - size, LEAST_ROUNDING * level) / 2)
    if best >= len(MEMORIES):
        return TimeFilter(best - len(MEMORIES) + 2, 0.0, rounding, first)
    memory = float(MEMORIES[best])
    return TimeFilter(0, memory, rounding, first, 2 * ERROR_GAIN * error / memory / (1 - memory))
