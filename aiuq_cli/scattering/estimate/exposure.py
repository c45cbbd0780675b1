"""The estimate when the exposure is unknown.

Blur trades off against the shape of the MSD, so the plain maximum is several times noisier than it need be when
there is no blur. The estimate is therefore the fit at the posterior mean of the blur. The prior gives odds of three
to one that there is none, and otherwise any up to its limit alike. The intervals do not use this prior.
"""

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import maximise
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.terms.blur import BLUR

ODDS_OF_NONE = 3.0  # so that blur becomes the likelier at about two standard errors, as in a test at 5 %
SURE = 6.0  # standard errors from zero, past which the prior changes nothing


def mean_blur(fitted: float, error: float, most: float) -> float:
    """For a normal likelihood, under the prior above."""
    blurs = (np.arange(400) + 0.5) / 400 * min(most, max(fitted, 0) + 6 * error)
    weights = np.exp(blurs * (2 * fitted - blurs) / (2 * error**2)) * 2 * blurs[0] / most  # over that of no blur
    return float(weights @ blurs / (ODDS_OF_NONE + weights.sum()))


def cautious_estimate(best: Maximum) -> Array:
    """x with the blur held at its posterior mean, and all else refitted."""
    sandwich, layout, place = best.sandwich, best.layout, best.layout.place(BLUR)
    if place is None:
        return best.x
    inverse, error = sandwich.inverse_information[place], np.sqrt(sandwich.variance(place)) + 1e-12
    blur, most = best.x[place] - layout.lower[place], layout.upper[place] - layout.lower[place]
    fitted = blur + inverse @ sandwich.point.gradient  # as if it had no bounds
    if fitted > SURE * error:
        return best.x
    start = best.x + np.clip(inverse / inverse[place] * (mean_blur(fitted, error, most) - blur), -1, 1)
    tolerance = 0.003 * max(error**2 / inverse[place], 1.0)
    try:
        return maximise(best.likelihood, start, *layout.holding(start, place), tolerance, retreat=best.x).point.x
    except LinAlgError:  # the data are impossible with that blur
        return best.x
