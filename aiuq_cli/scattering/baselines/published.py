"""The estimator of Gu and co-workers as published, on the same likelihood as the default.

It takes plain Fourier modes of the frames as they are, fixes A = |2 × power − B|, and needs a particle count.
"""

from copy import replace
from statistics import NormalDist

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Point, bounded_step, maximise
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.numerics.uncertainty import GaussianUncertainty
from aiuq_cli.scattering.estimate.start import start_of
from aiuq_cli.scattering.likelihood.likelihood import Likelihood
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.sandwich import RIDGE
from aiuq_cli.scattering.likelihood.terms.noise import WhiteNoise
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors
from aiuq_cli.scattering.recording.signal import QRange, Span
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

SEGMENT = 512  # a longer video is taken in segments, as in the default method
SCOUTS = 40  # rings that find the start for all the others
TOLERANCE = 2e-5  # for each mode: the last step is then under a tenth of a standard error for 250 particles
NEAR_KINK = 0.8  # if the last rings hold only noise, B starts this near to where their |2 × power − B| turns


class PublishedFit(Frozen):
    span: Span
    theta: Array
    refits: Array  # with q moved down and up by one ring
    covariance: Array  # if there were one particle

    def uncertainty(self, particles: int, level: float) -> GaussianUncertainty:
        critical = NormalDist().inv_cdf((1 + level) / 2)
        return GaussianUncertainty(self.theta, self.covariance / particles, critical, tuple(self.refits))


def fit_published(problem: Problem, q_range: QRange, threads: int = 1) -> PublishedFit:
    problem.survey.require_motion()
    span, count = problem.survey.signal.named_span(q_range), len(problem.model.parameters)
    rings, (setup, guess) = problem.rings_in(span), start_of(problem, span)
    (lower, upper), white = np.c_[problem.model.bounds, [1e-6, 1e6]], setup.term(WhiteNoise)
    assert white
    q, width, modes = rings.geometry.edges.mean(axis=1), np.diff(rings.geometry.edges)[0], rings.series.sum() / 2

    def best(start: Array, shift: int = 0, every: int = 1) -> Point:
        moved = Wavevectors.sharp(np.maximum(q + shift * width, width / 100)[::every] ** 2)
        some, noise = rings if every == 1 else rings[::every], replace(white, basis=white.basis[::every])
        own_threads = max(1, threads // 2) if shift else threads  # the two refits run side by side
        likelihood = Likelihood(some, problem.model, moved, (noise,), np.zeros((3, 0)), threads=own_threads)
        kink, tolerance, optimum = 2 * some.power.min() / white.basis[0, 0], TOLERANCE * modes / every, None
        if NEAR_KINK * kink < start[-1] < kink:  # no step can foresee how steeply the likelihood falls beyond it
            optimum = maximise(likelihood, start, lower, np.r_[upper[:-1], kink * (1 + 1e-6)], tolerance)
        if not optimum or optimum.ahead[-1] > kink:
            optimum = maximise(likelihood, optimum.ahead if optimum else start, lower, upper, tolerance)
        if not optimum.converged and every == 1:
            raise FitError("The published method did not converge on this video. Try the default method.")
        return replace(optimum.point, x=optimum.point.x + bounded_step(optimum.point, lower, upper, RIDGE))

    start = np.r_[*guess.values(), white.start]
    point = best(best(start, every=len(q) // SCOUTS).x if len(q) > 2 * SCOUTS else start)
    refits = np.array(list(threaded_map(lambda shift: best(point.x, shift).x[:count], (-1, 1), threads)))
    covariance = np.linalg.inv(point.information + RIDGE * np.eye(count + 1))[:count, :count]
    return PublishedFit(span, point.x[:count], refits, covariance * modes)
