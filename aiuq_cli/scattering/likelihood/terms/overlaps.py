"""Particles that hide each other, because their images overlap in pixels that are at the camera's limit.

The image is then no longer a sum of particles. To second order, its correlation in space and time gains the square of
that of the sum. So the wavevectors k and q − k of two particles make a part of mode q, which decays as if its q² were
k² + (q − k)²: faster at low q, and up to half as fast at high q. If one of the two is stuck, only k² counts.
The clipped edges are also finer than a pixel, so a little power comes into every ring from q ≈ 2π.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Reading, Unknown
from aiuq_cli.scattering.likelihood.terms.mixture import Mixture
from aiuq_cli.scattering.likelihood.wavevectors import dispersion_of
from aiuq_cli.scattering.modes.appearance import MIN_SATURATED

SIDE = 192  # of the grid of wavevectors on which spectra are convolved
SHARE_ERROR = 0.5  # of the expected share: the chance that a particle's pixel is hidden
ALIASED_ERROR = 0.03  # a thresholded spot 6 pixels wide has about twice that past the Nyquist frequency
ALIASED_DISPERSION = 0.2  # see Wavevectors; the nearest aliases of q lie from 2π − q to 2π + q
THIRD_ORDER = 1 / 6  # times the pairs' share; they change the MSD by half of it, and triples by up to a third of that


class Overlaps(Mixture):
    """Each unknown is a share of the whole signal: pairs that both move, pairs with a stuck one, and aliased edges."""

    name = "overlaps"
    expected: float  # the share of the pairs

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        error = SHARE_ERROR * self.expected
        priors = ("moving", self.expected, error), ("stuck", 0.0, error), ("aliased", 0.0, ALIASED_ERROR)
        return tuple(Unknown(name, start, 0.0, 1.0, error, self.prior_weight) for name, start, error in priors)

    def doubt(self, reading: Reading) -> float:
        return THIRD_ORDER * _paired(reading)

    def describe(self, reading: Reading) -> str:
        return f"Particles that overlap in saturated pixels were fitted, and make {_paired(reading):.0%} of the signal."


def _paired(reading: Reading) -> float:
    return reading.values["moving"] + reading.values["stuck"]


def overlaps_in(q: Array, amplitude: Array, expected: float, prior_weight: float) -> Overlaps:
    """From A at the q of each ring. It is taken to be flat below the first ring, and zero above the last."""
    order, along, half = q.argsort(), 4 * q.max() * np.fft.fftfreq(SIDE), slice(SIDE // 2 + 1)
    k2 = along[:, None] ** 2 + along[half] ** 2
    spectrum = np.exp(np.interp(np.sqrt(k2), q[order], np.log(amplitude[order]), right=-np.inf))
    plain, by_k2, by_k4 = np.fft.irfft2([spectrum * k2**power for power in range(3)])
    convolved = np.fft.rfft(np.sum([plain**2, plain * by_k2, plain * by_k4, by_k2**2], axis=1)).real / plain[0, 0]
    paired, *sums = (np.interp(q, np.abs(along[half]), one) for one in convolved)
    k2_mean, k4_mean, product_mean = np.array(sums) / paired
    flat = plain[0, 0] * (2 * q.max() / np.pi) ** 2  # the mean of A over all the frame's modes
    sources = (  # power, q² and dispersion
        (paired, 2 * k2_mean, dispersion_of(2 * k2_mean, 2 * (k4_mean + product_mean))),
        (paired, k2_mean, dispersion_of(k2_mean, k4_mean)),
        np.outer([flat, (2 * np.pi) ** 2, ALIASED_DISPERSION], np.ones(len(q))),
    )
    power, q2, dispersion = np.stack(sources, axis=1)
    return Overlaps(power / amplitude, q2, dispersion, prior_weight, expected)


def propose(best: Maximum) -> Proposal | None:
    """Saturation can move the estimate by more than its interval before the fit shows it, so the pixels decide."""
    if (saturated := best.problem.survey.appearance.saturated) <= MIN_SATURATED:
        return None
    q, expected = best.likelihood.rings.geometry.q, saturated / (1 + saturated)
    term = overlaps_in(q, best.moving_amplitude, expected, best.sandwich.discount)
    return Proposal("Do saturated particles hide each other?", saturated, MIN_SATURATED, [term])


CANDIDATE = Candidate(propose)
