"""Fits of several models to the same rings, so that their likelihoods can be compared."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aiuq_cli.pipeline.estimation import DefaultFit
from aiuq_cli.scattering.estimate.fit import Fit, effective_particles, fit_like
from aiuq_cli.scattering.recording.stage import Following
from aiuq_cli.support.errors import FitError


@dataclass(frozen=True)
class CommonFits[Name]:
    fits: dict[Name, Fit]  # without the models that failed
    follows: Following
    discount: float  # by which the likelihood overstates the data, since modes are not independent
    penalty: float  # BIC's for one parameter: the log of the number of independent displacements


def common_fits[Name](stages: Mapping[Name, DefaultFit]) -> CommonFits[Name]:
    """The model that accounts for the widest span of rings sets that span, the noise and the drift for all."""
    own, failure = {}, None
    for name, stage in stages.items():
        try:
            own[name] = stage.stage.value
        except FitError as error:
            failure = error
    if not own:
        raise failure or FitError("There is no model to compare.")
    leader = min(own.values(), key=lambda one: (-one.fit.setup.span[1], one.fit.noise_levels, one.follows))
    alike = ((name, fit_like(stages[name].problem(leader.follows), one.fit, leader.fit)) for name, one in own.items())
    fits = {name: fit for name, fit in alike if fit}
    likeliest = max(fits, key=lambda name: fits[name].sandwich.point.value)
    problem, fit = stages[likeliest].problem(leader.follows), fits[likeliest]
    penalty = float(np.log(len(problem.rings.frames) * effective_particles(problem, fit)))
    return CommonFits(fits, leader.follows, fit.sandwich.discount, penalty)
