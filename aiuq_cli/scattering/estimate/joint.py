"""One model fitted to several videos: repeats, or a fast and a slow movie of one sample.

The parameters are shared in physical units. Each video keeps its own amplitudes, noise and blur, and its
log-likelihood is divided by its own discount, so that it counts for what it knows.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Point, bounded_step, maximise
from aiuq_cli.numerics.tails import chi_square_score, t_critical
from aiuq_cli.numerics.uncertainty import GaussianUncertainty
from aiuq_cli.scattering.estimate.climbing import leading
from aiuq_cli.scattering.estimate.fit import Fit
from aiuq_cli.scattering.estimate.intervals import SandwichUncertainty
from aiuq_cli.scattering.likelihood.likelihood import Likelihood
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.sandwich import RIDGE, Sandwich, covariance_of_sum
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen


class Member(Frozen):
    problem: Problem
    fit: Fit  # of this video alone
    rows: Array  # its parameters are rows @ θ + offsets
    offsets: Array

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.fit.setup.likelihood(self.problem)


class JointFit(Frozen):
    uncertainty: GaussianUncertainty
    spread: Array  # the covariance of θ between videos, beyond chance
    score: float  # of the test that the videos agree, in one-sided standard normal units


def _embeddings(members: Sequence[Member], count: int) -> list[tuple[Array, Array]]:
    """For each member, E and e such that its x is E @ joint x + e."""
    own = [len(member.fit.estimate) - count for member in members]
    found = []
    for member, size, start in zip(members, own, count + np.cumsum([0, *own]), strict=False):
        matrix = np.zeros((count + size, count + sum(own)))
        matrix[:count, :count], matrix[count:, start : start + size] = member.rows, np.eye(size)
        found.append((matrix, np.r_[member.offsets, np.zeros(size)]))
    return found


def fit_members(members: Sequence[Member], level: float) -> JointFit:
    model = members[0].problem.model
    count, embeddings = len(model.parameters), _embeddings(members, len(model.parameters))
    weights = [1 / member.fit.sandwich.discount for member in members]

    def evaluate(x: Array) -> Point:
        value, gradient, information = 0.0, np.zeros(len(x)), np.zeros((len(x), len(x)))
        for member, (matrix, offset), weight in zip(members, embeddings, weights, strict=True):
            point = member.likelihood(matrix @ x + offset)
            value, gradient = value + weight * point.value, gradient + weight * point.gradient @ matrix
            information += weight * matrix.T @ point.information @ matrix
        return Point(x, value, gradient, information)

    alone = np.array([np.linalg.solve(m.rows, m.fit.estimate[:count] - m.offsets) for m in members])
    lower, upper = (
        np.concatenate([bounds, *(getattr(m.likelihood.layout, end)[count:] for m in members)])
        for end, bounds in zip(("lower", "upper"), model.bounds, strict=True)
    )
    own, optima = np.concatenate([member.fit.estimate[count:] for member in members]), []
    for theta in (np.median(alone, axis=0), *alone[:4]):  # a video that sees one time scale may start far off
        try:
            optimum = maximise(evaluate, np.r_[theta, own], lower, upper, 0.001)
        except LinAlgError:
            continue
        optima += [optimum.point] * optimum.converged
        if optima and np.ptp(alone, axis=0).max() < 0.5:
            break
    if not optima:
        raise FitError("The joint fit did not converge. Fit the videos apart, to see whether they agree.")
    best = max(optima, key=lambda point: point.value)
    free = (lower < best.x) & (best.x < upper)
    free[:count] = True

    pulls, errors, precisions = [], [], []
    for member, (matrix, offset), weight in zip(members, embeddings, weights, strict=True):
        own_free = np.abs(matrix) @ free > 0
        own_free[leading(layout := member.likelihood.layout)] = True  # a blur at its bound is still unknown
        sandwich = Sandwich.at(member.likelihood, matrix @ best.x + offset, own_free)
        back = np.linalg.inv(member.rows)
        precision = weight * np.linalg.inv(back @ sandwich.inverse_information[:count, :count] @ back.T)
        step = back @ bounded_step(sandwich.point, layout.lower, layout.upper, 0.1)[:count]
        chance = (
            covariance_of_sum(sandwich.influence(slice(count)))
            + SandwichUncertainty(member.problem, member.fit, level).widening
        )
        pulls.append(step)
        errors.append(back @ chance @ back.T)
        precisions.append(precision)
    return _pooled(best.x[:count], np.array(pulls), np.array(errors), np.array(precisions), level)


def _pooled(theta: Array, pulls: Array, errors: Array, precisions: Array, level: float) -> JointFit:
    """A random-effects covariance from each video's pull away from θ, its error, and its weight in the fit."""
    videos, count = pulls.shape
    shares = np.linalg.inv(precisions.sum(axis=0) + RIDGE * np.eye(count)) @ precisions
    pulls = pulls - np.einsum("vab,vb->a", shares, pulls)
    variances = errors.diagonal(axis1=1, axis2=2)
    statistic = (pulls**2 / variances).sum(axis=0)
    weight = (1 / variances).sum(axis=0) - (1 / variances**2).sum(axis=0) / (1 / variances).sum(axis=0)
    excess = np.sqrt(np.maximum(statistic - (videos - 1), 0) / weight)  # DerSimonian and Laird's estimate
    correlation = np.corrcoef(np.r_[pulls, -pulls].T).reshape(count, count)
    spread = np.nan_to_num(correlation) * np.outer(excess, excess)
    few = (t_critical(level, max(videos - 1, 2)) / t_critical(level, 30 * videos)) ** 2
    covariance = (shares @ (errors + few * spread) @ shares.transpose(0, 2, 1)).sum(axis=0)
    wald = np.einsum("va,vab,vb->", pulls, np.linalg.pinv(errors, hermitian=True), pulls)
    score = chi_square_score(wald, count * (videos - 1))
    return JointFit(GaussianUncertainty(theta, covariance, t_critical(level, 30 * videos)), spread, score)
