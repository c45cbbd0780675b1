"""The Kalman filter and smoother of a Matérn process in one dimension: exact, and linear in the number of times.

The state is the process and its scaled derivatives. Each recursion over time is an associative product of steps
(Särkkä and García-Fernández, 2021), so it runs as a few operations on whole arrays and not as a loop.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array

_STATIONARY = {1: np.eye(1), 2: np.eye(2), 3: np.array([[3, 0, -1], [0, 1, 0], [-1, 0, 3]]) / 3}

type Steps = tuple[Array, ...]  # each with time as its first axis


def _running(join: Callable[[Steps, Steps], Steps], steps: Steps) -> Steps:
    """Every prefix of the steps, joined. Halving the problem each time keeps the work linear."""
    count = len(steps[0])
    if count == 1:
        return steps
    odd = _running(join, join(tuple(part[:-1:2] for part in steps), tuple(part[1::2] for part in steps)))
    even = join(tuple(part[: (count - 1) // 2] for part in odd), tuple(part[2::2] for part in steps))
    joined = tuple(np.empty_like(part) for part in steps)
    for whole, part, odds, evens in zip(joined, steps, odd, even, strict=True):
        whole[0], whole[1::2], whole[2::2] = part[0], odds, evens
    return joined


def _join_filters(early: Steps, late: Steps) -> Steps:
    """A step is the transition and covariance given its observations, and their information on the state before."""
    (move, spread, known), (next_move, next_spread, next_known) = early, late
    shrink = np.linalg.inv(np.eye(move.shape[-1]) + spread @ next_known)
    carried = next_move @ shrink
    return carried @ move, carried @ spread @ next_move.mT + next_spread, move.mT @ next_known @ shrink @ move + known


def _join_means(early: Steps, late: Steps) -> Steps:
    """x ↦ A x + b."""
    return late[0] @ early[0], late[0] @ early[1] + late[1]


def _join_covariances(early: Steps, late: Steps) -> Steps:
    """P ↦ A P Aᵀ + B."""
    return late[0] @ early[0], late[0] @ early[1] @ late[0].mT + late[1]


def _transitions(steps: Array, order: int) -> Array:
    """exp(F s), where F + I is nilpotent because all of F's eigenvalues are −1."""
    nilpotent = np.eye(order) + np.eye(order, k=1)
    nilpotent[-1] -= [math.comb(order, k) for k in range(order)]
    terms = np.array([np.linalg.matrix_power(nilpotent, k) / math.factorial(k) for k in range(order)])
    return np.tensordot(np.exp(-steps)[:, None] * np.vander(steps, order, increasing=True), terms, 1)


class Kalman:
    """A `Process`. Times may be uneven, repeated and in any order, and an infinite noise marks a missing value."""

    def __init__(self, times: Array, reach: float, noise: Array | float, order: int = 3) -> None:
        self._times, self._reach, self._order = times, reach, order
        self._noise, self._sorting = np.broadcast_to(noise, times.shape), np.argsort(times, kind="stable")
        noise, stationary = self._noise[self._sorting], _STATIONARY[order]
        move = np.zeros((len(times), order, order))
        move[1:] = _transitions(np.diff(times[self._sorting]) * (math.sqrt(2 * order - 1) / reach), order)
        fresh = stationary - move @ stationary @ move.mT
        weight = 1 / (fresh[:, :1, :1] + noise[:, None, None])
        gain, seen = fresh[:, :, :1] * weight, move[:, :1]
        filtered = _running(_join_filters, (move - gain * seen, fresh - gain * fresh[:, :1], seen.mT * seen * weight))[
            1
        ]
        self._ahead = (move @ np.roll(filtered, 1, axis=0) @ move.mT + fresh)[:, :, :1]  # of the state with the value
        variances, self._present = self._ahead[:, 0, 0] + noise, np.isfinite(noise)
        if not (variances > 0).all():
            raise LinAlgError("the covariance is not positive definite")
        self._move, self._precision = move, 1 / variances[:, None, None]
        self._gain = self._ahead * self._precision
        self.logdet = float(np.log(variances[self._present]).sum())

    def _filter(self, values: Array) -> tuple[Array, Array]:
        """Each value's prediction from those before it, and the error of that, shaped (time, 1, series)."""
        values = np.where(self._present[:, None], values[self._sorting], 0)[:, None]
        means = _running(_join_means, (self._move - self._gain * self._move[:, :1], self._gain * values))[1]
        predicted = np.zeros_like(values)
        predicted[1:] = self._move[1:, :1] @ means[:-1]
        return predicted, values - predicted

    def whiten(self, values: Array) -> Array:
        return (self._filter(values)[1] * np.sqrt(self._precision))[:, 0]

    def smooth(self, values: Array) -> tuple[Array, Array]:
        """`predict` at the process's own times, in Bryson and Frazier's form, which inverts no matrix."""
        (predicted, errors), first = self._filter(values), np.eye(self._order)[:, :1]
        back = (np.roll(self._move, -1, axis=0) @ (np.eye(self._order) - self._gain * first.T)).mT[::-1]
        pull = _running(_join_means, (back, (first * self._precision * errors)[::-1]))[1][::-1]
        known = _running(_join_covariances, (back, (first * first.T * self._precision)[::-1]))[1][::-1]
        mean, variance = predicted + self._ahead.mT @ pull, self._ahead[:, :1] - self._ahead.mT @ known @ self._ahead
        place = self._sorting.argsort()
        return mean[place, 0], np.maximum(variance[place, 0, 0], 0)

    def predict(self, values: Array, at: Array) -> tuple[Array, Array]:
        times, noise = np.r_[self._times, at.ravel()], np.r_[self._noise, np.full(len(at), np.inf)]
        mean, variance = Kalman(times, self._reach, noise, self._order).smooth(np.pad(values, ((0, len(at)), (0, 0))))
        return mean[len(values) :], variance[len(values) :]
