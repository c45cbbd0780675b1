"""What some models need once their terms are chosen: an order for their axes, or a smoothness for their curve."""

from copy import replace

import numpy as np

from aiuq_cli.scattering.estimate.climbing import climb
from aiuq_cli.scattering.likelihood.likelihood import RingPoint
from aiuq_cli.scattering.likelihood.maximum import Maximum

STIFFNESSES = 4.0 ** np.arange(6)  # of a free curve's prior
SMOOTHING = 2.0  # log-likelihood for each effective parameter: twice Akaike's, which overfits one time in five


def major_axis_first(best: Maximum) -> dict[str, float] | None:
    """The same ellipse, with its longer axis first and its angle between ±90°; or None if it is so already."""
    model, values = best.problem.model, best.values
    if not model.axes or "angle" not in model.names:
        return None
    first, second = model.axes.msds(np.ones(1), model.values(best.x[best.layout.model]))
    if first >= second and abs(values["angle"]) <= np.pi / 2:
        return None
    if first < second:
        for major, minor in ([name + end for end in model.axes.suffixes] for name in model.axes.base.names):
            values[major], values[minor] = values[minor], values[major]
        values["angle"] += np.pi / 2
    values["angle"] = (values["angle"] + np.pi / 2) % np.pi - np.pi / 2
    return values


def with_major_axis_first(best: Maximum) -> Maximum:
    values = major_axis_first(best)
    return (climb(best.problem, best.setup, values, best.sandwich.discount) if values else None) or best


def with_chosen_smoothness(best: Maximum) -> Maximum:
    """Stiffen a free curve as far as the data allow, by an information criterion on the quadratic likelihood.

    The sandwich keeps the weakest prior, so the band does not rest on the smoothness that was chosen.
    """
    problem, setup, sandwich = best.problem, best.setup, best.sandwich
    if problem.model.roughness is None:
        return best
    point, discount, rough = sandwich.point, sandwich.discount, best.likelihood.roughness

    def with_weight(point: RingPoint, old: float, new: float) -> RingPoint:
        return replace(point, information=point.information + (new - old) * rough)

    def criterion(weight: float) -> float:
        trial = replace(sandwich, point=with_weight(point, setup.prior_weight, weight))
        gradient = point.gradient + setup.prior_weight * rough @ point.x
        step = trial.inverse_information @ (gradient - weight * rough @ point.x)
        gain = gradient @ step - step @ with_weight(point, setup.prior_weight, 0).information @ step / 2
        return float(SMOOTHING * trial.complexity(len(problem.model.parameters)) - gain)

    weight = min(discount * STIFFNESSES, key=criterion)
    if not (found := climb(problem, replace(setup, prior_weight=weight), best.values, discount, False)):
        return best
    return replace(found, sandwich=replace(found.sandwich, point=with_weight(found.sandwich.point, weight, discount)))
