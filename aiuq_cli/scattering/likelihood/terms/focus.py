"""Motion through the focus of a wide-field, bright-field or phase-contrast microscope.

A particle that moves along z changes its image, which reads as more motion in the plane. The size of the effect
follows from the aperture, and grows about as q², so the fit can hardly tell it from D. What is not known of the
optics is therefore a prior, which the intervals carry.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.layout import key
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables
from aiuq_cli.scattering.likelihood.terms.sectioning import Sectioning
from aiuq_cli.scattering.modes.axial import WATER_INDEX, axial_moments

GREEN_UM = 0.52  # the wavelength, if it is not known; the effect depends on it only weakly
APERTURE_TIMES_PIXEL_UM = 0.3  # the most that objectives and cameras pair: 20× / 0.8 on pixels of 7.5 µm
USUAL_APERTURES = (0.25, WATER_INDEX)  # if the pixel size is not known either
CONDENSERS = (0.1, 0.9)  # shares of the objective's aperture
THEORY_ERROR = 0.12  # of ⟨q_z²⟩, for aberrations, the refractive index and the particles' own size
PLANAR_SLOPE, BULK_SLOPE = 0.35, 0.65  # see _depth_slope
MIN_RANGE = 2.8  # the ratio of the highest q to the lowest, below which γ trades off against c
PHASE_SLOPE = -0.5
SECTIONED = 0.3  # of the wide-field ⟨q_z²⟩, which an ideal pinhole adds to a constant; an open one adds all of it
NEGLIGIBLE = 0.002  # of the MSD
TRANSMITTED = {"brightfield": "bright field", "phase": "phase contrast"}
PARITIES = {"brightfield": -1, "phase": 1}
QUANTILES = (np.arange(5) + 0.5) / 5  # that stand for a prior


class Focus(Term):
    """⟨q_z²⟩(q) = strength × the `variance` that theory expects, with a normal prior of 1 ± `error` on the strength."""

    name = "focus"
    step = Step.AXIAL
    variance: Array
    dispersion: Array  # see Context
    error: float
    prior_weight: float
    optics: str  # in words

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return (Unknown("strength", 1.0, 0.0, 1 + 6 * self.error, self.error, self.prior_weight),)

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        if not curve.slopes:  # a section would set the shape of the distribution
            context.axial_dispersion = self.dispersion[context.rows, None]
        return curve + own["strength"] * self.variance[context.rows, None]

    def describe(self, reading: Reading) -> str:
        return f"Motion through the focus was allowed for, in {self.optics}."


def _depth_slope(best: Maximum) -> float:
    """γ in A ∝ q^−γ exp(−c q²), over the decade of q below the end of the core.

    The depth of field goes as 1 / q, so a bulk sample has γ = 1. Flat Gaussian spots have 0, a membrane at the
    diffraction limit has about 0.25, and phase objects, which are faint at low q, have less than 0. It is NaN if
    the rings span too little to tell.
    """
    geometry, signal = best.likelihood.rings.geometry, best.problem.survey.signal
    end = signal.q[signal.core - 1]
    used = (end / 10 <= geometry.q) & (geometry.q <= 1.01 * end)
    if not used.any() or geometry.q[used].max() < MIN_RANGE * geometry.q[used].min():
        return np.nan
    q, amplitude = geometry.q[used], best.moving_amplitude[used]
    return float(np.linalg.lstsq(np.c_[-np.log(q), q**2, np.ones_like(q)], np.log(amplitude))[0][0])


def _lenses(problem: Problem) -> tuple[Array, Array]:
    """Apertures that stand for the prior, and the cutoff 4π NA / λ of each in radians per pixel.

    An aperture that is not stated is at least that which passes the highest q with signal.
    """
    optics, pixel, signal = problem.optics, problem.scale.pixel_um, problem.survey.signal
    highest = signal.q[np.flatnonzero(signal.moving).max(initial=0)]
    per_aperture = pixel and 4 * np.pi * pixel / (optics.wavelength_um or GREEN_UM)
    low, high = USUAL_APERTURES
    if pixel and per_aperture:
        low = min(highest / per_aperture, high)
        high = np.clip(APERTURE_TIMES_PIXEL_UM / pixel, low, high)
    apertures = np.full(len(QUANTILES), optics.aperture) if optics.aperture else low * (high / low) ** QUANTILES
    return apertures, apertures * per_aperture if per_aperture else np.full(len(QUANTILES), highest)


def _moments(best: Maximum, contrast: str) -> Array:
    """See axial_moments. They are shaped (lens, 2, ring), for lenses and condensers that stand for the prior."""
    optics, q = best.problem.optics, np.sqrt(best.setup.wavevectors.q2)
    apertures, cutoffs = _lenses(best.problem)
    shares = np.interp(np.roll(QUANTILES, 2), (0, 1), CONDENSERS)  # out of step with the apertures
    condensers = [(optics.condenser_aperture or one) if contrast in TRANSMITTED else None for one in shares * apertures]
    lenses = dict.fromkeys(zip(cutoffs, apertures, condensers, strict=True))
    return np.array([axial_moments(q, *lens, PARITIES.get(contrast, 0)) for lens in lenses])


def propose(best: Maximum) -> Proposal | None:
    """Whether the sample has depth shows in A(q), unless the user says. Where that is unclear, so is the prior."""
    optics = best.problem.optics
    if optics.sample == "planar" or best.problem.model.through_focus:
        return None
    question, slope = "Do particles move through the focus?", _depth_slope(best)
    sectioned = best.values.get(key(Sectioning, "strength"), 0) > 0
    contrast = optics.contrast or ("brightfield" if slope < PHASE_SLOPE else "widefield")
    sure = contrast in TRANSMITTED or (optics.sample == "bulk" and not sectioned)
    bulk = 1.0 if sure else np.interp(slope, (PLANAR_SLOPE, BULK_SLOPE), (SECTIONED * sectioned, 1))
    if np.isnan(bulk):  # a stated objective makes a real sample likely, and says how much is at stake
        bulk = 0.5 if optics.aperture else SECTIONED * sectioned
    if not bulk:
        return Proposal(question, slope, PLANAR_SLOPE, otherwise="Nothing shows that the sample has depth.")
    variances, dispersions = _moments(best, contrast).swapaxes(0, 1)
    weights = best.sandwich.by_size[1]
    effects = np.average(variances / best.setup.wavevectors.q2, axis=1, weights=weights)  # on the MSD
    if bulk * effects.mean() < NEGLIGIBLE:
        return Proposal(question, slope, PLANAR_SLOPE, otherwise="At this aperture that does not matter.")
    error = np.sqrt(THEORY_ERROR**2 + effects.var() / effects.mean() ** 2 + (1 - bulk) / bulk)
    aperture = (
        f"an aperture of {optics.aperture:g}" if optics.aperture else "an unknown aperture (--na narrows the intervals)"
    )
    term = Focus(
        bulk * variances.mean(axis=0),
        dispersions.mean(axis=0),
        float(error),
        best.sandwich.discount,
        f"{TRANSMITTED.get(contrast, 'fluorescence')} at {aperture}",
    )
    return Proposal(question, slope, np.nan if sure else PLANAR_SLOPE, [term])


CANDIDATE = Candidate(propose)
