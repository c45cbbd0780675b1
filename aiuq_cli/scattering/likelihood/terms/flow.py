"""Flow that differs between particles because they are in different places: over the frame, or through the depth.

Following the mean flow leaves each particle a velocity u along q, and multiplies f by the mean of cos(q u t). Left
out, that would pass for superdiffusion. Neither term can take up the particles' own persistent motion: the first
has its speeds from where the particles are, and the second acts along the mean flow alone.
"""

from copy import replace

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual
from aiuq_cli.numerics.interpolation import hat_functions
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables
from aiuq_cli.scattering.modes.geometry import Geometry
from aiuq_cli.scattering.recording.flow import MIN_COHERENCE, MIN_SHEAR_SCORE, FlowField

ANGLES = 6  # that stand for a ring or a sector
CLASSES = 8  # of speed along q, each taken to be normal
KNOTS = 3  # of the shear against log q, because low q sees deeper into the sample
MAX_SHEAR = 1.5  # the variance of the speeds over their squared mean; a profile between walls has at most 1/3
HIDDEN_VARIANCE = 0.04  # the same for a shear that does not show: speeds that differ by a fifth of their mean
MIN_GAIN = 2.0  # of the discounted log-likelihood, beyond one for each parameter


def _directions(geometry: Geometry) -> Array:
    """Angles shaped (row, angle), spread evenly with the variance of those that each row mixes."""
    width = np.minimum(np.sqrt(12 * geometry.angular_variance), np.pi)
    return geometry.direction[:, None] + np.outer(width, (np.arange(ANGLES) + 0.5) / ANGLES - 0.5)


def _in_units(speed: float, reading: Reading) -> str:
    scale = reading.scale
    return f"{speed * scale.length / scale.time:.2g} {scale.length_unit}/{scale.time_unit}"


class VaryingFlow(Term):
    """f × mean over classes of cos(s q u t) exp(−(s q t)² w / 2), for classes of mean speed u and variance w.

    The speeds were measured, so their scale s has a prior of 1 within their error.
    """

    name = "flow"
    step = Step.MOTION
    speeds: Array  # (class, row, 1)
    variances: Array
    rms: float
    error: float
    prior_weight: float

    @classmethod
    def of(cls, flow: FlowField, geometry: Geometry, prior_weight: float) -> VaryingFlow:
        along = np.abs((flow.velocity.ravel() * np.exp(-1j * _directions(geometry))[..., None]).real)
        along, shares = along.reshape(len(along), -1), (np.arange(8 * CLASSES) + 0.5) / (8 * CLASSES)
        weight, order = np.tile(flow.weight.ravel(), ANGLES) / ANGLES, along.argsort(axis=1)
        ranked = zip(weight[order].cumsum(axis=1), np.take_along_axis(along, order, 1), strict=True)
        classes = np.array([np.interp(shares, *row) for row in ranked]).T.reshape(CLASSES, 8, -1, 1)
        return cls(classes.mean(axis=1), classes.var(axis=1), flow.speed, flow.error, prior_weight)

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return (Unknown("scale", 1.0, 0.0, 3.0, self.error, self.prior_weight),)

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        assert context.times
        wavevectors, speeds = context.wavevectors, self.speeds[:, context.rows]
        reach = own["scale"] * context.times * np.sqrt(wavevectors.q2)[:, None]
        from_ring = speeds**2 * wavevectors.dispersion[:, None] / 4  # which has many q
        variances = self.variances[:, context.rows] + from_ring
        phase, envelope = speeds * reach.value, np.exp(-np.minimum(variances * reach.value**2 / 2, 200))
        cosine = np.cos(phase)
        slope = -envelope * (speeds * np.sin(phase) + variances * reach.value * cosine)
        return curve * reach.chain((envelope * cosine).mean(axis=0), slope.mean(axis=0))

    def reported(self, reading: Reading) -> dict[str, float]:
        """The root mean square of the velocity beyond its mean."""
        return {"speed": reading.values["scale"] * self.rms * reading.scale.length / reading.scale.time}

    def describe(self, reading: Reading) -> str:
        speed = _in_units(reading.values["scale"] * self.rms, reading)
        return f"The flow varies over the frame by {speed} (root mean square), which was kept out of the MSD."


class Shear(Term):
    """f × exp(−(q t σ cos θ)² / 2), where θ is the angle from the mean flow, and σ the spread of speeds along it."""

    name = "shear"
    step = Step.MOTION
    alignment: Array  # cos² θ, shaped (angle, row, 1)
    basis: Array  # (row, knot): σ² = speed² × basis @ the unknowns
    speed: float
    prior_weight: float = 0.0  # of a prior about no shear, for one that is fitted without evidence

    @classmethod
    def of(cls, velocity: Array, geometry: Geometry) -> Shear:
        alignment = np.cos(_directions(geometry) - np.arctan2(velocity[1], velocity[0])).T[..., None] ** 2
        log_q = np.log(geometry.q)
        basis = hat_functions(log_q, np.linspace(log_q.min(), log_q.max(), KNOTS))
        return cls(alignment, basis, float(np.hypot(*velocity)))

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        start, error = (0.0, HIDDEN_VARIANCE) if self.prior_weight else (0.02, None)
        names = (f"variance {knot}" for knot in range(self.basis.shape[1]))
        return tuple(Unknown(name, start, 0.0, MAX_SHEAR, error, self.prior_weight) for name in names)

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        assert context.times
        alignment, hats = self.alignment[:, context.rows], self.basis[context.rows].T
        variance = sum((value * hat[:, None] for value, hat in zip(own.values(), hats, strict=True)), Dual(0.0))
        exponent = variance * context.times * context.times * (self.speed**2 / 2 * context.wavevectors.q2[:, None])
        factors = np.exp(-np.minimum(alignment * exponent.value, 200))
        return curve * exponent.chain(factors.mean(axis=0), -(alignment * factors).mean(axis=0))

    def _spread(self, reading: Reading) -> float:
        return float(self.speed * np.sqrt(self.basis.mean(axis=0) @ list(reading.values.values())))

    def reported(self, reading: Reading) -> dict[str, float]:
        """The standard deviation of the speed along the flow, over all rings."""
        return {"speed": self._spread(reading) * reading.scale.length / reading.scale.time}

    def describe(self, reading: Reading) -> str:
        speed = _in_units(self._spread(reading), reading)
        return f"A spread of speeds along the flow, as from shear through the depth, was fitted as {speed}."


def propose_flow(best: Maximum) -> Proposal | None:
    places = best.problem.survey.places
    if np.isnan(places.flow_score):
        return None
    geometry, discount = best.likelihood.rings.geometry, best.sandwich.discount
    terms = [VaryingFlow.of(places.flow, geometry, discount)] if places.flow else []
    return Proposal("Does the flow vary over the frame?", places.flow_score, MIN_COHERENCE, terms)


def propose_shear(best: Maximum) -> Proposal | None:
    places = best.problem.survey.places
    if np.isnan(places.shear_score):
        return None
    test = "Do speeds differ along the flow?", places.shear_score, MIN_SHEAR_SCORE
    if places.sectors == 1:
        return Proposal(*test)
    term = Shear.of(best.problem.survey.stage.velocity, best.likelihood.rings.geometry)
    term = replace(term, prior_weight=best.sandwich.discount * (not places.shows_shear))
    return Proposal(*test, [term], gain=None if places.could_hide_shear else MIN_GAIN, notable=places.shows_shear)


OVER_THE_FRAME, THROUGH_THE_DEPTH = Candidate(propose_flow), Candidate(propose_shear)
