"""Fisher scoring inside box bounds, with Levenberg–Marquardt damping."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array

MAX_STEP = 1.5  # parameters are scaled so that a change of 1 is large


@dataclass(frozen=True)
class Point:
    """A log-likelihood at x, with its gradient and Fisher information."""

    x: Array
    value: float
    gradient: Array
    information: Array


@dataclass(frozen=True)
class Optimum:
    point: Point
    converged: bool
    evaluations: int
    recent_gain: float = 0.0  # if it did not converge: over the last quarter of the evaluations, and yet to come


def bounded_step(point: Point, lower: Array, upper: Array, damping: float) -> Array:
    """The scoring step, with each parameter that would leave its box held at the wall."""
    curvature = point.information + damping * np.eye(len(point.x))
    low, high = np.maximum(lower - point.x, -MAX_STEP), np.minimum(upper - point.x, MAX_STEP)
    step = np.zeros_like(point.x)
    free = low < high
    for _ in range(4 * len(step)):  # the primal active-set method, which ends in far fewer rounds
        pull = point.gradient - curvature @ step
        move = np.zeros_like(step)
        move[free] = np.linalg.solve(curvature[np.ix_(free, free)], pull[free])
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where(move != 0, (np.where(move > 0, high, low) - step) / move, np.inf)
        blocking = room.argmin()
        step += min(1.0, room[blocking]) * move
        if room[blocking] < 1:
            step[blocking] = high[blocking] if move[blocking] > 0 else low[blocking]
            free[blocking] = False
            continue
        pull = point.gradient - curvature @ step
        inward = np.where(step <= low, pull, -pull) * (~free & (low < high))
        if inward.max() <= 1e-9:
            break
        free[inward.argmax()] = True
    return step


def maximise(
    evaluate: Callable[[Array], Point],
    start: Array,
    lower: Array,
    upper: Array,
    tolerance: float = 0.01,
    max_evaluations: int = 80,
) -> Optimum:
    """Climb until a step promises less than `tolerance` in log-likelihood.

    `evaluate` raises LinAlgError where the model is not valid. Equal bounds fix a parameter.
    """
    least_damping = 0.1  # keeps parameters that the data do not constrain from wandering
    point, damping = evaluate(np.clip(start, lower, upper)), least_damping
    values = []
    for evaluations in range(1, max_evaluations):
        values.append(point.value)
        step = bounded_step(point, lower, upper, damping)
        slope = point.gradient @ step
        promised = slope - step @ point.information @ step / 2
        if promised < tolerance:
            return Optimum(point, True, evaluations)
        try:
            trial = evaluate(np.clip(point.x + step, lower, upper))
        except LinAlgError:
            trial = None
        gained = trial.value - point.value if trial else -np.inf
        if trial and gained > 0:
            point = trial
        if gained > promised / 2:
            damping = max(damping / 8, least_damping)
        elif not gained > promised / 4:
            damping = max(2 * damping, slope / (step @ step))  # about halves the next step
    return Optimum(point, False, max_evaluations, point.value - values[3 * len(values) // 4] + promised)
