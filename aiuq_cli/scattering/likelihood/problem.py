"""What is to be fitted, and on which rings."""

from copy import replace
from functools import cached_property

import numpy as np
from msgspec import field

from aiuq_cli.models.model import Model
from aiuq_cli.models.optics import Optics
from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.likelihood import Likelihood
from aiuq_cli.scattering.likelihood.rings import Rings
from aiuq_cli.scattering.likelihood.term import Term
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors
from aiuq_cli.scattering.recording.signal import Span
from aiuq_cli.scattering.recording.survey import Survey
from aiuq_cli.support.frozen import Frozen


class Problem(Frozen):
    rings: Rings
    survey: Survey
    model: Model
    exposure: float | None  # a share of the frame interval, or None to fit it
    scale: Scale = field(default_factory=Scale)
    optics: Optics = field(default_factory=Optics)
    lossy: bool = False  # the file is known to be compressed with loss
    threads: int = 1

    @cached_property
    def _slices(self) -> dict[Span, Rings]:
        """They keep their folded Grams."""
        return {}

    def rings_in(self, span: Span) -> Rings:
        if span not in self._slices:
            self._slices[span] = self.rings[slice(*np.searchsorted(self.rings.geometry.ring, span))]
        return self._slices[span]


class Setup(Frozen):
    """What turns a problem into one likelihood. See Likelihood for the fields."""

    span: Span
    wavevectors: Wavevectors
    terms: tuple[Term, ...]
    amplitudes: Array
    prior_weight: float

    def likelihood(self, problem: Problem) -> Likelihood:
        rings = problem.rings_in(self.span)
        parts = self.wavevectors, self.terms, self.amplitudes, self.prior_weight
        return Likelihood(rings, problem.model, *parts, threads=problem.threads)

    def term[Kind: Term](self, kind: type[Kind]) -> Kind | None:
        return next((term for term in self.terms if isinstance(term, kind)), None)

    def with_term(self, new: Term) -> Setup:
        """It takes the place of any term of its name."""
        terms = {term.name: term for term in (*self.terms, new)}.values()
        return replace(self, terms=tuple(sorted(terms, key=lambda term: term.step)))
