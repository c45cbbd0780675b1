"""Particles whose images are about as small as a pixel, as at a low magnification or after binning.

Pixels cannot tell a wavevector q from q + 2π along an axis. So what an image holds past the Nyquist frequency comes
into the rings, where it decays faster than their own q would have it.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Reading, Unknown
from aiuq_cli.scattering.likelihood.terms.mixture import Mixture
from aiuq_cli.scattering.likelihood.wavevectors import dispersion_of

MEASURED = (1.2, 2.5)  # the q from which A is extrapolated: past its peak, and short of where aliases flatten it
MIN_RINGS = 4
PIXEL_VARIANCE = 1 / 12  # no image is sharper than a square pixel makes it
SHARPER = 0.7  # times the images' variance, for a second source that stands for tails longer than a Gaussian's
ANGLES = np.pi * (np.arange(16) + 0.5) / 16
NEGLIGIBLE = 0.003  # of the MSD


class Aliasing(Mixture):
    """The unknowns scale two Gaussian extrapolations of A(q), which agree at the Nyquist frequency."""

    name = "aliasing"

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return tuple(
            Unknown(name, start, 0.0, 10.0, 1.0, self.prior_weight) for name, start in (("near", 0.5), ("far", 0.0))
        )

    def describe(self, reading: Reading) -> str:
        return "The particles' images are about as small as a pixel, so their aliased detail was allowed for."


def aliasing_in(q: Array, amplitude: Array, at_nyquist: float, variance: float, prior_weight: float) -> Aliasing:
    """Each mode has four nearest aliases, which lie at every angle to the modes of a ring."""
    k2 = q[:, None] ** 2 + 4 * np.pi * (np.pi - np.outer(q, np.cos(ANGLES)))
    power = np.exp(np.multiply.outer([variance, SHARPER * variance], np.pi**2 - k2)) + 1e-100
    total, by_k2, by_k4 = (np.mean(power * k2**order, axis=-1) for order in range(3))
    q2 = by_k2 / total
    return Aliasing(4 * at_nyquist * total / amplitude, q2, dispersion_of(q2, by_k4 / total), prior_weight)


def propose(best: Maximum) -> Proposal | None:
    """It is fitted if it could matter, since it moves the estimate before the fit shows it."""
    q, amplitude, weights = best.likelihood.rings.geometry.q, best.moving_amplitude, best.sandwich.by_size[1]
    if (used := (MEASURED[0] < q) & (q < MEASURED[1])).sum() < MIN_RINGS:
        return None
    known = np.sqrt(best.sandwich.point.information.diagonal()[best.layout.amplitude][used].clip(1e-9, 1e3))
    slope, level = np.polyfit(q[used] ** 2 - np.pi**2, np.log(amplitude[used]), 1, w=known)
    term = aliasing_in(q, amplitude, np.exp(level), max(-slope, PIXEL_VARIANCE), best.sandwich.discount)
    effect = np.average(term.shares[0].clip(max=1) * (term.q2[0] / q**2 - 1), weights=weights)
    return Proposal(
        "Are the particles' images finer than the pixels?", effect, NEGLIGIBLE, [term] * int(effect > NEGLIGIBLE)
    )


CANDIDATE = Candidate(propose)
