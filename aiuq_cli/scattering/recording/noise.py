"""How the noise changes with time, from modes so high in q that they hold little else."""

from copy import replace
from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import frame_power
from aiuq_cli.scattering.recording.frames import stretches
from aiuq_cli.scattering.recording.time_filter import TimeFilter, find_filter
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.frozen import Frozen

LASTING_SCORE = 8.0  # high, since these modes are not quite independent; a filter or a codec gives dozens
STARTING = 0.7  # of the noise that a filter has in its first frame; a codec's first frame has about half
NOISIER = 1.5  # than the usual frame, which chance does not reach
FORGOTTEN = 0.05  # a correlation in time
UNFILTERED = 0.1  # of the noise; rounding to whole counts adds less if the stored noise is a count or more
STEADY = 3.0  # times the scatter of independent modes; a filter gives 1 to 2, and H.264 as a rule 5 or more
LAGS = 16
FRAMES = 400  # are enough to give each lag to half a per cent


class NoiseInTime(Frozen):
    variogram: Array  # the mean of |x(t + k) − x(t)|² for k = 1, 2, …; it is flat if the noise is white
    error: float  # the relative standard error of each value
    starting: int  # frames that a filter averaged over too few others, since it began with the recording
    scatter: float = 0.0  # the same error as the frames show it, which is larger if the modes are not independent

    @property
    def score(self) -> float:
        """The standard errors by which the noise of a frame resembles that of the next."""
        valid = len(self.variogram) > 1 and self.variogram.all()
        return float(np.log(self.variogram[1] / self.variogram[0]) / self.error) if valid else 0.0

    @property
    def lasts(self) -> bool:
        return self.score > LASTING_SCORE

    @property
    def is_steady(self) -> bool:
        """A filter renews as much noise in every frame, and a codec most of it in a few."""
        return self.scatter < STEADY * self.error

    @cached_property
    def filter(self) -> TimeFilter | None:
        """One that would make it last so. A codec may mimic it, which only a fit of the signal can tell."""
        return find_filter(self.variogram, self.scatter) if self.lasts else None

    @property
    def is_running_mean(self) -> bool:
        """No codec makes nearly all of the noise last for a fixed number of frames."""
        found = self.filter
        return bool(found and found.frames and 2 * found.rounding < UNFILTERED * self.variogram[-1])

    @property
    def decisions(self) -> tuple[Decision, ...]:
        question = "Did a filter in time begin with the recording?"
        outcome = f"The video was averaged less at its start, so {self.starting} of its first frames went unused."
        return (Decision(question, np.nan, np.nan, outcome, True),) * bool(self.starting)


def noise_in_time(modes: Array, usable: Array) -> NoiseInTime:
    """From the longest run of usable steps. `modes` is shaped (frame, mode)."""
    run = max(stretches(usable, differenced=False), key=len)[:FRAMES]
    values = modes[run.start : run.stop]
    lags = range(1, min(LAGS, len(run) // 3) + 1)
    variogram = [frame_power(values[lag:] - values[:-lag]).mean(dtype=float) / values.shape[1] for lag in lags]
    noise = NoiseInTime(np.array(variogram), float(np.sqrt(2 / values.size)), 0)
    if not noise.lasts:
        return noise
    first, *others = frame_power(modes[:FRAMES] - modes[:FRAMES].mean(axis=0))
    likeness = 1 - noise.variogram / noise.variogram.max()
    began = first > np.median(others) * max(NOISIER, STARTING * (1 + 2 * likeness.sum()))  # n, for a mean of n frames
    steps = frame_power(np.diff(values, axis=0))
    scatter = float(steps.std() / steps.mean() / np.sqrt(len(steps)))
    return replace(noise, starting=int(np.argmax(likeness < FORGOTTEN)) * bool(began), scatter=scatter)
