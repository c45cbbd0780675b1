"""The built-in models. Fitting, simulation, comparison, sampling and help all learn of a model from MODELS.

A model whose particles differ says how in `particles`, which maps even quantiles, shaped (3, particle), to
traits: `sigma2` of each, and perhaps `velocity` (x + iy) and `axial_time`.

A model of the ISF says in `thermal` which MSD gives a viscosity or a radius. `stretched` has none, because its mean D
is infinite, and `swimmers` has none, because they stir the particles that only diffuse.
"""

import math
from typing import TYPE_CHECKING, Any

from aiuq_cli.models.model import AREA, DIFFUSIVITY, EXPONENT, SHARE, SPEED, TIME, Derived, Kind, Model, Parameter
from aiuq_cli.numerics.complex_step import arctan, exp, log, sin
from aiuq_cli.support.lazy import OnFirstUse

if TYPE_CHECKING:
    import numpy as np
    from scipy import special

    from aiuq_cli.numerics.arrays import Array
else:
    np, special = OnFirstUse("numpy"), OnFirstUse("scipy.special")


def _diffusion(name: str = "D", source: str = "sigma2") -> Derived:
    return Derived(name, source, lambda sigma2, _, dimensions: sigma2 / (2 * dimensions), keeps_unit=True)


def _share(name: str, guesses: tuple[float, ...]) -> Parameter:
    return Parameter(name, SHARE, guesses, scatter=lambda values: values[name] * (1 - values[name]))


def _brownian(t: Array, sigma2: float, **_: float) -> Array:
    return sigma2 * t


def _brownian_isf(q: Array, t: Array, sigma2: float) -> Array:
    return exp(-(q**2) / 4 * (sigma2 * t))


def _power_law(t: Array, sigma2: float, alpha: float) -> Array:
    return sigma2 * t**alpha


def _confined(t: Array, plateau: float, tau: float) -> Array:
    return -plateau * np.expm1(-t / tau)


def _gamma_quantiles(quantiles: Array, spread: float) -> Array:
    """Of the gamma distribution of mean 1 and standard deviation `spread`."""
    return special.gammaincinv(spread**-2, quantiles) * spread**2


def _stretched_particles(quantiles: Array, sigma2: float, beta: float) -> dict[str, Any]:
    """A one-sided stable law, by Kanter's formula, has the Laplace transform exp(−s^beta)."""
    if beta > 1:
        raise ValueError("No mixture of diffusing particles gives a beta above 1.")
    angle, wait = np.pi * quantiles[0], -np.log(quantiles[1])
    stable = np.sin(beta * angle) / np.sin(angle) ** (1 / beta) * (np.sin((1 - beta) * angle) / wait) ** (1 / beta - 1)
    return {"sigma2": sigma2 * stable}


def _two_populations_isf(q: Array, t: Array, sigma2_fast: float, sigma2_slow: float, fast_share: float) -> Array:
    ordered = np.where(np.real(sigma2_fast) >= np.real(sigma2_slow), 1, np.nan)  # or the names could swap
    return ordered * (
        fast_share * _brownian_isf(q, t, sigma2_fast) + (1 - fast_share) * _brownian_isf(q, t, sigma2_slow)
    )


def _swimmers_isf(q: Array, t: Array, sigma2: float, speed: float, speed_spread: float, motile_share: float) -> Array:
    """Straight runs in three dimensions, averaged over a Schulz distribution of speeds."""
    order, reach = speed_spread**-2 - 1, q * (speed * speed_spread**2 * t)
    swimming = sin(order * arctan(reach)) / (order * reach) * exp(-order / 2 * log(1 + reach * reach))
    return _brownian_isf(q, t, sigma2) * (1 - motile_share + motile_share * swimming)


def _swimmers_particles(
    quantiles: Array, sigma2: float, speed: float, speed_spread: float, motile_share: float
) -> dict[str, Any]:
    motile = quantiles[0] < motile_share
    speeds = speed * _gamma_quantiles(np.where(motile, quantiles[0] / max(motile_share, 1e-9), 0), speed_spread)
    in_plane = np.sqrt(1 - quantiles[1] ** 2) * np.exp(2j * np.pi * quantiles[2])
    return {"sigma2": sigma2, "velocity": speeds * in_plane}


_RATE = Parameter("sigma2", DIFFUSIVITY)
_SIGMA2 = Parameter("sigma2", AREA, per_time="alpha")
_ALPHA = Parameter("alpha", EXPONENT, (0.4, 0.7, 1.0, 1.4))
_TAU = Parameter("tau", TIME, (1.5, 5.0, 15.0, 50.0))
_RHO = Derived("rho", "tau", lambda tau, interval, _: math.exp(-interval / tau) if tau else 0.0, keeps_unit=False)

