"""One climb of the likelihood, from a start to the maximum and its sandwich."""

from dataclasses import replace

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Optimum, maximise
from aiuq_cli.scattering.estimate.problem import Problem, Setup
from aiuq_cli.scattering.estimate.sandwich import Sandwich
from aiuq_cli.scattering.likelihood.covariance import Wavevectors
from aiuq_cli.scattering.likelihood.likelihood import Likelihood

ROUGH = 20.0  # a tolerance in log-likelihood that is enough to fix the slope of A(q)

type Climbed = tuple[Setup, Sandwich]


def _amplitude_slopes(likelihood: Likelihood, optimum: Optimum) -> tuple[Array, Array | float]:
    """d log A / dq and, between sectors, by angle: from a local fit through the rings whose A is known."""
    rings, count = likelihood.rings, len(likelihood.rings.q)
    known, offsets = optimum.point.information.diagonal()[-count:], rings.q - rings.q[:, None]
    weights = np.exp(-((offsets / (1.5 * np.diff(rings.edges))) ** 2) / 2) / (1 / (known + 1e-9) + 0.01)
    terms, turns = [np.ones_like(offsets), offsets], 2 * (rings.direction - rings.direction[:, None])
    if likelihood.model.axes:
        terms += [np.sin(turns) / 2, np.cos(turns) - 1, offsets * (np.cos(turns) - 1)]
    design = np.stack(terms, axis=-1) * np.sqrt(weights)[..., None]
    slopes = (np.linalg.pinv(design) * np.sqrt(weights)[:, None]) @ optimum.point.x[-count:]
    return slopes[:, 1], slopes[:, 2] if likelihood.model.axes else 0.0


def climb(problem: Problem, setup: Setup, start: Array, remix: bool = True) -> Climbed | None:
    """None if the climb does not converge. With `remix`, a rough climb first fixes the wavevectors."""
    try:
        likelihood = setup.likelihood(problem)
        if remix:
            rough = maximise(likelihood, start, setup.lower, setup.upper, ROUGH, max_evaluations=20)
            mixed = Wavevectors.mixed(likelihood.rings, *_amplitude_slopes(likelihood, rough))
            setup, start = replace(setup, wavevectors=mixed), rough.point.x
            likelihood = setup.likelihood(problem)
        optimum = maximise(likelihood, start, setup.lower, setup.upper)
    except LinAlgError:
        return None
    x = optimum.point.x
    is_amplitude = np.arange(len(x)) >= likelihood.noise_terms.stop
    free = (setup.lower < x) & ((x < setup.upper) | is_amplitude)  # a ceiling bounds A, but does not measure it
    free[: likelihood.shared] = True
    sandwich = Sandwich.at(likelihood, x, free)
    return (setup, sandwich) if optimum.converged or optimum.recent_gain < 0.1 * sandwich.discount else None
