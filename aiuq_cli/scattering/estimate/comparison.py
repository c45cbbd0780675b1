"""Which model the data prefer. All models are fitted to the same rings, with the same model of the noise."""

from copy import replace

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.scoring import maximise
from aiuq_cli.scattering.estimate.fit import Fit
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.rings import Rings
from aiuq_cli.support.frozen import Frozen

TOLERANCE = 0.05  # of the discounted log-likelihood; the last step is then taken on trust


class Evidence(Frozen):
    deviance: float  # −2 log L, which overstates the data by the discount
    complexity: float  # tr(H⁻¹V) over the model's parameters, which stands for their number on that scale
    prediction_error: float  # on held-out frames, over that of predicting no change


def _complexity(fit: Fit, count: int) -> float:
    """Taken with the blur and the noise held, so that it counts the model's own parameters alone."""
    free = fit.sandwich.free.copy()
    free[count : len(free) - fit.sandwich.scores.shape[1]] = False
    return replace(fit.sandwich, free=free).complexity(count)


def _prediction_error(problem: Problem, fit: Fit, early: Rings, late: Rings) -> float:
    """The root mean square error of predicting each late frame's modes from those before, by the early fit."""
    training, likelihood = (fit.setup.likelihood(replace(problem, rings=part)) for part in (early, late))
    try:
        trained = maximise(
            training,
            fit.sandwich.point.x,
            training.layout.lower,
            training.layout.upper,
            TOLERANCE * fit.sandwich.discount,
        )
        errors = likelihood.squared_innovations(trained.ahead)
    except LinAlgError:
        return np.nan
    changes = (
        problem.survey.signal.structure[likelihood.rings.geometry.ring, 0]
        * len(late.frames)
        * likelihood.rings.series
        / 2
    )
    return float(np.sqrt(np.average(errors / changes, weights=likelihood.rings.series)))


def evidence(problem: Problem, fit: Fit, early: Rings, late: Rings) -> Evidence:
    complexity = _complexity(fit, len(problem.model.parameters))
    return Evidence(-2 * fit.sandwich.point.value, complexity, _prediction_error(problem, fit, early, late))
