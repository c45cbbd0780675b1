"""The estimate when the exposure is unknown.

Blur trades off against the shape of the MSD, so the plain maximum is several times noisier than it need be when
there is no blur. The estimate is therefore the fit at the posterior median of the blur. The prior is that half of all
videos have none, and that the rest have any up to its limit alike. The intervals do not use this prior.
"""

from statistics import NormalDist

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Point, maximise
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.terms.blur import BLUR

SURE = 12.0  # standard errors from zero, past which the prior changes nothing


def median_blur(fitted: float, error: float, most: float) -> float:
    """For a normal likelihood, under the prior above."""
    likelihood = NormalDist(fitted, error)
    none, below, above = most * likelihood.pdf(0), likelihood.cdf(0), likelihood.cdf(most)
    left = (above - below - none) / 2  # of the posterior between no blur and the median
    return likelihood.inv_cdf(below + left) if left > 0 else 0.0


def cautious_estimate(best: Maximum) -> Array:
    """x with the blur held at its posterior median, and all else refitted."""
    sandwich, layout, place = best.sandwich, best.layout, best.layout.place(BLUR)
    if place is None or (blur := best.x[place] - layout.lower[place]) <= 0:
        return best.x
    inverse, variance = sandwich.inverse_information[place], sandwich.variance(place)
    if blur**2 > SURE**2 * variance:
        return best.x
    discount = max(variance / inverse[place], 1.0)

    def held(start: Array) -> Point:
        return maximise(best.likelihood, start, *layout.holding(start, place), 0.003 * discount, retreat=best.x).point

    try:
        sharp = held(best.x - np.clip(inverse / inverse[place] * blur, -1, 1))
        shown = np.sqrt(2 * max(sandwich.point.value - sharp.value, 1e-9) / discount)  # standard errors of blur
        share = min(median_blur(blur, blur / shown, layout.upper[place] - layout.lower[place]) / blur, 1)
        return held(sharp.x + share * (best.x - sharp.x)).x if share else sharp.x
    except LinAlgError:  # the data are impossible with less blur
        return best.x
