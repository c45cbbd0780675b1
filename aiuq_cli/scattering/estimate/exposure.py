"""The estimate when the exposure is unknown.

Blur trades off against the shape of the MSD, so the plain maximum is several times noisier than it need be when
there is little blur. The estimate is therefore the fit at the posterior mean of the blur, under the prior of
Strawderman and Berger: normal about zero, with a width that is itself unknown. It halves a blur that is within chance
of zero, leaves a clear one alone, and has no constant to choose. The intervals do not use it.
"""

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Optimum, maximise
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.terms.blur import BLUR

LAST_STEP = 0.02  # a rise of the discounted log-likelihood that is taken on trust
ROUGH_LAST_STEP = 1.0  # the same with no blur; an error of 0.1 in the fall moves the share kept by under 0.01
SURE = 12.0  # standard errors from zero, past which the prior takes off about 1 %


def kept_share(score: float) -> float:
    """The posterior mean over the estimate, for one that lies `score` standard errors from zero."""
    half_square = max(score**2 / 2, 1e-6)
    return float(-1 / np.expm1(-half_square) - 1 / half_square)


def cautious_estimate(best: Maximum) -> Array:
    """x with the blur held at its posterior mean, and all else refitted."""
    sandwich, layout, place = best.sandwich, best.layout, best.layout.place(BLUR)
    if place is None or (blur := best.x[place] - layout.lower[place]) <= 0:
        return best.x
    inverse, variance = sandwich.inverse_information[place], sandwich.variance(place)
    if blur**2 > SURE**2 * variance:
        return best.x
    discount = max(variance / inverse[place], 1.0)

    def held(start: Array, last_step: float) -> Optimum:
        return maximise(best.likelihood, start, *layout.holding(start, place), last_step * discount, retreat=best.x)

    try:
        sharp = held(best.x + (tangent := np.clip(inverse / inverse[place] * -blur, -1, 1)), ROUGH_LAST_STEP)
        fall = sandwich.point.value - sharp.point.value - sharp.recent_gain * sharp.converged
        gone = 1 - kept_share(np.sqrt(2 * max(fall, 0) / discount))  # by the likelihood ratio
        bend = sharp.ahead - best.x - tangent  # of the parabola that follows the ridge from the maximum to no blur
        return held(best.x + gone * tangent + gone**2 * bend, LAST_STEP).ahead
    except LinAlgError:  # the data are impossible with less blur
        return best.x
