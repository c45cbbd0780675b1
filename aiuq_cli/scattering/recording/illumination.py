"""Light that flickers or fades, from the amplitude of each frame, which a camera's offset does not affect."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.frozen import Frozen

FLICKER_SCORE = 6.0  # standard errors of a correlation; moving particles alone reach about 4
MAX_CORRELATION = 0.9  # that a short video is asked to show
RANDOM_WALK = (-0.33, 0.15)  # the correlation of successive changes of the mean; flicker gives about −0.5
FADING_SCORE = 3.0
MIN_FADING = 0.03  # less does not move the MSD
PERIODS = 12  # over which the trend is measured


class Illumination(Frozen):
    gain: Array  # of each frame, which is divided out
    flicker: float  # the relative standard deviation of the light, or 0 if none was found
    fading: float  # the share of the signal's amplitude that is lost by the end, or 0
    decisions: tuple[Decision, ...] = ()

    def divided_out(self, modes: Array) -> Array:
        """Modes shaped (frame, mode) as a steady light would show them. If it was steady, they are not copied."""
        return modes * (1 / self.gain[:, None]).astype(np.float32) if (self.gain != 1).any() else modes


def _flicker(change: Array, mean_change: Array) -> tuple[float, Decision]:
    """The part of the amplitude's change that follows the frame's mean.

    A mean that walks at random is no flicker: particles that pass through the focus do that.
    """
    correlation, needed = 0.0, min(MAX_CORRELATION, FLICKER_SCORE / np.sqrt(len(change)))
    if change.std() > 0 and mean_change[1:].std() > 0 and mean_change[:-1].std() > 0:
        persistence = np.corrcoef(mean_change[1:], mean_change[:-1])[0, 1]
        correlation = 0.0 if RANDOM_WALK[0] < persistence < RANDOM_WALK[1] else np.corrcoef(change, mean_change)[0, 1]
    flicker = float(correlation * change.std() / np.sqrt(2)) if correlation > needed else 0.0
    outcome = f"A flicker of {flicker:.1%} was divided out." if flicker else "No flicker was found."
    root = np.sqrt(len(change))
    return flicker, Decision("Does the light flicker?", correlation * root, needed * root, outcome, bool(flicker))


def _fading(change: Array) -> tuple[float, Decision]:
    """A trend of the log amplitude that no random walk explains."""
    path = np.r_[0, change.cumsum()]
    falls = -np.diff([part.mean() for part in np.array_split(path, min(PERIODS, len(path)))])
    score = falls.mean() / (falls.std(ddof=1) / np.sqrt(len(falls)) + 1e-12)
    fading = float(-np.expm1(-falls.mean() * (len(falls) + 1)))
    fading *= bool(score > FADING_SCORE and fading > MIN_FADING)
    outcome = f"A fading of {fading:.0%} was divided out." if fading else "No fading that matters was found."
    return fading, Decision("Does the signal fade?", score, FADING_SCORE, outcome, bool(fading))


def find_illumination(amplitude: Array, brightness: Array, usable: Array) -> Illumination:
    """From each frame's root mean square mode and its mean pixel, over the usable steps."""
    change = np.diff(np.log(amplitude))[usable]
    (flicker, first), (fading, second) = _flicker(change, np.diff(brightness)[usable]), _fading(change)
    gain = amplitude / amplitude.mean() if flicker or fading else np.ones(len(amplitude))
    return Illumination(gain, flicker, fading, (first, second))
