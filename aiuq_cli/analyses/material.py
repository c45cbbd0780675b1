"""The material properties of a result: viscosity and moduli given the radius, or the radius given the viscosity."""

from statistics import NormalDist

import numpy as np

from aiuq_cli.analyses.summary import Summary, exponentiated, plain
from aiuq_cli.material import rheology
from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import Bounds
from aiuq_cli.pipeline.record import Record
from aiuq_cli.settings.estimation import Material
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.notices import Notice

PER_DECADE = 8  # frequencies
LOG_M2_PER_UM2 = np.log(1e-12)


def require_calibration(given: Material, scale: Scale) -> None:
    if given.temperature and not (scale.pixel_um and scale.interval_s):
        raise UsageError("Material properties need a calibration. Give --pixel-size and --frame-interval.")


def _widened(bounds: Bounds, half: Array | float) -> Bounds:
    estimate, lower, upper = bounds
    return Bounds(estimate, estimate - np.hypot(estimate - lower, half), estimate + np.hypot(upper - estimate, half))


def _moduli(summary: Summary, temperature: float, radius_m: float, half: float) -> Record:
    supported, curve = summary.lags[summary.supported], summary.uncertainty.curve
    wanted = supported[0] * 10 ** np.arange(0, np.log10(supported[-1] / supported[0]) + 1e-9, 1 / PER_DECADE)
    kept = np.unique(np.searchsorted(summary.lags, wanted.round()))

    def log_msd(theta: Array) -> Array:
        return summary.log_msd(theta)[kept] + LOG_M2_PER_UM2

    def modulus(theta: Array) -> Array:
        return rheology.complex_modulus(log_msd(theta), summary.exponent(theta)[kept], temperature, radius_m)

    size, lags = np.abs(modulus(summary.uncertainty.theta)), summary.lags[kept] * summary.scale.time
    moduli: Record = {"omega": 1 / lags[::-1], "unit": "Pa", "omega_unit": "rad/s"}
    for name, part in (("storage", np.real), ("loss", np.imag)):
        bounds = curve(lambda theta, part=part: part(modulus(theta)) / size)  # type: ignore[misc]
        moduli[name] = {
            end: (size * value)[::-1] for end, value in _widened(bounds, half * bounds.estimate)._asdict().items()
        }
    creep = _widened(curve(lambda theta: rheology.log_compliance(log_msd(theta), temperature, radius_m)), half)
    return {"moduli": moduli, "compliance": {"lag": lags, **exponentiated(creep), "unit": "1/Pa", "lag_unit": "s"}}


def material(summary: Summary, given: Material, level: float) -> tuple[Record, Record, list[Notice]]:
    """Further parameters, further curves, and warnings. The given errors are standard deviations."""
    if not (temperature := given.temperature):
        return {}, {}, []
    critical, place = NormalDist().inv_cdf((1 + level) / 2), summary.best_lag
    by_temperature = 1 / temperature
    if given.radius:
        name, unit, known, relative = "viscosity", "Pa.s", given.radius * 1e-6, given.radius_error / given.radius
    elif isinstance(given.viscosity, float):
        name, unit, known, relative = "radius", "um", given.viscosity * 1e-6, 0.0
    else:
        name, unit, known, relative = "radius", "um", rheology.water_viscosity(temperature) * 1e-6, 0.0
        by_temperature += 100 * np.log(known * 1e6 / rheology.water_viscosity(temperature + 0.01))
    half = critical * np.hypot(relative, by_temperature * given.temperature_error)
    lag = summary.lags[place : place + 1]

    def log_property(theta: Array) -> Array:
        log_msd = summary.log_msd(theta, lag) + LOG_M2_PER_UM2
        return rheology.log_viscosity_times_radius(log_msd, lag * summary.scale.time, temperature) - np.log(known)

    bounds = Bounds(*np.array(_widened(summary.uncertainty.curve(log_property), half))[:, 0])
    notices = []
    exponent = np.array(summary.uncertainty.curve(summary.exponent))[:, place]
    if exponent[1] > 1.05 or exponent[2] < 0.95:
        message = (
            f"The MSD grows as t^{exponent[0]:.2f}, not as t, so the {name} is only the apparent one at a lag of"
            f" {lag[0] * summary.scale.time:.3g} s; use the moduli instead."
        )
        notices.append(Notice("not_newtonian", message))
    curves = _moduli(summary, temperature, known, half) if given.radius else {}
    return {name: plain(exponentiated(bounds)) | {"unit": unit}}, plain(curves), notices
