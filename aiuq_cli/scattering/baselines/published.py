"""The estimator of Gu and co-workers as published, on the same likelihood as the default.

It takes plain Fourier modes of the frames as they are, fixes A = |2 × power − B|, and needs a particle count.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Point, bounded_step, maximise
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.numerics.uncertainty import GaussianUncertainty
from aiuq_cli.scattering.estimate.problem import Problem
from aiuq_cli.scattering.estimate.sandwich import RIDGE
from aiuq_cli.scattering.estimate.start import start_of
from aiuq_cli.scattering.likelihood.covariance import Wavevectors
from aiuq_cli.scattering.likelihood.likelihood import Likelihood
from aiuq_cli.scattering.recording.survey import QRange, Span
from aiuq_cli.support.errors import FitError

SEGMENT = 512  # a longer video is taken in segments, as in the default method
SCOUTS = 40  # rings that find the start for all the others
TOLERANCE = 2e-5  # for each mode: the last step is then under a tenth of a standard error for 250 particles


@dataclass(frozen=True)
class PublishedFit:
    span: Span
    theta: Array
    refits: Array  # with q moved down and up by one ring
    covariance: Array  # if there were one particle

    def uncertainty(self, particles: int, level: float) -> GaussianUncertainty:
        critical = NormalDist().inv_cdf((1 + level) / 2)
        return GaussianUncertainty(self.theta, self.covariance / particles, critical, tuple(self.refits))


def fit_published(problem: Problem, q_range: QRange, threads: int = 1) -> PublishedFit:
    problem.survey.require_motion()
    span, count = problem.survey.named_span(q_range), len(problem.model.parameters)
    rings, (setup, start) = problem.rings_in(span), start_of(problem, span)
    lower, upper = np.r_[setup.lower[:count], 1e-6], np.r_[setup.upper[:count], 1e6]
    q, width, modes = rings.edges.mean(axis=1), np.diff(rings.edges)[0], rings.series.sum() / 2

    def best(start: Array, shift: int = 0, every: int = 1) -> Point:
        moved = Wavevectors(np.maximum(q + shift * width, width / 100)[::every] ** 2, np.full(len(q[::every]), 1e-12))
        some, noise = rings if every == 1 else rings[::every], setup.noise_basis[::every]
        likelihood = Likelihood(some, problem.model, 0.0, moved, noise, amplitude_from_power=True)
        optimum = maximise(likelihood, start, lower, upper, TOLERANCE * modes / every)
        if not optimum.converged and every == 1:
            raise FitError("The published method did not converge on this video. Try the default method.")
        return replace(optimum.point, x=optimum.point.x + bounded_step(optimum.point, lower, upper, RIDGE))

    start = start[: count + 1]
    point = best(best(start, every=len(q) // SCOUTS).x if len(q) > 2 * SCOUTS else start)
    refits = np.array(list(threaded_map(lambda shift: best(point.x, shift).x[:count], (-1, 1), threads)))
    covariance = np.linalg.inv(point.information + RIDGE * np.eye(count + 1))[:count, :count]
    return PublishedFit(span, point.x[:count], refits, covariance * modes)