_ALL = (
    Model("bm", "Brownian motion", (_RATE,), _brownian, (_diffusion(),)),
    Model("fbm", "fractional Brownian motion", (_SIGMA2, _ALPHA), _power_law),
    Model(
        "ou",
        "an Ornstein–Uhlenbeck process, or motion in a harmonic trap",
        (Parameter("plateau", AREA), _TAU),
        _confined,
        (_RHO,),
        trap="plateau",
    ),
    Model(
        "ou_fbm",
        "a harmonic trap plus fractional Brownian motion",
        (_SIGMA2, _ALPHA, Parameter("plateau", AREA, (1.0, 4.0, 16.0)), _TAU),
        lambda t, sigma2, alpha, plateau, tau: _power_law(t, sigma2, alpha) + _confined(t, plateau, tau),
        (_RHO,),
    ),
    Model(
        "stretched",
        "a stretched exponential",
        (
            Parameter("sigma2", DIFFUSIVITY, scatter=lambda v: math.pi**2 / 6 * max(v["beta"] ** -2 - 1, 0)),
            Parameter("beta", EXPONENT, (0.5, 0.75, 1.0), scatter=lambda v: v["beta"] ** 2 * max(1 - v["beta"], 0)),
        ),
        _brownian,
        (_diffusion(),),
        isf=lambda q, t, sigma2, beta: exp(-((q**2 / 4) ** beta) * (sigma2 * t) ** beta),
        particles=_stretched_particles,
    ),
    Model(
        "two_populations",
        "fast and slow diffusers",
        (
            Parameter("sigma2_fast", DIFFUSIVITY, (3.0, 10.0, 30.0)),
            Parameter("sigma2_slow", DIFFUSIVITY),
            _share("fast_share", (0.25, 0.5, 0.75)),
        ),
        lambda t, sigma2_fast, sigma2_slow, fast_share: (fast_share * sigma2_fast + (1 - fast_share) * sigma2_slow) * t,
        (_diffusion("D_fast", "sigma2_fast"), _diffusion("D_slow", "sigma2_slow")),
        isf=_two_populations_isf,
        thermal={
            "_fast": lambda t, sigma2_fast, **_: sigma2_fast * t,
            "_slow": lambda t, sigma2_slow, **_: sigma2_slow * t,
        },
        particles=lambda u, sigma2_fast, sigma2_slow, fast_share: {
            "sigma2": np.where(u[0] < fast_share, sigma2_fast, sigma2_slow)
        },
    ),
    Model(
        "polydisperse",
        "diffusers with a gamma distribution of D",
        (
            Parameter("sigma2", DIFFUSIVITY, scatter=lambda v: v["polydispersity"] ** 2),
            Parameter(
                "polydispersity", Kind(0, 0, (0.02, 3.0)), (0.2, 0.5), scatter=lambda v: 0.5 + v["polydispersity"] ** 2
            ),
        ),
        _brownian,
        (_diffusion(),),
        isf=lambda q, t, sigma2, polydispersity: exp(
            log(1 + q**2 / 4 * (polydispersity**2 * sigma2 * t)) * -(polydispersity**-2)
        ),
        thermal={"": _brownian},  # the mean D, which gives the z-average radius of light scattering
        particles=lambda u, sigma2, polydispersity: {"sigma2": sigma2 * _gamma_quantiles(u[0], polydispersity)},
    ),
    Model(
        "nonergodic",
        "diffusion that decays to a plateau of arrested particles",
        (_RATE, _share("arrested_share", (0.2, 0.5))),
        lambda t, sigma2, arrested_share: (1 - arrested_share) * sigma2 * t,
        (_diffusion(),),
        isf=lambda q, t, sigma2, arrested_share: arrested_share + (1 - arrested_share) * _brownian_isf(q, t, sigma2),
        particles=lambda u, sigma2, arrested_share: {"sigma2": np.where(u[0] < arrested_share, 0, sigma2)},
        thermal={"": _brownian},  # of the particles that move
        needs_no_background=True,
    ),
    Model(
        "swimmers",
        "swimmers with Schulz-distributed speeds, among diffusers",
        (
            _RATE,
            Parameter(
                "speed",
                SPEED,
                (0.3, 1.0, 3.0),
                scatter=lambda v: (v["speed_spread"] ** 2 + 0.125) / max(v["motile_share"], 0.01),
            ),
            Parameter(
                "speed_spread",
                Kind(0, 0, (0.05, 0.95)),
                (0.3,),
                scatter=lambda v: (0.5 + 0.1 / v["speed_spread"] ** 2) / max(v["motile_share"], 0.01),
            ),
            _share("motile_share", (0.3, 0.7)),
        ),
        lambda t, sigma2, speed, speed_spread, motile_share: (
            sigma2 * t + 2 / 3 * motile_share * (1 + speed_spread**2) * (speed * t) ** 2
        ),
        (_diffusion(),),
        isf=_swimmers_isf,
        particles=_swimmers_particles,
    ),
    Model("flow", "diffusion in a uniform flow", (_RATE,), _brownian, (_diffusion(),), flows=True),
    Model(
        "confocal",
        "diffusion through a thin focal plane",
        (_RATE, Parameter("axial_time", TIME, (3.0, 15.0, 80.0))),
        _brownian,
        (_diffusion(),),
        isf=lambda q, t, sigma2, axial_time: _brownian_isf(q, t, sigma2) / np.sqrt(1 + t / axial_time),
        thermal={"": _brownian},
        particles=lambda u, sigma2, axial_time: {"sigma2": sigma2, "axial_time": axial_time},
        through_focus=True,
    ),
)
MODELS = {model.name: model for model in _ALL}
