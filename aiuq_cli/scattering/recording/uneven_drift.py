"""The velocity of the whole sample from frames at uneven times: a step of length s turns mode q by −q·v s."""

from copy import replace
from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import change_power, power_of, reciprocal, turns
from aiuq_cli.scattering.recording.drift import DRIFT_BATCHES, MAX_ROUNDS, Phases, Velocity, error_of_sum
from aiuq_cli.scattering.recording.registration import usual_shift
from aiuq_cli.scattering.recording.step_sizes import MIN_STEPS, step_sizes
from aiuq_cli.support.errors import FitError

MIN_LIKENESS = 0.1  # the correlation below which a step's phase is too noisy to help, and may have wrapped
CHANCE_FACTOR = 1.25  # the measured level of chance errs high, and seldom low by more than this
MAX_SHAKING = 0.03  # of the motion; less is within the interval
MAX_LONG_SHAKING = 0.25  # the same where phases wrap; two or three fast particles come near it
MIN_SCORE = 3.0  # standard errors by which it must also exceed zero


class UnevenPhases(Phases):
    """Short steps give a first velocity. Following it makes longer steps coherent, and they give a better one."""

    times: Array

    @cached_property
    def _lengths(self) -> Array:
        return np.diff(self.times)[self.steps]

    def _turned(self, modes: Array, velocity: Array) -> Array:
        """The product of each step's two frames as seen from the sample, shaped (step, mode)."""
        products = modes[self.steps + 1] * modes[self.steps].conj()
        return products * turns(np.outer(self._lengths, velocity @ self.q)) if velocity.any() else products

    def covariance(self, velocity: Array) -> Array:
        return self._turned(self.modes, velocity).real.mean(axis=0, dtype=float)

    def _step_weights(self, products: Array) -> Array:
        """ρ / (power (1 − ρ²)), from the correlation ρ of each ring over each octave of steps, times their length."""
        power, weights = power_of(self.modes), np.zeros(products.shape, np.float32)
        octaves = np.log2(self._lengths).astype(int)
        for rows in (octaves == octave for octave in np.unique(octaves)):
            level = self.grid.ring_mean((power[self.steps[rows]] + power[self.steps[rows] + 1]).mean(axis=0) / 2)
            likeness = (self.grid.ring_mean(products[rows].real.mean(axis=0)) * reciprocal(level)).clip(max=0.9999)
            likeness *= likeness > np.maximum(MIN_LIKENESS, MIN_SCORE / np.sqrt(2 * rows.sum() * self.grid.counts))
            weights[rows] = self.grid.per_mode(likeness * reciprocal(level * (1 - likeness**2)))
        return weights * self._lengths[:, None].astype(np.float32)

    def _pulls(self, products: Array, weights: Array) -> Array:
        """The phase that is left, shaped (x and y, batch), in batches of steps that tell equally much."""
        worth = np.cumsum((weights * np.abs(products)) @ self.grid.q2 * self._lengths)
        starts = np.unique(np.searchsorted(worth, np.arange(DRIFT_BATCHES) / DRIFT_BATCHES * worth[-1]))
        starts = starts if len(starts) > DRIFT_BATCHES // 2 else np.arange(len(worth))
        return np.add.reduceat(self.q @ (weights * products.imag).T, starts, axis=1)

    def rough(self) -> Velocity:
        velocity = np.zeros(2)
        for _ in range(MAX_ROUNDS):
            products = self._turned(self.modes, velocity)
            weights = self._step_weights(products)
            curvature = (self.q * (self._lengths @ (weights * products.real))) @ self.q.T
            pulls = np.linalg.pinv(curvature) @ self._pulls(products, weights)
            velocity = velocity - (step := pulls.sum(axis=1))
            if (np.abs(step) < error_of_sum(pulls)).all():
                break
        return Velocity(velocity, error_of_sum(pulls))

    def require_no_shaking(self, velocity: Array) -> None:
        """N independent particles share 1 / N of their motion, and the rest varies from step to step by 1 / √N."""
        if len(self.steps) < MIN_STEPS:
            return
        seen = self.modes * turns(np.outer(self.times, velocity @ self.q))
        found = step_sizes(seen, change_power(seen), self.grid, np.isin(np.arange(len(seen) - 1), self.steps))
        chance = np.mean(np.diff(np.log(found.sizes[np.argsort(self._lengths, kind="stable")])) ** 2) / 2
        chance = max(chance, 0.5 / max(self.appearance.spots, 1))  # the steps of a few swimmers hardly vary
        shared = float(np.mean(found.shifts / (found.shifts + found.sizes)))
        long, _ = usual_shift(replace(self, modes=seen), np.zeros(2))
        if shared > CHANCE_FACTOR * chance + MAX_SHAKING or long > MAX_LONG_SHAKING:
            raise FitError(
                f"The whole sample shakes or wanders, which makes {max(shared - chance, long):.0%} of its motion, and"
                " at uneven times that cannot be taken out. Register the frames first, or choose an even run with"
                " --frames."
            )

    def refined(self, rough: Velocity) -> Velocity:
        """The weights are held, so that the imbalance is smooth in the velocity."""
        weights = self._step_weights(self._turned(self.modes, rough.estimate))

        def imbalance(velocity: Array) -> Array:
            return self._pulls(self._turned(self._symmetric(velocity, self.times), velocity), weights)

        return self._root(imbalance, rough)
