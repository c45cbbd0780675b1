"""The one likelihood: a sum over rings and time segments of Gaussian blocks, Toeplitz for even frames."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from aiuq_cli.models.model import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dense import DenseGaussian
from aiuq_cli.numerics.dual import Dual
from aiuq_cli.numerics.prediction import levinson
from aiuq_cli.numerics.scoring import Point
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.numerics.toeplitz import Evaluation, innovation_scores, run_scores
from aiuq_cli.scattering.likelihood.autocovariance import AMPLITUDE, NOISE, Autocovariance, autocovariance
from aiuq_cli.scattering.likelihood.layout import Layout, key
from aiuq_cli.scattering.likelihood.rings import Rings, RingSlice
from aiuq_cli.scattering.likelihood.segments import decimate_autocovariance
from aiuq_cli.scattering.likelihood.shutter import Shutter
from aiuq_cli.scattering.likelihood.term import Context, NoiseTerm, Term
from aiuq_cli.scattering.likelihood.uneven import UnevenSegments
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors
from aiuq_cli.support.frozen import Frozen

LINEAR_STEP = (-0.9, 1.5)  # shares of A, between which a step is taken as it was planned
BATCHES = 32  # runs of neighbouring frames, whose sums absorb what dependence is left between frames
MAX_BY_TIME = 200  # past this length, a lone segment's scores are found by the batch, in n² steps and not n³


def linear_bend(share: Array) -> Array:
    """What a step of log A must gain if it is to change A itself by this share."""
    return np.log1p(linear := share.clip(*LINEAR_STEP)) - linear


class RingPoint(Point):
    """A point with each ring's share of it, along the likelihood's `coordinates`."""

    ring_information: Array  # (ring, coordinate, coordinate)
    jacobian: Array  # (ring, coordinate, entry of x)
    shared: int  # the entries of x before the noise
    amplitudes: int  # and before the first log A

    def after(self, step: Array) -> Array:
        """The covariance is linear in A, so A steps as such, except as far as it makes up for a change of the MSD."""
        own, x = slice(self.amplitudes, None), self.x + step
        following = self.information[own, : self.shared] @ step[: self.shared]
        rest = step[own] + following / (self.information.diagonal()[own] + 1e-300)
        x[own] += linear_bend(rest)
        return x


class Likelihood(Frozen):
    rings: Rings
    model: Model
    wavevectors: Wavevectors
    terms: tuple[Term, ...]
    amplitudes: Array  # see Layout; with no rings in it, A is the published |2 × power − B|
    prior_weight: float = 1.0  # of the model's roughness; it offsets how far the likelihood overstates the data
    probes: tuple[
        Term, ...
    ] = ()  # terms that stay at their start, where they do nothing, and are tested by their score
    informed: bool = True  # False leaves the information at zero, which saves half the time
    threads: int = 1

    @cached_property
    def noise_term(self) -> NoiseTerm:
        return next(term for term in self.terms if isinstance(term, NoiseTerm))

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.model, self.terms, self.noise_term, self.amplitudes)

    @cached_property
    def _probe_values(self) -> dict[str, float]:
        return {key(term, one.name): one.start for term in self.probes for one in term.unknowns}

    @cached_property
    def coordinates(self) -> tuple[str, ...]:
        """The variables on which one ring's autocovariance depends."""
        return *self.layout.names[self.layout.shared], *self._probe_values, NOISE, AMPLITUDE

    @cached_property
    def _lags(self) -> Array:
        if self.rings.uneven_lags is not None:
            return self.rings.uneven_lags
        return np.arange(self.rings.longest_lag + 2 + sum(term.reach for term in self.terms))

    @cached_property
    def _shutter(self) -> Shutter:
        return Shutter.at(self._lags) if self.rings.uneven else Shutter.make(len(self._lags), self.model.smooth)

    def at_lags(self, curve: Array, lags: Array) -> Array:
        """One of the autocovariance's curves, shaped (ring, lag), at these lags. It is flat past its end."""
        return np.array([np.interp(lags, self._lags[: len(row)], row) for row in curve])

    def noise(self, x: Array) -> Array:
        """B of each ring."""
        return self.noise_term.basis @ x[self.layout.noise]

    def amplitude(self, x: Array) -> Array:
        """A of each ring."""
        if self.amplitudes.size:
            return np.exp(x[self.layout.amplitude])
        return np.abs(2 * self.rings.power - self.noise(x)) + 1e-12 * self.rings.power

    def autocovariance(self, x: Array, by_model: bool = True, part: RingSlice | None = None) -> Autocovariance:
        """Unless `by_model`, it lacks the derivatives by the model's parameters, which take most of the time."""
        values = self.layout.named(x) | self._probe_values
        variables = {name: Dual.variable(name, np.float64(values[name])) for name in self.coordinates[:-2]}
        theta = [variables[name] if by_model else Dual(variables[name].value) for name in self.model.names]
        rows, rings = part or (slice(None), self.rings)
        context = Context(rings, rows, self.wavevectors[rows], self._shutter, self.model, theta, self._lags)
        terms = [
            (term, {one.name: variables[key(term, one.name)] for one in term.unknowns})
            for term in (*self.terms, *self.probes)
        ]
        return autocovariance(context, terms, self.amplitude(x)[rows], self.noise(x)[rows])

    def _curves(self, x: Array, part: RingSlice | None = None) -> Array:
        """The autocovariance and then its derivatives, shaped (curve, ring, lag)."""
        return self.autocovariance(x, part=part).series.stack(self.coordinates)

    def _levels(self, curves: Array) -> list[Array]:
        """The curves at each level of decimation."""
        levels = [curves]
        for _ in range(max((part.level for part in self.rings.segments), default=0)):
            levels.append(decimate_autocovariance(levels[-1]))
        return levels

    def _dense(self, rings: Rings, curves: Array) -> Iterator[tuple[UnevenSegments, slice, DenseGaussian, Array]]:
        """For uneven frames, a few blocks at a time: which they are, their Gaussian, and its directions."""
        for part in rings.uneven:
            for found in part.gaussians(curves, self._lags[:-1], rings.series):
                yield part, *found

    def jacobian(self, x: Array) -> Array:
        """Of the coordinates by x, shaped (ring, coordinate, entry of x)."""
        layout, basis = self.layout, self.noise_term.basis
        jacobian = np.zeros((len(self.rings), len(self.coordinates), len(x)))
        by_noise, by_amplitude = (jacobian[:, self.coordinates.index(name)] for name in (NOISE, AMPLITUDE))
        jacobian[:, layout.shared, layout.shared] = np.eye(layout.shared.stop)
        by_noise[:, layout.noise] = basis
        if self.amplitudes.size:
            by_amplitude[:, layout.amplitude] = np.eye(len(self.rings))
        else:
            sign = np.sign(self.noise(x) - 2 * self.rings.power)
            by_amplitude[:, layout.noise] = (sign / self.amplitude(x))[:, None] * basis
        return jacobian

    def __call__(self, x: Array) -> RingPoint:
        return self._point(x, *self._by_parts(x, self._evaluated))

    def with_batch_scores(self, x: Array) -> tuple[RingPoint, Array]:
        evaluations, scores = self._by_parts(x, self._evaluated, self._batch_scores)
        return self._point(x, evaluations), np.hstack(scores)

    def batch_scores(self, x: Array) -> Array:
        """The share of the gradient that each batch of frames gives, shaped (batch, ring, coordinate)."""
        return np.hstack(*self._by_parts(x, self._batch_scores))

    def _by_parts(self, x: Array, *jobs: Callable[[Rings, list[Array], int], Any]) -> Iterator[Sequence[Any]]:
        """For each job, what it gives on each part of the rings."""
        parts = self.rings.parts or [RingSlice(slice(None), self.rings)]
        together = min(self.threads, len(parts))

        @np.errstate(all="ignore")  # a formula that overflows ends as LinAlgError, and the step is refused
        def work(part: RingSlice) -> list[Any]:
            levels = self._levels(self._curves(x, part))
            return [job(part.rings, levels, self.threads // together) for job in jobs]

        return zip(*threaded_map(work, parts, together), strict=True)

    def _evaluated(self, rings: Rings, levels: list[Array], threads: int) -> Evaluation:
        value, gradient = np.zeros(len(rings)), np.zeros((len(rings), len(self.coordinates)))
        information = np.zeros((*gradient.shape, len(self.coordinates)))
        for bundle in rings.bundles:
            found = bundle.evaluated(levels, self.informed, threads)
            value += found.value
            gradient += found.gradient
            information += found.information
        for uneven, _, dense, directions in self._dense(rings, levels[0]):
            value -= uneven.sign * dense.deviance().sum(axis=1) / 2
            gradient += uneven.sign * dense.gradient(directions).sum(axis=2).T
            if self.informed:
                information += uneven.sign * dense.information(directions).sum(axis=1)
        return Evaluation(value, gradient, information)

    @np.errstate(all="ignore")
    def _point(self, x: Array, parts: Sequence[Evaluation]) -> RingPoint:
        (values, gradient, information), jacobian = map(np.concatenate, zip(*parts, strict=True)), self.jacobian(x)
        total, flat = self._total(information, jacobian), jacobian.reshape(-1, len(x))
        prior, offset = self.prior_precision, x - np.where(self.layout.prior_precision > 0, self.layout.start, 0)
        value, slope = values.sum() - offset @ prior @ offset / 2, gradient.ravel() @ flat - prior @ offset
        return RingPoint(
            x, value, slope, total + prior, information, jacobian, self.layout.shared.stop, self.layout.amplitude.start
        )

    def _total(self, information: Array, jacobian: Array) -> Array:
        """Σ JᵀIJ over the rings. Each log A in x belongs to one ring, where it is the last coordinate."""
        own, size = self.layout.amplitude, jacobian.shape[2]
        total, common = np.zeros((size, size)), slice(own.start)
        weighted = information @ jacobian[..., common]
        total[common, common] = np.tensordot(jacobian[..., common], weighted, ([0, 1], [0, 1]))
        if self.amplitudes.size:
            total[own, common], total[common, own] = weighted[:, -1], weighted[:, -1].T
            total[own, own] = np.diag(information[:, -1, -1])
        return total

    @cached_property
    def roughness(self) -> Array:
        """The model's prior precision over x, at a weight of one."""
        own = np.zeros((0, 0)) if self.model.roughness is None else self.model.roughness
        return np.pad(own, (0, len(self.layout.names) - len(own)))

    @cached_property
    def prior_precision(self) -> Array:
        return self.prior_weight * self.roughness + np.diag(self.layout.prior_precision)

    def _batch_scores(self, rings: Rings, levels: list[Array], threads: int) -> Array:
        frames = rings.frames
        scores = np.zeros((min(BATCHES, len(frames)), len(rings), len(self.coordinates)))
        for part in rings.segments:
            batch = np.searchsorted(frames, part.frames.ravel()) * len(scores) // len(frames)
            if part.length <= MAX_BY_TIME or part.counts.sum() > 1:
                series = np.outer(rings.series, part.counts)
                shares = innovation_scores(part.cut(levels), part.sums, series, threads)
            else:
                ends = np.flatnonzero(np.diff(batch, append=-1)) + 1
                shares = run_scores(part.cut(levels), part.folded, rings.series, ends)
                batch = batch[ends - 1]
            membership = batch == np.arange(len(scores))[:, None]
            scores += part.sign * (membership @ shares.reshape(len(shares), len(batch), -1)).transpose(1, 0, 2)
        return scores + self._by_batch(rings, levels[0], DenseGaussian.innovation_scores)

    def batch_responses(self, x: Array) -> Array:
        """How the score of each batch of uneven frames would rise with log A, were A to change in that batch alone."""
        own = self.coordinates.index(AMPLITUDE)
        return self._by_batch(
            self.rings,
            self._curves(x),
            lambda dense, directions: dense.innovation_information(directions, directions[own]),
        )

    def _by_batch(self, rings: Rings, curves: Array, shares_of: Callable[[DenseGaussian, Array], Array]) -> Array:
        """Sums over uneven frames, shaped (batch, ring, coordinate), of shares (coordinate, ring, block, time)."""
        frames = rings.frames
        sums = np.zeros((min(BATCHES, len(frames)), len(rings), len(self.coordinates)))
        for uneven, blocks, dense, directions in self._dense(rings, curves):
            batch = np.searchsorted(frames, uneven.frames[blocks].ravel()) * len(sums) // len(frames)
            shares = shares_of(dense, directions).reshape(*directions.shape[:2], -1)
            sums += uneven.sign * (shares @ (batch[:, None] == np.arange(len(sums)))).T
        return sums

    def squared_innovations(self, x: Array) -> Array:
        """For each ring, the summed squared error of predicting each value from those before it in its segment."""
        total, curves = np.zeros(len(self.rings)), self._curves(x)
        for part in self.rings.segments:
            if part.level == 0:
                whiteners = np.zeros((len(total), part.length, part.length))
                levinson(part.cut([curves])[0], whiteners)
                predictors = whiteners / whiteners.diagonal(axis1=1, axis2=2)[..., None]
                total += np.einsum("rtk,rtk->r", predictors @ part.sums.sum(axis=1, dtype=float), predictors)
        for uneven, blocks, dense, _ in self._dense(self.rings, curves):
            neighbouring = np.diff(uneven.members[blocks]).max(axis=1, initial=1) == 1
            total += (uneven.sign > 0) * dense.squared_innovations() @ neighbouring
        return total
