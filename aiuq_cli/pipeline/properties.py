"""Material properties from the thermal part of the motion: viscosity, moduli, particle radius and trap stiffness."""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from aiuq_cli.material import rheology
from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import Bounds
from aiuq_cli.pipeline.summary import Summary, exponentiated, local_exponent
from aiuq_cli.results.curves import Curve, Moduli
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.settings.estimation import Material
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.notices import Notice

PER_DECADE = 8  # frequencies
M_PER_UM = 1e-6
NEWTONIAN = (0.95, 1.05)  # exponents of the MSD at which a viscosity changes by about 10 % over a decade of lags

type LogMsd = Callable[[Array, Array], Array]  # from the fitted parameters and lags in frames to log (MSD / m²)


class Properties(NamedTuple):
    parameters: dict[str, Estimate]
    curves: dict[str, Moduli | Curve]
    notices: list[Notice]


def require_calibration(given: Material, scale: Scale) -> None:
    """A stiffness needs only the pixel size."""
    if given.temperature and not (scale.pixel_um and (scale.interval_s or not (given.radius or given.viscosity))):
        raise UsageError("Material properties need a calibration. Give --pixel-size and --frame-interval.")


def _widened(bounds: Bounds, half: Array | float) -> Bounds:
    estimate, lower, upper = bounds
    return Bounds(estimate, estimate - np.hypot(estimate - lower, half), estimate + np.hypot(upper - estimate, half))


def _moduli(
    summary: Summary, log_msd: LogMsd, temperature: float, radius_m: float, half: float
) -> dict[str, Moduli | Curve]:
    """`half` is the half-width that the errors of the radius and the temperature give a logarithm."""
    supported, curve = summary.lags[summary.supported], summary.uncertainty.curve
    wanted = supported[0] * 10 ** np.arange(0, np.log10(supported[-1] / supported[0]) + 1e-9, 1 / PER_DECADE)
    lags = summary.lags[np.unique(np.searchsorted(summary.lags, wanted.round()))]

    def modulus(theta: Array) -> Array:
        return rheology.complex_modulus(
            log_msd(theta, lags), local_exponent(log_msd, theta, lags), temperature, radius_m
        )

    size, times = np.abs(modulus(summary.uncertainty.theta)), lags * summary.scale.time

    def band(part: Callable[[Array], Array]) -> Band:
        bounds = curve(lambda theta: part(modulus(theta)) / size)
        bounds = _widened(bounds, half * bounds.estimate)
        # No passive sample has a negative modulus. One that is fitted so is all error, which could as well be upward.
        return (
            Band(*bounds._replace(upper=np.maximum(bounds.upper, -bounds.estimate)))
            .scaled(size)
            .at(slice(None, None, -1))
        )

    creep = _widened(curve(lambda theta: rheology.log_compliance(log_msd(theta, lags), temperature, radius_m)), half)
    return {
        "moduli": Moduli(
            omega=1 / times[::-1], unit="Pa", omega_unit="rad/s", storage=band(np.real), loss=band(np.imag)
        ),
        "compliance": Curve(lag=times, **exponentiated(creep)._asdict(), unit="1/Pa", lag_unit="s"),
    }


def _stiffness(summary: Summary, temperature: float, half: float) -> dict[str, Estimate]:
    """Of each trap of the model: one, or one along each axis."""
    model, found = summary.model, {}
    for suffix in (model.axes.suffixes if model.axes else ("",)) if model.trap else ():
        plateau = np.log(np.array(summary.parameters[f"{model.trap}{suffix}"][:3], float) * M_PER_UM**2)
        logs = rheology.log_stiffness(plateau, temperature, dimensions=1 if model.axes else 2) - np.log(M_PER_UM)
        estimate, upper, lower = logs  # a small plateau is a stiff trap; 1 pN/µm is 1e-6 N/m
        ends = _widened(Bounds(estimate, lower, upper), half) if np.isfinite(estimate) else (estimate, lower, upper)
        found[f"stiffness{suffix}"] = Estimate.of(np.exp(ends), "pN/um")
    return found


def _in_metres(summary: Summary, formula: Callable[..., Any]) -> LogMsd:
    def log_msd(theta: Array, lags: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.log(formula(lags, **summary.model.values(theta)) * (summary.scale.length * M_PER_UM) ** 2)

    return log_msd


def material(summary: Summary, given: Material, level: float) -> Properties:
    """By the Stokes–Einstein relation, the viscosity given the radius or the radius given the viscosity.

    Both are taken at the lag where the MSD is best known. The given errors are standard deviations.
    """
    found, model = Properties({}, {}, []), summary.model
    if not (temperature := given.temperature):
        return found
    critical, by_temperature = NormalDist().inv_cdf((1 + level) / 2), 1 / temperature
    if given.radius:
        name, unit, known, relative = "viscosity", "Pa.s", given.radius * M_PER_UM, given.radius_error / given.radius
    elif isinstance(given.viscosity, float):
        name, unit, known, relative = "radius", "um", given.viscosity * M_PER_UM, 0.0
    elif given.viscosity:
        water = rheology.water_viscosity(temperature)
        name, unit, known, relative = "radius", "um", water * M_PER_UM, 0.0
        by_temperature += 100 * np.log(water / rheology.water_viscosity(temperature + 0.01))
    else:
        half = critical * by_temperature * given.temperature_error
        return Properties(_stiffness(summary, temperature, half), {}, [])
    half, curve = critical * np.hypot(relative, by_temperature * given.temperature_error), summary.uncertainty.curve
    lag = summary.lags[[summary.best_lag]]

    def log_property(log_msd: LogMsd, theta: Array) -> Array:
        lag_s = lag * summary.scale.time
        return rheology.log_viscosity_times_radius(log_msd(theta, lag), lag_s, temperature) - np.log(known)

    if not model.thermal_msds:
        message = (
            f"No {name} is given, because the model {model.name} does not tell which part of the motion is thermal;"
            " for passive particles, fit bm, free, polydisperse or two_populations."
        )
        found.notices.append(Notice("not_thermal", message))
    for suffix, formula in model.thermal_msds.items():
        log_msd = _in_metres(summary, formula)
        bounds = _widened(curve(partial(log_property, log_msd)), half)
        found.parameters[name + suffix] = exponentiated(bounds).estimates(unit)[0]
        exponent, lowest, highest = np.ravel(curve(partial(local_exponent, log_msd, lags=lag)))
        if highest < NEWTONIAN[0] or lowest > NEWTONIAN[1]:
            message = (
                f"The MSD grows as t^{exponent:.2f}, not as t, so the {name} is only the apparent one at a lag of"
                f" {lag[0] * summary.scale.time:.3g} s; use the moduli instead."
            )
            found.notices.append(Notice("not_newtonian", message))
        if given.radius and not suffix:  # one material has one pair of moduli
            found.curves.update(_moduli(summary, log_msd, temperature, known, half))
    return found
