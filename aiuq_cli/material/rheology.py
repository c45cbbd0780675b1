"""Material properties from the two-dimensional MSD of spheres, by the generalised Stokes–Einstein relation.

    |G*(ω)| = 2 k T / (3π a MSD(t) Γ(1 + α(t))),  ω = 1 / t,  α = d log MSD / d log t

Its phase is π α / 2. The creep compliance is J(t) = 3π a MSD(t) / (2 k T). All units here are SI.
"""

import math

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.units import ZERO_CELSIUS_K
from aiuq_cli.support.errors import UsageError

BOLTZMANN_J_PER_K = 1.380649e-23


def water_viscosity(temperature_k: float) -> float:
    """At one atmosphere, by the correlation of Pátek and co-workers (2009) that IAPWS recommends."""
    if not 253 <= temperature_k <= ZERO_CELSIUS_K + 110:
        raise UsageError(f"Water is not liquid at {temperature_k:g} K. Give --viscosity as a value.")
    terms = ((280.68, -1.9), (511.45, -7.7), (61.131, -19.6), (0.45903, -40.0))
    return 1e-6 * sum(factor * (temperature_k / 300) ** power for factor, power in terms)


def log_viscosity_times_radius(log_msd: Array, lag_s: Array, temperature_k: float) -> Array:
    """Stokes–Einstein: η a = k T / (6π D), with D = MSD / (4 t)."""
    return np.log(2 * BOLTZMANN_J_PER_K * temperature_k * lag_s / (3 * np.pi)) - log_msd


def log_compliance(log_msd: Array, temperature_k: float, radius_m: float) -> Array:
    return log_msd + math.log(3 * math.pi * radius_m / (2 * BOLTZMANN_J_PER_K * temperature_k))


def complex_modulus(log_msd: Array, exponent: Array, temperature_k: float, radius_m: float) -> Array:
    """G' + i G''."""
    log_gamma = np.array([math.lgamma(1 + value) for value in exponent.clip(-0.5, 3)])
    return np.exp(-log_compliance(log_msd, temperature_k, radius_m) - log_gamma + 0.5j * np.pi * exponent)


def log_stiffness(log_plateau: Array, temperature_k: float, dimensions: int) -> Array:
    """Of a harmonic trap. By equipartition ⟨x²⟩ = k T / κ along each axis, and the MSD levels off at twice that."""
    return math.log(2 * dimensions * BOLTZMANN_J_PER_K * temperature_k) - log_plateau
