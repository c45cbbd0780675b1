"""The model of a scene, with its values in pixels and frames."""

import numpy as np

from aiuq_cli.models.anisotropic import anisotropic
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.models.model import Model
from aiuq_cli.models.scale import Scale
from aiuq_cli.settings.scene import Scene
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.spelling import nearest

FLOW = ("velocity_x", "velocity_y")


class Truth(Frozen):
    model: Model
    stated: dict[str, float]  # in um and s, with the derived quantities
    values: dict[str, float]
    drift: complex  # x + iy
    exposure: float  # a share of the frame interval


def _without_derived(model: Model, given: dict[str, float], interval: float) -> dict[str, float]:
    """D may stand for sigma2, and rho for tau. Each is increasing, so bisection inverts it."""
    given = dict(given)
    for derived in (derived for derived in model.derived if derived.name in given):
        if derived.source in given:
            raise UsageError(f"Set {derived.source} or {derived.name}, not both.")
        target, low, high = given.pop(derived.name), -60.0, 60.0
        for _ in range(60):
            middle = (low + high) / 2
            short = derived.convert(np.exp(middle), interval, 1 if model.axes else 2) < target
            low, high = (middle, high) if short else (low, middle)
        given[derived.source] = float(f"{np.exp(low):.12g}")
    return given


def truth_of(scene: Scene) -> Truth:
    model = MODELS[scene.model] if scene.anisotropy == "none" else anisotropic(MODELS[scene.model], scene.anisotropy)
    given = _without_derived(model, scene.set, scene.frame_interval)
    velocity = [given.pop(name, 0.0) if model.flows else 0.0 for name in FLOW]
    if unknown := [name for name in given if name not in model.names]:
        raise UsageError(f"{model.name} has no parameter {unknown[0]}. {nearest(unknown[0], model.names)}")
    if missing := [name for name in model.names if name not in given]:
        raise UsageError(f"The model {model.name} needs {' '.join(f'--set {name}=VALUE' for name in missing)}.")
    if scene.exposure > scene.frame_interval:
        raise UsageError("--exposure exceeds the frame interval.")
    with np.errstate(all="ignore"):
        stated = np.array(
            [np.log(given[p.name]) if p.kind.logarithmic else given[p.name] / p.kind.factor for p in model.parameters]
        )
        rows, offsets = Scale(scene.pixel_size, scene.frame_interval).conversion(model)
        theta = np.linalg.solve(rows, np.nan_to_num(stated, nan=1e9) - offsets)
    for parameter, value, lower, upper in zip(model.parameters, theta, *model.bounds, strict=True):
        if not lower <= value <= upper:
            raise UsageError(
                f"{parameter.name}={given[parameter.name]:g} is outside what a video of this scale can show."
            )
    given |= {d.name: d.convert(given[d.source], scene.frame_interval, 1 if model.axes else 2) for d in model.derived}
    drift = complex(velocity[0] + scene.drift_x, velocity[1] + scene.drift_y)
    given |= dict(zip(FLOW, (drift.real, drift.imag), strict=True)) if model.flows else {}
    drift *= scene.frame_interval / scene.pixel_size
    return Truth(model, given, model.values(theta), drift, scene.exposure / scene.frame_interval)
