"""The autocovariance of each ring's series under a model and its terms, with all its derivatives.

The real part of a mode has the autocovariance (A f(q, t) + B [t = 0]) / 4 before any term. See term.py for the steps.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual, through
from aiuq_cli.scattering.likelihood.term import Context, Step, Term, Variables
from aiuq_cli.scattering.likelihood.wavevectors import gamma_rule
from aiuq_cli.support.frozen import Frozen

NOISE, AMPLITUDE = "ring.B", "ring.log A"  # the variables that each ring has of its own


class Autocovariance(Frozen):
    """Each is shaped (ring, lag)."""

    motion: Dual  # f as recorded, of the sample's moving part alone
    isf: Dual  # with whatever else the terms add to it
    noise: Dual  # its autocovariance, which is B at lag 0
    series: Dual


def _own_isf(context: Context, isf: Callable[..., Array], times: Dual, axial: Dual) -> Dual:
    """The mean of a model's own f(√(q² + q_z²), t) over the ring's wavevectors and q_z."""
    nodes = gamma_rule(context.axial_dispersion) if axial.slopes else [(0.0, 1.0)]

    def averaged(t: Array, variance: Array, *theta: Array) -> Array:
        values = context.model.values(theta)

        def along_the_axis(q: Array) -> Array:
            total: Any = 0
            for node, weight in nodes:
                full_q: Array = np.sqrt(q**2 + node * variance)
                total = total + weight * isf(full_q, t, **values)
            return total

        return context.wavevectors.average(along_the_axis)

    return through(averaged, times, axial, *context.theta)


def model_isf(context: Context, times: Dual, axial: Dual) -> Dual:
    """f(q, t) of the model. For Gaussian steps it is exp(−q² MSD / 4) (1 + d ⟨q_z²⟩ MSD / 4)^(−1/d).

    Here d is the dispersion of q_z², which is taken to have a gamma distribution.
    """
    model, wavevectors, geometry = context.model, context.wavevectors, context.rings.geometry
    if model.isf:
        return _own_isf(context, model.isf, times, axial)
    dispersion = context.axial_dispersion
    total = through(lambda t, *theta: model.msd(t, model.values(theta)), times, *context.theta)

    def gaussian(msd: Dual) -> Dual:
        in_plane = wavevectors.isf(msd)
        return in_plane * (1 + dispersion / 4 * axial * total) ** (-1 / dispersion) if axial.slopes else in_plane

    if not (axes := model.axes):
        return gaussian(total)

    def along(direction: Array) -> Dual:
        """Twice the one-dimensional MSD in this direction."""

        def directed(t: Array, *theta: Array) -> Array:
            values = model.values(theta)
            first, second = axes.msds(t, values)
            return first + second + np.cos(2 * (direction[:, None] - values.get("angle", 0))) * (first - second)

        return through(directed, times, *context.theta)

    middle, width = geometry.direction + wavevectors.turn, np.sqrt(geometry.angular_variance)
    return 0.5 * (gaussian(along(middle - width)) + gaussian(along(middle + width)))


def _under_the_window(isf: Dual, context: Context) -> Dual:
    """A sample that moves under the window loses its overlap, less what was restored to its mean image."""
    stage, lags = context.rings.stage, context.lags
    if stage.restored is None:
        return isf * stage.overlap_at(lags)
    pairs = (context.rings.duration - lags).clip(0) * np.where(lags, 2, 1)  # of frames, at each lag
    pairs[-1] += context.rings.duration**2 - pairs.sum()
    in_mean = isf.linear(lambda f: f @ pairs[:, None] / pairs.sum())
    return isf * stage.overlap_at(lags) + in_mean * stage.restored_at(lags)


def neighbours(curve: Array) -> tuple[Array, Array]:
    """c(k + 1) and c(k − 1) of an even function of the lag k, each one lag shorter than it."""
    return curve[..., 1:], np.concatenate([curve[..., 1:2], curve[..., :-2]], axis=-1)


def of_series(curve: Dual, coupling: Array | None) -> Dual:
    """From a mode to its series. Differences that follow a drift v have 2 c(k) − cos(q·v) (c(k + 1) + c(k − 1))."""
    if coupling is None:
        return curve.linear(lambda c: c[..., :-1])

    def differenced(c: Array) -> Array:
        series = np.add(*neighbours(c)) * (-coupling[:, None] / 2)
        series += c[..., :-1]
        return np.add(series, series, out=series)

    return curve.linear(differenced)


def autocovariance(
    context: Context, terms: Sequence[tuple[Term, Variables]], amplitude: Array, noise: Array
) -> Autocovariance:
    """`amplitude` and `noise` are each ring's A and B. The series has fewer lags than the context."""

    def after(step: Step, curve: Dual) -> Dual:
        for term, own in terms:
            curve = term.apply(curve, context, own) if term.step == step else curve
        return curve

    stage = context.rings.stage
    times = context.times = after(Step.TIME, Dual(context.shutter.lag))
    axial = context.axial = after(Step.AXIAL, Dual(0.0))
    motion = after(Step.MOTION, model_isf(context, times, axial)).linear(context.shutter.average)
    motion = context.isf = _under_the_window(motion, context) if len(stage.overlap) > 1 else motion
    isf = context.isf = after(Step.FRAME, motion)
    signal = after(Step.SIGNAL, of_series(isf, stage.coupling))
    at_once, a = 1.0 * (context.lags == 0), amplitude[:, None] / 4
    lasting = after(Step.NOISE, Dual(noise[:, None] * at_once, {NOISE: at_once}))
    series = Dual(a, {AMPLITUDE: a}) * signal + of_series(lasting, stage.coupling) * (1 / 4)
    return Autocovariance(motion, isf, lasting, after(Step.CAMERA, series))
