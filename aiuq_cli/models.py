"""The dynamics models. Fitting, simulation, comparison and help all learn of a model from MODELS.

MSD is the two-dimensional mean squared displacement, and f(q, t) = exp(−q² MSD(t) / 4). A formula must accept
complex arguments, because it is differentiated by complex step. NumPy is imported on use, for a quick --help.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from aiuq_cli.numerics.arrays import Array


@dataclass(frozen=True)
class Parameter:
    """A model parameter. Areas and times are fitted as logarithms.

    An area multiplies the MSD and is measured per time to the power `per_time`: a number, or the name of an
    exponent. `guesses` are tried as starts, in frames; those of an area are relative to the other areas.
    """

    name: str
    kind: Literal["area", "time", "exponent"]
    guesses: tuple[float, ...] = (1.0,)
    per_time: int | str = 0

    @property
    def logarithmic(self) -> bool:
        return self.kind != "exponent"

    def unit(self, length: str, time: str) -> str:
        if self.kind != "area":
            return time if self.kind == "time" else ""
        return f"{length}^2" + {0: "", 1: f"/{time}"}.get(self.per_time, f"/{time}^{self.per_time}")  # type: ignore[arg-type]


@dataclass(frozen=True)
class Derived:
    """An increasing function of one parameter, and of the frame interval in that parameter's units."""

    name: str
    source: str
    convert: Callable[[float, float], float]
    keeps_unit: bool


@dataclass(frozen=True)
class Model:
    name: str
    summary: str
    parameters: tuple[Parameter, ...]
    formula: Callable[..., Any]
    derived: tuple[Derived, ...] = ()

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def msd(self, lag: Array, values: Mapping[str, Any]) -> Array:
        return self.formula(lag, **values)


def _power_law(t: Array, sigma2: float, alpha: float = 1.0) -> Array:
    return sigma2 * t**alpha


def _confined(t: Array, plateau: float, tau: float) -> Array:
    import numpy as np

    return -plateau * np.expm1(-t / tau)


def _confined_power_law(t: Array, sigma2: float, alpha: float, plateau: float, tau: float) -> Array:
    return _power_law(t, sigma2, alpha) + _confined(t, plateau, tau)


_SIGMA2 = Parameter("sigma2", "area", per_time="alpha")
_ALPHA = Parameter("alpha", "exponent", (0.4, 0.7, 1.0, 1.4))
_TAU = Parameter("tau", "time", (1.5, 5.0, 15.0, 50.0))
_D = Derived("D", "sigma2", lambda sigma2, _: sigma2 / 4, keeps_unit=True)
_RHO = Derived("rho", "tau", lambda tau, interval: math.exp(-interval / tau), keeps_unit=False)

MODELS = {
    model.name: model
    for model in (
        Model("bm", "Brownian motion", (Parameter("sigma2", "area", per_time=1),), _power_law, (_D,)),
        Model("fbm", "fractional Brownian motion", (_SIGMA2, _ALPHA), _power_law),
        Model("ou", "motion in a harmonic trap", (Parameter("plateau", "area"), _TAU), _confined, (_RHO,)),
        Model(
            "ou_fbm",
            "a harmonic trap plus fractional Brownian motion",
            (_SIGMA2, _ALPHA, Parameter("plateau", "area", (1.0, 4.0, 16.0)), _TAU),
            _confined_power_law,
            (_RHO,),
        ),
    )
}
