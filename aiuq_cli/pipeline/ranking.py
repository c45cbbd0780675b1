"""Fits of several models to the same rings, so that their likelihoods can be compared."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from aiuq_cli.pipeline.estimation import DefaultFit, Fitted
from aiuq_cli.pipeline.surveys import View
from aiuq_cli.scattering.estimate.fit import Fit, Sketch, fit_like, sketch
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

PARAMETER_COST = 4.0  # of the discounted log-likelihood: about what BIC charges


class CommonFits[Name](Frozen):
    fits: dict[Name, Fit]  # without the models that failed
    view: View
    discount: float  # by which the likelihood overstates the data, since modes are not independent
    penalty: float  # BIC's for one parameter: the log of the number of independent displacements


def _own_fits[Name](stages: Mapping[Name, DefaultFit]) -> tuple[dict[Name, Fitted], dict[Name, Sketch], float]:
    """Choosing terms is slow, above all for a wrong model. So only the first model and the likeliest choose theirs.

    The last result is what a parameter costs in log-likelihood.
    """
    own: dict[Name, Fitted] = {}
    failure = FitError("There is no model to compare.")
    for name, stage in stages.items():
        try:
            own[name] = first = stage.stage.value
            break
        except FitError as error:
            failure = error
    else:
        raise failure
    others = {other: sketch(stage.problem(first.view), first.fit) for other, stage in stages.items()}
    sketches = {other: found for other, found in others.items() if found}
    cost = first.fit.sandwich.discount * PARAMETER_COST
    best = max(sketches, key=lambda one: sketches[one].value - cost * len(stages[one].model.names), default=name)
    with suppress(FitError):
        own[best] = stages[best].stage.value
    return own, sketches, cost


def common_fits[Name](stages: Mapping[Name, DefaultFit]) -> CommonFits[Name]:
    """The model that accounts for the widest span of rings sets that span, the terms and the drift for all."""
    own, sketches, cost = _own_fits(stages)

    def rank(name: Name) -> tuple[bool, int, View, float]:
        """Terms are paid for, or a simple model could buy with them what another has of its own."""
        fit, point = own[name].fit, own[name].fit.sandwich.point
        return fit.model_is_wrong, -fit.setup.span[1], own[name].view, cost * len(point.x) - point.value

    leading = min(own, key=rank)
    leader, fits = own[leading], {}
    shared = leader.fit.maximum(stages[leading].problem(leader.view))
    for name, stage in stages.items():
        if name == leading:
            fits[name] = leader.fit
        elif name in own or name in sketches:
            problem = stage.problem(leader.view)
            start = (
                own[name].fit.maximum(stage.problem(own[name].view)).values if name in own else sketches[name].values
            )
            if fit := fit_like(problem, start, shared, leader.fit.decisions):
                fits[name] = fit
    likeliest = max(fits, key=lambda name: fits[name].sandwich.point.value)
    problem, fit = stages[likeliest].problem(leader.view), fits[likeliest]
    penalty = float(np.log(len(problem.rings.frames) * fit.maximum(problem).effective_particles))
    return CommonFits(fits, leader.view, fit.sandwich.discount, penalty)
