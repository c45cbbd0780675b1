"""The estimate when the exposure is unknown."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Point, maximise
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.terms.blur import BLUR

BLUR_SHARE = 0.55  # of the fitted blur that the estimate assumes, while it is within chance of zero
BLUR_SHOWN = (2.0, 4.0)  # standard errors over which that share rises to one


def cautious_estimate(found: Maximum) -> Array:
    """The fit with the blur held at a share of its best value.

    Blur trades off against the shape of the MSD, so fitting it multiplies the error when there is none. The share
    rises to one as the likelihood ratio comes to favour blur. Intervals allow for any blur up to its limit.
    """
    likelihood, sandwich, layout = found.likelihood, found.sandwich, found.layout
    best, place = sandwich.point, layout.place(BLUR)
    if place is None or best.x[place] <= layout.lower[place]:
        return best.x
    inverse = sandwich.inverse_information[place]
    variance = sandwich.variance(place)
    if best.x[place] ** 2 > (3 * BLUR_SHOWN[1]) ** 2 * variance:
        return best.x
    discount = max(variance / inverse[place], 1.0)

    def held(start: Array) -> Point:
        return maximise(likelihood, start, *layout.holding(start, place), 0.003 * discount, retreat=best.x).point

    sharp = held(best.x - np.clip(inverse / inverse[place] * (best.x - layout.lower)[place], -1, 1))
    shown = np.sqrt(2 * max(best.value - sharp.value, 0) / discount)
    return held(sharp.x + np.interp(shown, BLUR_SHOWN, (BLUR_SHARE, 1.0)) * (best.x - sharp.x)).x
