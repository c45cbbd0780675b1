"""What a model is. Lengths are in pixel widths and times in frames, and NumPy is imported on use.

MSD is the two-dimensional mean squared displacement. Unless a model has an `isf` of its own,
f(q, t) = exp(−q² MSD(t) / 4). Formulas take complex arguments, because they are differentiated by complex step.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.lazy import OnFirstUse

if TYPE_CHECKING:
    import numpy as np

    from aiuq_cli.numerics.arrays import Array
else:
    np = OnFirstUse("numpy")

type Values = Mapping[str, Any]


class Kind(NamedTuple):
    """A dimension, as powers of length and time, with bounds wider than anything that a video can show."""

    length: int
    time: int
    bounds: tuple[float, float]
    logarithmic: bool = True  # whether the logarithm is what is fitted
    factor: float = 1.0  # from the value that is fitted to the one that is reported
    unit: str = ""


AREA = Kind(2, 0, (1e-9, 1e9))
DIFFUSIVITY = Kind(2, -1, (1e-9, 1e9))
SPEED = Kind(1, -1, (1e-5, 1e4))
TIME = Kind(0, 1, (0.1, 1e6))
EXPONENT = Kind(0, 0, (0.02, 2.0), logarithmic=False)
SHARE = Kind(0, 0, (0.0, 1.0), logarithmic=False)
ANGLE = Kind(0, 0, (-math.pi, math.pi), logarithmic=False, factor=180 / math.pi, unit="deg")


class Parameter(Frozen):
    """`guesses` are tried as starts. Those that hold a length are relative to each other."""

    name: str
    kind: Kind
    guesses: tuple[float, ...] = (1.0,)
    per_time: str | None = None  # the exponent by whose power of time it is divided
    scatter: Callable[[Values], float] | None = None  # its variance, as fitted, from one particle to the next

    def fitted(self, value: float) -> float:
        return math.log(value) if self.kind.logarithmic else value

    def unit(self, length: str, time: str) -> str:
        above = {0: "", 1: length, 2: f"{length}^2"}[self.kind.length] + time * (self.kind.time > 0)
        below = f"/{time}^{self.per_time}" if self.per_time else f"/{time}" * (self.kind.time < 0)
        return above + below + self.kind.unit


class Derived(Frozen):
    """An increasing function of one parameter, of the frame interval and of the number of dimensions."""

    name: str
    source: str
    convert: Callable[[float, float, int], float]
    keeps_unit: bool


class Model(Frozen):
    name: str
    summary: str
    parameters: tuple[Parameter, ...]
    formula: Callable[..., Any]  # (t, **values) gives the MSD
    derived: tuple[Derived, ...] = ()
    isf: Callable[..., Any] | None = None  # (q, t, **values) gives f
    particles: Callable[..., Any] | None = None  # (quantiles, **values) gives each simulated particle's traits
    axes: Axes | None = None
    roughness: Array | None = None  # a prior precision of the fitted parameters, which are then not reported
    flows: bool = False  # the velocity of the sample is a result, not a fault
    through_focus: bool = False  # its f already holds the motion along z
    needs_no_background: bool = False
    thermal: Mapping[str, Callable[..., Any]] | None = None  # see `thermal_msds`
    trap: str | None = None  # the parameter at which the MSD of a harmonic trap levels off
    smooth: bool = True  # f varies slowly with the logarithm of the lag, so it may be interpolated at long ones

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def reported(self) -> slice:
        """The parameters that a result states. Of a free curve, that is only its angle if it has one."""
        return slice(0 if self.roughness is None else len(self.parameters) - ("angle" in self.names), None)

    @property
    def thermal_msds(self) -> Mapping[str, Callable[..., Any]]:
        """The MSDs to which the Stokes–Einstein relation applies, by the suffix of the quantities that they give.

        For a model of the MSD that is the MSD itself. A model of the ISF must name them in `thermal`, or has none.
        """
        return self.thermal or ({} if self.isf else {"": self.formula})

    @property
    def scaling(self) -> Array:
        """The change of the fitted parameters that multiplies the MSD by e."""
        return np.array([parameter.kind.length / 2 for parameter in self.parameters])

    @property
    def bounds(self) -> Array:
        """Of the fitted parameters, shaped (2, parameter)."""
        return np.array([[p.fitted(bound) for bound in p.kind.bounds] for p in self.parameters]).T

    def values(self, theta: Iterable[Any]) -> dict[str, Any]:
        """Natural values from the fitted ones, which run along the first axis of theta."""
        pairs = zip(self.parameters, theta, strict=True)
        return {p.name: np.exp(value) if p.kind.logarithmic else value for p, value in pairs}

    def msd(self, lag: Array, values: Values) -> Array:
        return self.formula(lag, **values)


class Axes(Frozen):
    """One model along two perpendicular axes: f = exp(−Σ qᵢ² MSDᵢ / 2), where MSDᵢ is one-dimensional."""

    base: Model
    suffixes: tuple[str, str]

    def msds(self, lag: Array, values: Values) -> list[Array]:
        return [self.base.msd(lag, {name: values[name + end] for name in self.base.names}) for end in self.suffixes]
