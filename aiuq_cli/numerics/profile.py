"""One end of a profile-likelihood interval for a linear function of the parameters."""

from collections.abc import Callable
from copy import replace
from functools import partial

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Point, maximise

MAX_STRIDE = 4.0
MAX_ROUNDS = 14


def _tethered(evaluate: Callable[[Array], Point], row: Array, target: float, stiffness: float, x: Array) -> Point:
    point, gap = evaluate(x), row @ x - target
    return replace(
        point,
        value=point.value - stiffness * gap**2 / 2,
        gradient=point.gradient - stiffness * gap * row,
        information=point.information + stiffness * np.outer(row, row),
    )


def profile_bound(
    evaluate: Callable[[Array], Point],
    best: Point,
    lower: Array,
    upper: Array,
    row: Array,
    direction: Array,
    guess: float,
    drop: float,
) -> tuple[Array, float]:
    """How far row @ x can rise before the profile log-likelihood falls by `drop`, and the x near there.

    The distance is infinite if the box ends first. `direction` is the change of x for each unit of the rise,
    near the maximum. A stiff spring holds row @ x, so each maximum lies exactly on the profile.
    """
    origin = row @ best.x
    inside, outside = (0.0, 0.0, best.x), None  # (distance, root of the fall over `drop`, x)
    distance = float(np.clip(guess, 0.02, 1.0))
    for _ in range(MAX_ROUNDS):
        if outside and outside[0] - inside[0] < 1e-3:
            break
        stride = distance - inside[0]
        stiffness = 400 * drop / max(stride, 0.02) ** 2
        start = inside[2] + np.clip(direction * stride, -MAX_STRIDE, MAX_STRIDE)
        spring = partial(_tethered, evaluate, row, origin + distance, stiffness)
        point = maximise(spring, start, lower, upper, drop / 300, max_evaluations=30, retreat=inside[2]).point
        reached = row @ point.x - origin
        fall = best.value - point.value - stiffness * (reached - distance) ** 2 / 2
        found = (reached, np.sqrt(max(fall, 0) / drop), point.x)
        if abs(found[1] - 1) < 0.05:
            return point.x, reached / found[1]
        if found[1] > 1:
            outside = found
        elif reached <= distance - stride / 2:
            return point.x, np.inf
        else:
            direction, previous, inside = (point.x - inside[2]) / (reached - inside[0]), inside, found
        if outside:
            share = (1 - inside[1]) / (outside[1] - inside[1])
            direction = (outside[2] - inside[2]) / max(outside[0] - inside[0], 1e-9)
            distance = inside[0] + np.clip(share, 0.1, 0.9) * (outside[0] - inside[0])
        else:
            slope = max((inside[1] - previous[1]) / (inside[0] - previous[0]), 1e-9)
            distance = inside[0] + 1e-3 + min((1 - inside[1]) / slope, 3 * stride, MAX_STRIDE)
    return (outside[2], outside[0]) if outside else (inside[2], np.inf)
