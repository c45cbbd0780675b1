"""What a term is: one physical effect on the autocovariance of a ring's series.

    c = camera[ A signal[ differences of frame[ exposure mean of motion[ f(q, t) ] ] ] + differences of noise[B] ] / 4

Each word before a bracket is a `Step`, at which terms change the curve inside it. Lengths are in pixel widths and
times in frames. A curve is a `Dual` shaped (ring, time), so a term states only its formula and gets its derivatives.
"""

from collections.abc import Mapping
from enum import IntEnum, auto
from typing import ClassVar

from msgspec import Struct

from aiuq_cli.models.model import Model
from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.rings import Rings
from aiuq_cli.scattering.likelihood.shutter import Shutter
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors
from aiuq_cli.support.frozen import Frozen

type Variables = Mapping[str, Dual]  # a term's own parameters, by name


class Step(IntEnum):
    """The curve that a term changes, in the order in which they are built."""

    TIME = auto()  # the times between two exposures, at which f is evaluated
    AXIAL = auto()  # ⟨q_z²⟩, the variance of the axial wavevectors that the optics pass; zero for a planar sample
    MOTION = auto()  # f(q, t) at those times
    FRAME = auto()  # f at whole lags, once it is averaged over the exposure
    SIGNAL = auto()  # the autocovariance of the series, for A = 4 and no noise
    NOISE = auto()  # the autocovariance of a mode's noise at whole lags
    CAMERA = auto()  # the autocovariance of the series, signal and noise together


class Unknown(Frozen):
    """A parameter of a term, scaled so that a change of 1 is large."""

    name: str
    start: float
    lower: float
    upper: float
    prior_error: float | None = None  # the standard deviation of a normal prior around the start
    prior_weight: float = 1.0  # multiplies that prior, to match a likelihood that overstates the data


class Context(Struct):
    """What a term may read. Each curve is set once the step that makes it is done."""

    rings: Rings
    rows: slice  # which of the fit's rings these are
    wavevectors: Wavevectors
    shutter: Shutter
    model: Model
    theta: list[Dual]  # the model's parameters, in fitted form
    lags: Array  # 0, 1, 2, …
    axial_dispersion: Array | float = 2.0  # the variance of q_z² over its squared mean; 2 if q_z is normal
    times: Dual | None = None
    axial: Dual | None = None
    isf: Dual | None = None  # at whole lags


class Reading(Frozen):
    """A term's fitted values, with what is needed to state them in the user's units."""

    values: Mapping[str, float]
    model: Model
    theta: Array
    scale: Scale


class Term(Frozen):
    """A fit holds at most one term of each name."""

    name: ClassVar[str]
    step: ClassVar[Step]

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return ()

    @property
    def reach(self) -> int:
        """How many lags the term needs beyond the longest that it returns."""
        return 0

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        raise NotImplementedError

    def doubt(self, reading: Reading) -> float:
        """The error of log MSD that its formula may leave, being an approximation."""
        return 0.0

    def reported(self, reading: Reading) -> dict[str, float]:
        """Its parameters as a result states them."""
        return dict(reading.values)

    def describe(self, reading: Reading) -> str:
        """Its sentence in the methods paragraph."""
        raise NotImplementedError


class NoiseTerm(Term):
    """The noise of ring j is B = Σ basis[j, k] level_k. A fit has exactly one such term."""

    name = "noise"
    step = Step.NOISE
    basis: Array

    @property
    def levels(self) -> tuple[Unknown, ...]:
        raise NotImplementedError
