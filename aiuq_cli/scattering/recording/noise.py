"""How the noise changes with time, from modes so high in q that they hold little else."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import frame_power
from aiuq_cli.scattering.recording.frames import stretches
from aiuq_cli.support.frozen import Frozen

LASTING_SCORE = 8.0  # high, since these modes are not quite independent; a filter or a codec gives dozens
LAGS = 16
FRAMES = 400  # are enough to give each lag to half a per cent


class NoiseInTime(Frozen):
    variogram: Array  # the mean of |x(t + k) − x(t)|² for k = 1, 2, …; it is flat if the noise is white
    error: float  # the relative standard error of each value

    @property
    def score(self) -> float:
        """The standard errors by which the noise of a frame resembles that of the next."""
        valid = len(self.variogram) > 1 and self.variogram.all()
        return float(np.log(self.variogram[1] / self.variogram[0]) / self.error) if valid else 0.0

    @property
    def lasts(self) -> bool:
        return self.score > LASTING_SCORE


def noise_in_time(modes: Array, usable: Array) -> NoiseInTime:
    """From the longest run of usable steps. `modes` is shaped (frame, mode)."""
    run = max(stretches(usable, differenced=False), key=len)[:FRAMES]
    values = modes[run.start : run.stop]
    lags = range(1, min(LAGS, len(run) // 3) + 1)
    variogram = [frame_power(values[lag:] - values[:-lag]).mean(dtype=float) / values.shape[1] for lag in lags]
    return NoiseInTime(np.array(variogram), float(np.sqrt(2 / values.size)))
