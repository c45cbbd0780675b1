"""Motion blur: f is averaged over the time for which the shutter is open."""

from typing import Any

import numpy as np

from aiuq_cli.models.model import Model, Values
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual, through
from aiuq_cli.scattering.likelihood.layout import key
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables
from aiuq_cli.scattering.likelihood.terms.bend import Bend
from aiuq_cli.scattering.likelihood.terms.stuck import StuckShare
from aiuq_cli.scattering.modes.roundness import smear

LEAST = 1e-3  # of the fitted blur, whose root has no derivative at zero
FEW_STUCK = 0.25  # times A; more would make the moving images look rounder than they are
CONTRADICTED = 4.0  # standard errors by which the fit may demand more blur than the images' shapes allow


def exposure_from_blur(model: Model, values: Values, blur: Any) -> Any:
    """The exposure, as a share of the frame interval, for a fitted `blur` between 0 and 1.

    An exposure e lowers the apparent MSD by about e^a, where a is the MSD's exponent at short times. The
    likelihood is smooth in that power, even at zero, so it is the one that is fitted.
    """
    early, late = (model.msd(np.array([time]), values) for time in (1e-4, 1e-3))
    return blur ** (1 / (np.log(late / early) / np.log(10) + 1e-3))


class Blur(Term):
    """Two instants of two exposures are apart by the lag plus e × offset, where the offset is triangular on ±1."""

    name = "exposure"
    step = Step.TIME
    exposure: float | None  # e, a share of the frame interval, or None to fit it
    most: float = 1.0  # of the fitted blur

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return (Unknown("blur", 0.1, LEAST, self.most),) * (self.exposure is None)

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        def from_blur(blur: Array, *theta: Array) -> Array:
            return exposure_from_blur(context.model, context.model.values(theta), blur)

        exposure = through(from_blur, own["blur"], *context.theta) if own else Dual(self.exposure)
        return curve + exposure * context.shutter.offset

    def reported(self, reading: Reading) -> dict[str, float]:
        """The exposure in the user's unit of time, and its `limit` if the particles' images set one."""
        if self.exposure is not None:
            return {"estimate": self.exposure * reading.scale.time}
        model, blurs = reading.model, np.array([reading.values["blur"], self.most])
        estimate, limit = np.real(exposure_from_blur(model, model.values(reading.theta), blurs)).ravel()
        return {"estimate": estimate * reading.scale.time} | (
            {"limit": limit * reading.scale.time} if self.most < 1 else {}
        )

    def describe(self, reading: Reading) -> str:
        found, unit = self.reported(reading), reading.scale.time_unit
        if self.exposure is not None:
            return f"Motion blur was modelled for an exposure of {found['estimate']:.3g} {unit}."
        limit = (
            f", and the roundness of the particles' images limited it to {found['limit']:.2g} {unit}"
            if self.most < 1
            else ""
        )
        return f"The exposure was fitted to allow for motion blur{limit}."


BLUR = key(Blur, "blur")


def propose(best: Maximum) -> Proposal | None:
    """Round images limit an unknown exposure, if all particles move alike and the fit does not demand more."""
    model, place, seen = best.problem.model, best.layout.place(BLUR), best.problem.survey.appearance.smear
    unlike = (
        best.problem.survey.appearance.interlaced
        or best.setup.term(Bend)
        or model.isf
        or model.axes
        or best.values.get(key(StuckShare, "share"), 0) > FEW_STUCK
    )
    if place is None or unlike or np.isinf(seen):
        return None
    blurs = np.geomspace(2 * LEAST, 1, 40)
    smears = smear(best.msd, np.real(exposure_from_blur(model, model.values(best.x[best.layout.model]), blurs)))
    most = float(np.interp(seen, np.minimum.accumulate(smears[::-1])[::-1], blurs))
    demanded = (best.x[place] - most) / (np.sqrt(best.sandwich.variance(place)) + 1e-300)
    return Proposal(
        "Does the fit demand more blur than the particles' images show?",
        demanded,
        CONTRADICTED,
        [Blur(None, most)] * bool(demanded <= CONTRADICTED),
        "Yes, so their shapes were not used to limit the exposure.",
        only_bounds=True,
        notable=False,
    )


CANDIDATE = Candidate(propose)
