"""A maximum of the likelihood, and what can be read from it."""

from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.checks import Check, even_steps
from aiuq_cli.scattering.likelihood.layout import Layout, key
from aiuq_cli.scattering.likelihood.likelihood import Likelihood
from aiuq_cli.scattering.likelihood.problem import Problem, Setup
from aiuq_cli.scattering.likelihood.sandwich import Sandwich, variance_along
from aiuq_cli.scattering.likelihood.term import Reading, Term
from aiuq_cli.support.frozen import Frozen

REARRANGED = 0.3  # 1 − f of a typical ring over half the video; below it, f is a straight line within the noise


class Maximum(Frozen):
    problem: Problem
    setup: Setup
    sandwich: Sandwich

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.setup.likelihood(self.problem)

    @property
    def layout(self) -> Layout:
        return self.likelihood.layout

    @property
    def x(self) -> Array:
        return self.sandwich.point.x

    @property
    def values(self) -> dict[str, float]:
        """Every entry of x, by name."""
        return self.layout.named(self.x)

    def msd(self, lags: Array, x: Array | None = None) -> Array:
        """At the maximum, or at another x."""
        model = self.problem.model
        return model.msd(lags, model.values((self.x if x is None else x)[self.layout.model]))

    def reading(self, term: Term, x: Array | None = None) -> Reading:
        """At the maximum, or at another x."""
        x = self.x if x is None else x
        named = self.layout.named(x)
        values = {one.name: named[key(term, one.name)] for one in term.unknowns}
        return Reading(values, self.problem.model, x[self.layout.model], self.problem.scale)

    @cached_property
    def isf(self) -> Array:
        """f of the moving part as it is recorded, shaped (ring, lag)."""
        return self.likelihood.autocovariance(self.x, by_model=False).motion.value

    @property
    def moving_amplitude(self) -> Array:
        """A of each ring, less what the exposure blurs away."""
        return self.likelihood.amplitude(self.x) * self.isf[:, 0]

    @property
    def middle_ring(self) -> int:
        return self.problem.survey.signal.middle(self.likelihood.rings.geometry.ring)

    @property
    def barely_rearranges(self) -> bool:
        """Then frame differences give the product of A and the MSD, but hardly either alone."""
        rings = self.likelihood.rings
        halfway = self.likelihood.at_lags(self.isf[[self.middle_ring]], np.array([rings.duration // 2]))
        return rings.differenced and not self.problem.survey.lone and 1 - halfway.item() < REARRANGED

    @cached_property
    def even_steps(self) -> Check:
        """Only a model of the MSD assumes Gaussian steps, and one particle's steps are too few to tell."""
        return Check(0.0, 0.0) if self.problem.model.isf or self.problem.survey.lone else even_steps(self.sandwich)

    @cached_property
    def effective_particles(self) -> float:
        """Tracking N particles over n frames gives log MSD a variance of 1 / (N n). Noise makes this count err low."""
        step = np.zeros(len(self.sandwich.coordinates))
        step[self.layout.model] = self.problem.model.scaling
        variance = variance_along(*self.sandwich.own_amplitude(step))
        return max(1.0, 1 / (variance * len(self.problem.rings.frames) + 1e-300))
