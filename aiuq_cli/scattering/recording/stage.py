"""The path of the whole sample: a steady drift, with any vibration or change of drift on top of it.

Velocities are (x, y) in pixel widths a frame, and step t leads from frame t to frame t + 1.
"""

from copy import replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from msgspec import field

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import mean_over, turns
from aiuq_cli.scattering.recording.smear import Smear
from aiuq_cli.scattering.recording.static_image import StaticImage, static_image
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.frozen import Frozen

SLOW_PERIOD = 32  # frames; at longer periods, a change under the window's slopes looks like the sample's own motion


class Following(IntEnum):
    """Which motion of the whole sample is taken out, if it is found."""

    NOTHING = 0
    DRIFT = 1
    VIBRATION = 2  # and drift


def _path(steps: Array) -> Array:
    return np.pad(steps, ((1, 0), (0, 0))).cumsum(axis=0)


def anchored_steps(steps: Array) -> Array:
    """The steps of the same path from and to its trend, since a vibration that is cut off would seem to drift."""
    count, anchored = max(2, len(steps) // 8), steps.copy()
    for end, inward in ((0, steps[:count]), (-1, steps[: -count - 1 : -1])):
        anchored[end] -= np.polyfit(np.arange(count + 1), _path(inward), 1)[1]
    return anchored


class StagePath(Frozen):
    velocity: Array  # of the steady drift, as measured
    velocity_error: Array
    followed_velocity: Array  # at which the modes are turned; zero if they follow `steps`, or nothing
    faster_velocity: Array  # one standard error beyond that, or beyond a drift too slow to be followed
    steps: Array = field(default_factory=lambda: np.zeros((0, 2)))  # (step, x and y) of an unsteady path, drift and all
    spread: tuple[float, float] = (0, 0)  # the variance by which the window mixes wavevectors
    chance: float = 0.0  # the mean square of the step that independent particles share by chance
    stiff: bool = False  # the sample hardly rearranges, so all of its measured motion is followed
    parts: int = 1  # no lag may be longer than such a part of the video
    smear: Smear | None = None
    decisions: tuple[Decision, ...] = ()

    @property
    def unsteady(self) -> bool:
        return len(self.steps) > 0

    @property
    def followed_speed(self) -> float:
        return float(np.hypot(*self.followed_velocity))

    @property
    def is_followed(self) -> bool:
        return self.unsteady or self.followed_speed > 0

    @property
    def drift_score(self) -> float:
        return float(np.hypot(*(self.velocity / self.velocity_error)))

    def variogram(self, lags: int) -> Array:
        """The mean of dx² and of dy² beyond the steady drift, shaped (lag, x and y), as a valid covariance has it."""
        size = 2 * max(lags, len(self.steps))
        steps = anchored_steps(self.steps)
        power = np.abs(np.fft.rfft(steps - steps.mean(axis=0), size, axis=0)) ** 2
        products = np.fft.irfft(power, size, axis=0)[: lags - 1]
        sums = (2 * products.cumsum(axis=0) - products[0]).cumsum(axis=0)
        return np.pad(sums, ((1, 0), (0, 0))).clip(0) / len(self.steps)

    @cached_property
    def _slow_steps(self) -> Array:
        """The steps by which the lasting part of the image moves under the window, as far as its modes show that.

        That part changes by far more at the window's slopes than by its own motion. So `followed` takes the quick part
        of that change out of the modes, and only the slow part is left for the likelihood to allow for.
        """
        path, drift = _path(self.steps), anchored_steps(self.steps).mean(axis=0)
        path -= np.outer(np.arange(len(path)), drift)
        spectrum = np.fft.rfft(np.r_[path, path[::-1]], axis=0)[: 1 + 2 * len(path) // SLOW_PERIOD]
        return np.diff(np.fft.irfft(spectrum, 2 * len(path), axis=0)[: len(path)], axis=0) + drift

    def shifts(self, lags: int, slow: bool = False) -> Array:
        """The root mean square of the motion under the window, shaped (lag, x and y); one lag if there is none."""
        if not self.unsteady:
            return np.outer(np.arange(lags if self.followed_speed else 1), self.followed_velocity)
        left = replace(self, steps=self._slow_steps) if slow else self
        return np.sqrt(left.variogram(lags) + np.outer(np.arange(lags), anchored_steps(left.steps).mean(axis=0)) ** 2)

    @cached_property
    def _paths(self) -> Array:
        """The path, what it makes the window leak, and the quick part of that, shaped (3, frame, x and y)."""
        paths = np.array([_path(self.steps), _path(self._slow_steps)])
        leaks, slow = np.sin(np.sqrt(self.spread) * (paths - paths.mean(axis=1, keepdims=True)))
        return np.array([paths[0], leaks, leaks - slow], np.float32)

    def followed(
        self, modes: Array, q: Array, steps: Array | None, drawn: bool = True, known: StaticImage | None = None
    ) -> tuple[Array, StaticImage | None]:
        """One ring's modes as seen from the sample, and what stays with the camera, if `steps` are given to find it.

        That is taken out of them. Least squares would take some of the sample's slow motion with it, and a value
        `drawn` within its error does not. It may be `known` from nearly the same path.
        """
        (path, leaks, quick_leaks), q = self._paths, q.astype(np.float32)
        turn = turns(path @ q)
        if self.smear:
            turn *= self.smear.undoing(q)
        seen = modes * turn
        if steps is None:
            return seen, None
        static = known or static_image(seen, turn, leaks, mean_over(modes, steps), steps)
        values = np.ascontiguousarray((static.drawn() if drawn else static.values).T, np.complex64)
        seen -= np.multiply(turn, values[0], out=turn)
        seen -= np.matmul(quick_leaks, values[1:].view(np.float32), out=turn.view(np.float32)).view(np.complex64)
        return seen, static
