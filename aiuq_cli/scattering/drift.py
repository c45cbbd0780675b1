"""The velocity of the whole sample, from the phase between frames: drift turns mode q by −q·v a frame.

The modes are shaped (frame, mode), with their mean over time taken off. Step t leads from frame t to t + 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.grid import Grid

DRIFT_BATCHES = 16
MAX_ROUNDS = 8


class Velocity(NamedTuple):
    """(x, y) in pixel widths a frame."""

    estimate: Array
    error: Array

    @property
    def score(self) -> float:
        return float(np.hypot(*(self.estimate / self.error)))


@dataclass(frozen=True)
class Phases:
    modes: Array
    steps: Array  # those that are usable
    weights: Array  # of the modes
    grid: Grid

    @cached_property
    def _q(self) -> Array:
        return np.stack([self.grid.qx, self.grid.qy])

    def _cross_spectra(self, modes: Array) -> Array:
        """Of each frame with the next, summed within batches of steps, shaped (batch, mode)."""
        starts = np.linspace(0, len(self.steps), min(DRIFT_BATCHES, len(self.steps)), endpoint=False).astype(int)
        return np.add.reduceat(modes[self.steps + 1] * modes[self.steps].conj(), starts, axis=0).astype(complex)

    @cached_property
    def _products(self) -> Array:
        return self._cross_spectra(self.modes)

    def covariance(self, velocity: Array) -> Array:
        """Of each mode from one frame to the next, as seen when moving with the sample."""
        return (self._products.sum(axis=0) * np.exp(1j * (velocity @ self._q))).real / len(self.steps)

    def rough(self) -> Velocity:
        """Good for a test of drift, but too fast if the sample is slow. Low q go first, so no phase wraps."""
        q, total, velocity = self._q, self.weights * self._products.sum(axis=0), np.zeros(2)
        rings = len(self.grid.counts)
        for count in (rings // 8, rings // 4, rings // 2, rings, rings):
            stop = self.grid.starts[max(count, 1)]
            curvature = np.linalg.pinv((q[:, :stop] * np.abs(total[:stop])) @ q[:, :stop].T)
            for _ in range(3):
                velocity = velocity - curvature @ (q * (total * np.exp(1j * (velocity @ q))).imag)[:, :stop].sum(axis=1)
        turned = self.weights * self._products * np.exp(1j * (velocity @ q))
        return Velocity(velocity, _error(np.linalg.pinv((q * turned.real.sum(axis=0)) @ q.T) @ q @ turned.imag.T))

    def _imbalance(self, velocity: Array) -> Array:
        """The phase that is left at this velocity, shaped (x and y, batch). It averages zero at the true one.

        The moving sample's spectrum is symmetric about the frequency q·v, whatever its dynamics. Taking off the
        mean image cut the frequency 0 out of one side, so 2 q·v is cut out of the other.
        """
        turn, seen = velocity @ self._q, np.union1d(self.steps, self.steps + 1)
        angles = np.outer(seen - seen.mean(), -2 * turn).astype(np.float32)
        wave = np.cos(angles) + 1j * np.sin(angles)
        wave -= wave.mean(axis=0)
        conjugate, modes = wave.conj(), self.modes.copy()
        size = np.einsum("tm,tm->m", conjugate, wave).real + 1e-20
        modes[seen] -= wave * (np.einsum("tm,tm->m", conjugate, modes[seen]) / size)
        return self._q @ (self.weights * self._cross_spectra(modes) * np.exp(1j * turn)).imag.T

    def refined(self, rough: Velocity) -> Velocity:
        """The root of the imbalance, by Newton's method."""
        velocity, nudge = rough.estimate, rough.error.max() / 4
        for _ in range(MAX_ROUNDS):
            imbalance = self._imbalance(velocity)
            slopes = [(self._imbalance(velocity + step) - imbalance).sum(axis=1) / nudge for step in nudge * np.eye(2)]
            pulls = np.linalg.pinv(np.transpose(slopes)) @ imbalance
            step, error = pulls.sum(axis=1), _error(pulls)
            velocity = velocity - step / max(1, 4 * np.hypot(*step) / np.hypot(*velocity))
            if (np.abs(step) < error).all():
                break
        return Velocity(velocity, np.maximum(error, np.abs(step)))


def _error(pulls: Array) -> Array:
    return np.maximum(pulls.std(axis=1, ddof=1) * np.sqrt(pulls.shape[1]), 1e-12)
