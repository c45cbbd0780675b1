"""A filter in time that averaged each frame with those before it, as the noise shows it, and how to undo it.

The likelihood can model such a filter, but not on a moving stage: each frame then holds the sample at several places,
and no single shift follows them all.
"""

from copy import replace
from functools import cached_property

import numpy as np
from msgspec import field

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import power_of
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.scattering.recording.frames import stretches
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
    doubt: float = 0.0  # the error of log MSD at the first lag that an error of the memory leaves once it is undone
    unbroken: Array = field(default_factory=lambda: np.zeros(0, bool))  # the steps over which it is undone

    @property
    def noise_share(self) -> float:
        """What it leaves of the power of white noise: the sum of its squared weights."""
        return 1 / self.frames if self.frames else (1 - self.memory) / (1 + self.memory)

    @cached_property
    def recovered(self) -> Array:
        """Which steps are. The first after each break are not, since they depend on frames from before it."""
        lost = 2 * self.frames or 1
        return np.convolve(self.unbroken, np.ones(lost + 1, int))[: len(self.unbroken)] > lost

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

    def _earlier_steps(self, steps: Array, rounding: float) -> Array:
        """Of unbroken series shaped (step, mode), as they came to the filter.

        A running mean erases some frequencies. The noise of rounding fills them, raised to the level of the rest.
        """
        if not self.frames:
            return steps + self.memory / (1 - self.memory) * np.diff(steps, axis=0, prepend=0 * steps[:1])
        level = self.frames * power_of(steps).mean() + 1e-30
        level = power_of(np.diff(self._innovations(steps, rounding / level), axis=0)).mean() / 2 + 1e-30
        return self._innovations(steps, rounding / level)

    def _before(self, series: Array, rounding: float) -> Array:
        earlier = series.copy()
        for run in stretches(self.unbroken, differenced=False):
            if self.recovered[run[-2]]:
                own = earlier[run.start : run.stop]
                own[1:] = own[0] + self._earlier_steps(np.diff(own, axis=0), rounding).cumsum(
                    axis=0, dtype=np.result_type(own, float)
                )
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


def find_filter(variogram: Array, error: float) -> TimeFilter | None:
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
        return TimeFilter(best - len(MEMORIES) + 2, 0.0, rounding)
    memory = float(MEMORIES[best])
    return TimeFilter(0, memory, rounding, 2 * ERROR_GAIN * error / memory / (1 - memory))
