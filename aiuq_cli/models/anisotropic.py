"""Any model of the MSD, along two axes."""

from copy import replace
from typing import Any

import numpy as np

from aiuq_cli.models.model import ANGLE, Axes, Model, Parameter
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.errors import UsageError

SUFFIXES = {"axes": ("_x", "_y"), "free": ("_major", "_minor")}


def anisotropic(model: Model, kind: str) -> Model:
    """The parameters are those of the first axis, those of the second, and for `free` the first one's angle."""
    if model.isf:
        raise UsageError(f"--anisotropy needs a model of the MSD, and {model.name} is a model of the ISF.")
    axes = Axes(model, SUFFIXES[kind])
    parameters = [
        replace(parameter, name=parameter.name + end, per_time=parameter.per_time and parameter.per_time + end)
        for end in axes.suffixes
        for parameter in model.parameters
    ]
    parameters += [Parameter("angle", ANGLE, (0.0,))] * (kind == "free")
    derived = (
        replace(one, name=one.name + end, source=one.source + end) for end in axes.suffixes for one in model.derived
    )

    def total(t: Array, **values: Any) -> Array:
        return np.add(*axes.msds(t, values))

    roughness = model.roughness
    if roughness is not None:
        roughness = np.pad(np.kron(np.eye(2), roughness), (0, int(kind == "free")))
    return replace(
        model, parameters=tuple(parameters), formula=total, derived=tuple(derived), axes=axes, roughness=roughness
    )
