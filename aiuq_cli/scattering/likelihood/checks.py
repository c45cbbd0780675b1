"""Tests of a fit against what it assumes: one law at every q, at every lag, and throughout the video."""

from collections.abc import Sequence

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import chi_square_score
from aiuq_cli.scattering.likelihood.sandwich import Departure, Sandwich, covariance_of_sum
from aiuq_cli.scattering.likelihood.shape import SHAPE_PROBES, SPREAD_PROBE
from aiuq_cli.support.frozen import Frozen

AGREEMENT = 3.0  # the score past which a test rejects the fit: about one sound video in 700
BANDS = 4
PERIODS = 4


class Check(Frozen):
    score: float  # in one-sided standard normal units
    size: float  # the root mean square of the departure; for the MSD, as a share of it


def _bands(information: Array) -> Array:
    """Membership, shaped (ring, band), in runs of rings that hold equal shares of the information."""
    share = (information.cumsum() - information / 2) / information.sum()
    band = np.unique((share * BANDS).astype(int), return_inverse=True)[1]
    return np.eye(band.max() + 1)[band]


def across_rings(sandwich: Sandwich, step: Array) -> Check:
    """Whether bands of rings want different values along `step`."""
    information = sandwich.own_amplitude(step)[1]
    bands = _bands(information)
    if bands.shape[1] < 2:
        return Check(0.0, 0.0)
    contrasts = bands - information @ bands / information.sum()
    departure = sandwich.departure((contrasts[:, 1:], step))
    return Check(
        departure.score, float(np.sqrt(np.average((contrasts[:, 1:] @ departure.estimate) ** 2, weights=information)))
    )


def jackknife_over_bands(sandwich: Sandwich, free: Array) -> Array:
    """The covariance of x, from how far its `free` entries move in one step when a band of rings is left out."""
    point, scores = sandwich.point, sandwich.scores.sum(axis=0)
    bands, jacobian = _bands(sandwich.by_size[1]), point.jacobian[..., free]
    moves = np.zeros((bands.shape[1], len(free)))
    for move, band in zip(moves, bands.T > 0, strict=True):
        own = np.tensordot(jacobian[band], point.ring_information[band] @ jacobian[band], ([0, 1], [0, 1]))
        left = point.information[np.ix_(free, free)] - own + sandwich.discount * np.eye(len(own))
        move[free] = np.linalg.solve(left, point.gradient[free] - np.tensordot(scores[band], jacobian[band], 2))
    moves -= moves.mean(axis=0)
    return moves.T @ moves * (1 - 1 / len(moves))


def _reshaping(sandwich: Sandwich, weights: Array, probes: Sequence[str]) -> Check:
    """Whether the MSD wants to change, around the lags of these probes, by these weights (ring, term)."""
    departure = sandwich.departure(*((weights, sandwich.along(name)) for name in probes))
    information = sandwich.by_size[1].sum()
    return Check(
        departure.score, float(np.sqrt(departure.estimate @ departure.information @ departure.estimate / information))
    )


def across_lags(sandwich: Sandwich) -> Check:
    """Whether the MSD wants a shape that the model cannot give."""
    return _reshaping(sandwich, np.ones((sandwich.scores.shape[1], 1)), SHAPE_PROBES[1:])


def beyond_the_msd(sandwich: Sandwich, weights: Array, name: str, *rivals: str) -> Departure:
    """Extra terms, for only what no shape of the MSD explains. Otherwise they would hide a wrong model."""
    ones = np.ones((len(weights), 1))
    shapes = ((ones, sandwich.along(probe)) for probe in (*SHAPE_PROBES[1:], *rivals))
    return sandwich.departure((weights, sandwich.along(name)), *shapes).first(weights.shape[1])


def extra_decay(sandwich: Sandwich, name: str) -> Check:
    """Whether the data want a term that makes low q decay too fast. Unlike particles, which do too, are allowed for."""
    departure = beyond_the_msd(sandwich, np.ones((sandwich.scores.shape[1], 1)), name, SPREAD_PROBE)
    return Check(departure.score, float(departure.estimate[0])) if departure.estimate[0] > 0 else Check(0.0, 0.0)


def even_steps(sandwich: Sandwich) -> Check:
    """Whether steps are more alike in length than Gaussian ones, as those of swimmers are. The size is of the MSD.

    The probe's coefficient is −1/4 for straight runs at one speed, whose MSD then comes out a third too low.
    """
    departure = beyond_the_msd(sandwich, np.ones((sandwich.scores.shape[1], 1)), SPREAD_PROBE)
    shortfall = -4 / 3 * float(departure.estimate[0])
    return Check(departure.score, shortfall) if shortfall > 0 else Check(0.0, 0.0)


def outer_rings(sandwich: Sandwich, outer: Array) -> Check:
    """Whether these rings want an MSD of their own."""
    return _reshaping(sandwich, 1.0 * outer[:, None], SHAPE_PROBES)


def across_time(sandwich: Sandwich) -> Check:
    """Whether periods of the video want different sizes of the MSD, by an F test on the batches."""
    scores, information = sandwich.by_size
    pulls = scores.sum(axis=1) * len(scores) / information.sum()
    means = np.concatenate([np.full(len(part), part.mean()) for part in np.array_split(pulls, PERIODS)])
    ratio = means.var() / (np.var(pulls - means) + 1e-300)
    chi_square = (len(pulls) - (PERIODS + 3) / 2) * np.log1p(ratio)
    return Check(chi_square_score(chi_square, PERIODS - 1), float(means.std()))


def ring_rates(sandwich: Sandwich) -> tuple[Array, Array]:
    """The log of each ring's own rate over the model's, to first order, and its standard error."""
    scores, information = sandwich.by_size
    pulls = scores / information
    return pulls.sum(axis=0), np.sqrt(covariance_of_sum(pulls).diagonal())
