"""The velocity of the whole sample, from the phase between frames: drift turns mode q by −q·v a frame.

The modes are shaped (frame, mode), as a rule with their mean taken off. Step t leads from frame t to t + 1.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import SPREAD_OF_MAD
from aiuq_cli.scattering.modes.appearance import Appearance
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.power import by_frames, frame_power, turns
from aiuq_cli.support.frozen import Frozen

DRIFT_BATCHES = 16
MAX_ROUNDS = 8


class Velocity(NamedTuple):
    """(x, y) in pixel widths a frame."""

    estimate: Array
    error: Array

    @property
    def score(self) -> float:
        return float(np.hypot(*(self.estimate / self.error)))


class Phases(Frozen):
    modes: Array
    steps: Array  # those that are usable
    weights: Array  # of the modes
    grid: Grid
    appearance: Appearance
    spread: tuple[float, float]  # the window's
    threads: int

    @cached_property
    def q(self) -> Array:
        return np.stack([self.grid.qx, self.grid.qy])

    def _cross_spectra(self, modes: Array) -> Array:
        """Of each frame with the next, summed within batches of steps, shaped (batch, mode)."""
        starts = np.linspace(0, len(self.steps), min(DRIFT_BATCHES, len(self.steps)), endpoint=False).astype(int)
        batches = np.split(self.steps, starts[1:])
        return np.array([(modes[steps + 1] * modes[steps].conj()).sum(axis=0) for steps in batches], complex)

    @cached_property
    def _products(self) -> Array:
        return self._cross_spectra(self.modes)

    def covariance(self, velocity: Array) -> Array:
        """Of each mode from one frame to the next, as seen when moving with the sample."""
        return (self._products.sum(axis=0) * np.exp(1j * (velocity @ self.q))).real / len(self.steps)

    def rough(self) -> Velocity:
        """Good for a test of drift, but too fast if the sample is slow. Low q go first, so no phase wraps."""
        q, total, velocity = self.q, self.weights * self._products.sum(axis=0), np.zeros(2)
        rings = len(self.grid.counts)
        for count in (rings // 8, rings // 4, rings // 2, rings, rings):
            stop = self.grid.starts[max(count, 1)]
            curvature = np.linalg.pinv((q[:, :stop] * np.abs(total[:stop])) @ q[:, :stop].T)
            for _ in range(3):
                velocity = velocity - curvature @ (q * (total * np.exp(1j * (velocity @ q))).imag)[:, :stop].sum(axis=1)
        turned = self.weights * self._products * np.exp(1j * (velocity @ q))
        return Velocity(velocity, error_of_sum(np.linalg.pinv((q * turned.real.sum(axis=0)) @ q.T) @ q @ turned.imag.T))

    def _symmetric(self, velocity: Array, times: Array) -> Array:
        """The modes in which no phase is left, on average, at the true velocity.

        The moving sample's spectrum is symmetric about the frequency q·v, whatever its dynamics. Taking off the
        mean image cut the frequency 0 out of one side, so 2 q·v is cut out of the other.
        """
        seen = np.union1d(self.steps, self.steps + 1)
        wave = turns(np.outer(times[seen] - times[seen].mean(), -2 * velocity @ self.q))
        wave -= wave.mean(axis=0)
        conjugate, modes = wave.conj(), self.modes.copy()
        size = np.einsum("tm,tm->m", conjugate, wave).real + 1e-20
        modes[seen] -= wave * (np.einsum("tm,tm->m", conjugate, modes[seen]) / size)
        return modes

    def _imbalance(self, velocity: Array) -> Array:
        """The phase that is left at this velocity, shaped (x and y, batch)."""
        products = self._cross_spectra(self._symmetric(velocity, np.arange(len(self.modes))))
        return self.q @ (self.weights * products * np.exp(1j * (velocity @ self.q))).imag.T

    @staticmethod
    def _root(imbalance: Callable[[Array], Array], rough: Velocity) -> Velocity:
        """By Newton's method."""
        velocity, nudge = rough.estimate, rough.error.max() / 4
        for _ in range(MAX_ROUNDS):
            left = imbalance(velocity)
            slopes = [(imbalance(velocity + step).sum(axis=1) - left.sum(axis=1)) / nudge for step in nudge * np.eye(2)]
            pulls = np.linalg.pinv(np.transpose(slopes)) @ left
            step, error = pulls.sum(axis=1), error_of_sum(pulls)
            velocity = velocity - step / max(1, 4 * np.hypot(*step) / np.hypot(*velocity))
            if (np.abs(step) < error).all():
                break
        return Velocity(velocity, np.maximum(error, np.abs(step)))

    def refined(self, rough: Velocity) -> Velocity:
        """The velocity at which no phase is left."""
        return self._root(self._imbalance, rough)

    def shared_steps(self, velocity: Array) -> tuple[Array, float]:
        """The shift of the whole sample in each step, and the mean square that chance alone would give it.

        N independent particles share 1 / N of their motion, and the rest of it varies from step to step by 1 / √N.
        Where modes are fewer than particles, or noisy, they set the level instead.
        """
        q, root = self.q.astype(np.float32), np.sqrt(self.weights).astype(np.float32)
        turn = np.exp(1j * (velocity @ q)).astype(np.complex64)
        curvature = (q * (self.weights * self.covariance(velocity))) @ q.T
        inverse = np.linalg.pinv(curvature)
        reach = ((inverse @ q) ** 2).sum(axis=0).astype(np.float32)

        def measured(places: Array) -> Array:
            """For each step: its pull, its power, that of it and the next together, and what its modes could shift."""
            steps = self.steps[places[0] : places[-1] + 2]
            before, after = self.modes[steps] * root, self.modes[steps + 1] * (root * turn)
            phases, over_two = (after * before.conj()).imag.copy(), frame_power(after[1:] * turn - before[:-1])
            found = np.c_[phases @ q.T, frame_power(after - before), np.r_[over_two, 0], phases**2 @ reach]
            return found[: len(places)]

        found = np.vstack(by_frames(measured, np.arange(len(self.steps)), self.modes))
        pulls, own, over_two, by_modes = found[:, :2], found[:, 2], found[:-1, 3], found[:, 4].mean()
        shared = -pulls @ inverse
        growth = np.median(over_two) - np.median(own)  # any noise cancels here, and so may most of a gel's motion
        motion = max(min(own.mean() - 2 * self.appearance.noise * self.weights.sum(), 3 * growth), own.mean() / 10)
        variance = (SPREAD_OF_MAD * np.median(np.abs(np.diff(own + (shared * pulls).sum(axis=1))))) ** 2 / 2
        return shared, max(2 * variance / (motion * np.trace(curvature) + 1e-300), by_modes)


def error_of_sum(pulls: Array) -> Array:
    """Of independent batches, which run along the second axis."""
    return np.maximum(pulls.std(axis=1, ddof=1) * np.sqrt(pulls.shape[1]), 1e-12)
