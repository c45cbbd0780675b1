"""What the size of each step between frames says of the time that it spans."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.power import by_frames, change_power, mean_over, reciprocal, weighted_power
from aiuq_cli.support.errors import InputError

MIN_STEPS = 40  # fewer cannot show two kinds of step
MAX_LOST_SHARE = 0.3  # with more, the usual step is no longer the single one
# From where lost frames are suspected, and from where they are sure:
LOST_GAIN = (2.0, 5.0)  # in log-likelihood, of two kinds of step over one: one sound video in twenty, and in a thousand
SEPARATION = (2.0, 2.75)  # standard deviations between the kinds; a few bright particles give a tail that mimics less
ROUNDS = 30
STAMP_SCORE = 5.0  # standard errors by which the images must contradict the time stamps
MIN_STAMP_SHARE = 0.3  # of the expected growth; long steps level off, and so show less than all of it


class StepSizes(NamedTuple):
    sizes: Array  # the power of each usable step, less what a shift of the whole sample explains
    growth: float  # how many times larger that is over two steps
    shifts: Array  # the power that the shift explains


def step_sizes(modes: Array, changes: Array, grid: Grid, usable: Array) -> StepSizes:
    """`changes` is the modes' `change_power`. Each ring counts by how well it shows the growth from one step to two."""
    still, twice, doubles = modes.mean(axis=0), usable[1:] & usable[:-1], change_power(modes, 2)
    first, second = (
        grid.ring_mean(mean_over(power, np.flatnonzero(used)).astype(float))
        for power, used in ((changes, usable), (doubles, twice))
    )
    weights = grid.per_mode((second - first).clip(0) * reciprocal(first**2 * np.sqrt(grid.counts))).astype(np.float32)
    q, bends = (weights * np.array([grid.qx, grid.qy], np.float32)).T, (weights * grid.q2 / 8).astype(np.float32)

    def sizes(lag: int, starts: Array) -> Array:
        """Of the steps from these frames: without the shift, and with it."""
        some, power = modes[starts[0] : starts[-1] + 1 + lag] - still, (changes, doubles)[lag - 1][starts]
        total, own = (power @ weights).astype(float), weighted_power(some, bends)
        pulls = np.ascontiguousarray((some[lag:] * some[:-lag].conj()).imag) @ q
        shift = (pulls**2).sum(axis=1) * reciprocal(2 * (own[lag:] + own[:-lag]) - power @ bends)
        return np.array([np.maximum(total - shift, 0.01 * total) + 1e-30, total])

    one, two = (np.hstack(by_frames(partial(sizes, lag), np.arange(len(modes) - lag), modes)) for lag in (1, 2))
    single, total = one[:, usable]
    return StepSizes(single, np.median(two[0, twice]) / np.median(single), total - single)


def _gamma_shape(log_ratio: float) -> float:
    """The most likely shape, to 1.5 %, from the log of the arithmetic over the geometric mean (Minka)."""
    log_ratio = max(log_ratio, 1e-6)
    return (3 - log_ratio + math.sqrt((log_ratio - 3) ** 2 + 24 * log_ratio)) / (12 * log_ratio)


def _log_gamma_density(values: Array, shape: float, mean: float) -> Array:
    return shape * np.log(shape * values / mean) - shape * values / mean - np.log(values) - math.lgamma(shape)


def double_steps(sizes: Array, growth: float) -> tuple[Array, float]:
    """The chance that each step spans a lost frame, from its size over those around it, and how sure it is that any do.

    A size is a sum of squares over particles, so it is fitted as a gamma variable: once of one kind, and once, by
    expectation–maximisation, with a second kind whose mean is `growth` times as large.
    """
    if len(sizes) < MIN_STEPS or growth <= 1:
        return np.zeros(len(sizes)), 0.0
    log_mean, total = np.log(sizes).mean(), sizes.sum()
    shape = _gamma_shape(np.log(sizes.mean()) - log_mean)
    one_kind = _log_gamma_density(sizes, shape, sizes.mean()).sum()
    share, mean, shape = 0.05, 1.0, 2 * shape

    def log_odds() -> Array:
        """That each step is of the second kind."""
        return sizes * (shape / mean * (1 - 1 / growth)) + (math.log(share / (1 - share)) - shape * math.log(growth))

    for _ in range(ROUNDS):
        doubled = (1 + np.tanh(log_odds() / 2)) / 2
        found = float(doubled.sum()) / len(sizes)
        share, mean = min(max(found, 1e-9), MAX_LOST_SHARE), (total - (1 - 1 / growth) * (sizes @ doubled)) / len(sizes)
        shape = _gamma_shape(math.log(mean) + found * math.log(growth) - log_mean)
    either = math.log1p(-share) + _log_gamma_density(sizes, shape, mean) + np.logaddexp(0, log_odds())
    by_gain = np.interp(either.sum() - one_kind, LOST_GAIN, (0, 1))
    return doubled, float(by_gain * np.interp(np.log(growth) * np.sqrt(shape), SEPARATION, (0, 1)))


def require_true_stamps(sizes: Array, growth: float, lengths: Array) -> None:
    """Stamps may tell when frames reached the computer. Then long steps change the image no more than short ones."""
    if len(levels := np.log(sizes)) < MIN_STEPS:
        return
    short, long = (lengths <= np.quantile(lengths, 0.2)), (lengths >= np.quantile(lengths, 0.8))
    expected = np.log(growth) * min(1.0, np.log2(np.median(lengths[long]) / np.median(lengths[short])))
    seen = levels[long].mean() - levels[short].mean()
    error = np.sqrt(levels[long].var() / long.sum() + levels[short].var() / short.sum())
    if seen < MIN_STAMP_SHARE * expected and expected - seen > STAMP_SCORE * error:
        raise InputError(
            "The time stamps are uneven, but the image changes no more over the long steps than over the short ones, so"
            " they do not tell when the frames were taken. Give the camera's own --frame-interval."
        )
