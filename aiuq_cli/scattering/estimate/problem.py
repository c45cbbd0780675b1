"""What is to be fitted, and on which rings."""

from dataclasses import dataclass, field

import numpy as np

from aiuq_cli.models.model import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.covariance import Wavevectors
from aiuq_cli.scattering.likelihood.likelihood import Likelihood, Terms
from aiuq_cli.scattering.likelihood.rings import Rings
from aiuq_cli.scattering.recording.survey import Span, Survey


@dataclass(frozen=True)
class Problem:
    rings: Rings
    survey: Survey
    model: Model
    exposure: float | None  # a share of the frame interval, or None to fit it
    _slices: dict[Span, Rings] = field(default_factory=dict, init=False)  # which keep their folded Grams

    def rings_in(self, span: Span) -> Rings:
        if span not in self._slices:
            self._slices[span] = self.rings[slice(*np.searchsorted(self.rings.ring, span))]
        return self._slices[span]


@dataclass(frozen=True)
class Setup:
    """What turns a problem into one likelihood in a box."""

    span: Span
    wavevectors: Wavevectors
    noise_basis: Array
    lower: Array
    upper: Array
    prior_weight: float  # see Likelihood
    terms: Terms = field(default_factory=Terms)

    def likelihood(self, problem: Problem) -> Likelihood:
        rings, model, exposure = problem.rings_in(self.span), problem.model, problem.exposure
        return Likelihood(rings, model, exposure, self.wavevectors, self.noise_basis, self.prior_weight, self.terms)
