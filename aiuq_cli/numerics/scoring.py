"""Fisher scoring inside box bounds, with Levenberg–Marquardt damping.

A straight step along a curved ridge ends beside it. Such a step is corrected from where it ends, not refused.

x may have a leading axis of independent problems, which are then solved together, each with its own damping.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import astuple
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.frozen import Frozen

MAX_STEP = 1.5  # parameters are scaled so that a change of 1 is large
CORRECTIONS = 2  # of one step
ACROSS = 4.0  # a correction's damping over the curvature along the step, so that it hardly moves along the ridge
LEAST_DAMPING = 0.1  # keeps parameters that the data do not constrain from wandering


class Point(Frozen):
    """A log-likelihood at x, with its gradient and Fisher information."""

    x: Array
    value: Any  # one for each problem
    gradient: Array
    information: Array

    def after(self, step: Array) -> Array:
        """Where a step leads. It may bend, if the likelihood is nearer to a parabola along another path."""
        return self.x + step


class Optimum(Frozen):
    point: Point
    ahead: Array  # x after the step that was too small to be worth a check
    converged: bool
    recent_gain: float  # yet to come, and if it did not converge, also that of the last quarter of the evaluations


@np.errstate(over="ignore")  # a move that is next to nothing has infinite room
def bounded_step(point: Point, lower: Array, upper: Array, damping: Array | float) -> Array:
    """The scoring step, with each parameter that would leave its box held at the wall."""
    identity = np.eye(size := point.x.shape[-1])
    curvature, places = point.information + np.multiply.outer(damping, identity), np.arange(size)
    low, high = np.maximum(lower - point.x, -MAX_STEP), np.minimum(upper - point.x, MAX_STEP)
    step, pull, free = np.zeros_like(point.x), point.gradient, low < high
    for _ in range(4 * size):  # the primal active-set method, which ends in far fewer rounds
        system = np.where(free[..., None] & free[..., None, :], curvature, identity)
        move = np.linalg.solve(system, (pull * free)[..., None])[..., 0]
        wall = np.where(move > 0, high, low)
        room = np.divide(wall - step, move, out=np.full_like(move, np.inf), where=move != 0)
        share = room.min(axis=-1, keepdims=True, initial=1)
        blocking = (places == room.argmin(axis=-1, keepdims=True)) & (share < 1)
        step = np.where(blocking, wall, step + share * move)
        pull = point.gradient - np.matvec(curvature, step)
        inward = np.where(step <= low, pull, -pull) * (~free & (low < high) & (share == 1))
        changing = blocking | ((places == inward.argmax(axis=-1, keepdims=True)) & (inward > 1e-9))
        if not changing.any():
            break
        free = free ^ changing
    return step


def _end_of(point: Point, step: Array, lower: Array, upper: Array) -> Array:
    """What a step holds at a wall stays there, however the step bends."""
    return np.where(step >= upper - point.x, upper, np.clip(point.after(step), lower, upper))


def _attempt(evaluate: Callable[[Array], Point], x: Array) -> Point | None:
    try:
        return evaluate(x)
    except LinAlgError:
        return None


def _better(point: Point, trial: Point, accepted: Array) -> Point:
    """The trial for the problems that accept it."""
    if accepted.all() or not accepted.any():
        return trial if accepted.all() else point
    pairs = zip(astuple(trial), astuple(point), strict=True)
    return Point(*(np.where(accepted, new.T, old.T).T for new, old in pairs))


def _planned(point: Point, lower: Array, upper: Array, damping: Array) -> tuple[Array, Array, Array]:
    """The step, the rise that it promises, and the curvature along it."""
    step = bounded_step(point, lower, upper, damping)
    slope = np.vecdot(point.gradient, step)
    promised = slope - np.vecdot(step, np.matvec(point.information, step)) / 2
    return step, promised, slope / (np.vecdot(step, step) + 1e-300)


def promise(point: Point, lower: Array, upper: Array) -> float:
    """The rise that one more step is expected to give."""
    return float(_planned(point, lower, upper, np.array(LEAST_DAMPING))[1])


def maximise(
    evaluate: Callable[[Array], Point],
    start: Array,
    lower: Array,
    upper: Array,
    tolerance: float = 0.01,
    max_evaluations: int = 80,
    retreat: Array | None = None,
) -> Optimum:
    """Climb until a step promises less than `tolerance` in log-likelihood. Equal bounds fix a parameter.

    `evaluate` raises LinAlgError where the model is not valid, and such a step is refused. If the start is such a
    point, the climb starts from `retreat`.
    """
    first = _attempt(evaluate, np.clip(start, lower, upper)) if retreat is not None else None
    point = first or evaluate(np.clip(start if retreat is None else retreat, lower, upper))
    damping, values = np.full(point.x.shape[:-1], LEAST_DAMPING), [point.value]

    def stepped(origin: Point, step: Array) -> Point | None:
        values.append(point.value)
        return _attempt(evaluate, _end_of(origin, step, lower, upper))

    while True:
        step, promised, curvature = _planned(point, lower, upper, damping)
        if (promised < tolerance).all():
            return Optimum(point, _end_of(point, step, lower, upper), True, np.max(promised))
        if len(values) >= max_evaluations:
            return Optimum(point, point.x, False, np.max(point.value - values[3 * len(values) // 4] + promised))
        trial = stepped(point, step)
        for _ in range(CORRECTIONS):
            if not trial or not (short := trial.value - point.value < promised / 4).any():
                break
            back, regained, _ = _planned(trial, lower, upper, np.maximum(ACROSS * curvature, damping))
            if not (worth := short & (trial.value + regained - point.value > promised / 4)).any():
                break
            corrected = stepped(trial, back * worth[..., None]) or trial
            if not (improved := np.asarray(corrected.value > trial.value)).any():
                break
            trial = _better(trial, corrected, improved)
        gained = np.asarray(trial.value - point.value if trial else -np.inf)
        point = _better(point, trial or point, gained > 0)
        damping = np.where(gained > promised / 4, damping, np.maximum(2 * damping, curvature))  # about halves the step
        eased: Array = np.maximum(damping / 8, LEAST_DAMPING)
        damping = np.where(gained > promised / 2, eased, damping)
