"""Delayed rejection adaptive Metropolis (Haario and co-workers, 2006), with all chains advanced together.

A rejected move is followed by a shorter one. The proposal is learnt from all the chains during a warm-up, and is
then held. The first move is a random walk or, as often as that pays, a fresh draw from a t distribution that has
the posterior's mean and covariance.
"""

from collections.abc import Callable, Sequence

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.convergence import effective_size, r_hat
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

MAX_R_HAT = 1.01
SHRINK = 0.35  # of the second move
TAIL_DOF = 5
TOGETHER = 16  # with this many chains a call costs more than a point, so both moves share one
MAX_KEPT = 2_000  # draws of each chain; a longer one is thinned

type Density = Callable[[Array], Array]  # (chain, parameter) to (chain, 1 + k): the log density, and k values to carry


class Chains(Frozen):
    draws: Array  # (chain, draw, parameter)
    carried: Array  # (chain, draw, 1 + k)
    r_hat: Array  # of each parameter
    effective: Array
    acceptance: float
    steps: int


class _Walkers:
    def __init__(
        self, density: Density, centre: Array, covariance: Array, chains: int, rng: np.random.Generator
    ) -> None:
        self._density, self._rng = density, rng
        self._scale, self._fresh = 2.38 / float(np.sqrt(len(centre))), 0.5
        self._aim(centre, covariance)
        self.x, self.values = np.tile(centre, (chains, 1)), np.tile(self._evaluate(centre[None]), (chains, 1))
        for width in 1.5 * 0.5 ** np.arange(12):  # starts are spread wider than the posterior, where that is possible
            if (waiting := np.flatnonzero((self.x == centre).all(axis=1))).size:
                trial = centre + width * rng.normal(size=(len(waiting), len(centre))) @ self._root.T
                values = self._evaluate(trial)
                near = values[:, 0] > self.values[waiting, 0] - 10 - 3 * len(centre)
                self.x[waiting[near]], self.values[waiting[near]] = trial[near], values[near]

    def _aim(self, centre: Array, covariance: Array) -> None:
        self._centre, self._root = centre, np.linalg.cholesky(covariance)
        self._whiten = np.linalg.inv(self._root).T

    def _evaluate(self, x: Array) -> Array:
        values = self._density(x)
        values[~np.isfinite(values[:, 0]), 0] = -np.inf
        return values

    def _log_proposal(self, to: Array, origin: Array, fresh: bool) -> Array:
        squares = (((to - (self._centre if fresh else origin)) @ self._whiten) ** 2).sum(axis=1)
        return (
            -(TAIL_DOF + to.shape[1]) / 2 * np.log1p(squares / TAIL_DOF) if fresh else -squares / (2 * self._scale**2)
        )

    def _step(self, fresh: bool) -> Array:
        """Which chains took the first move."""
        rng, x, now, proposal = self._rng, self.x, self.values[:, 0], self._log_proposal
        moves, chances = rng.normal(size=(2, *x.shape)) @ self._root.T, np.log(rng.random((2, len(x))))
        if fresh:
            first = self._centre + moves[0] / np.sqrt(rng.chisquare(TAIL_DOF, (len(x), 1)) / TAIL_DOF)
        else:
            first = x + self._scale * moves[0]
        second = x + SHRINK * self._scale * moves[1]
        both = self._evaluate(np.vstack([first, second]) if len(x) >= TOGETHER else first)
        values = both[: len(x)]
        there = proposal(first, x, fresh)
        ratio = values[:, 0] - now + proposal(x, first, fresh) - there
        took = chances[0] < ratio
        if (left := np.flatnonzero(~took)).size:
            second, tried = second[left], first[left]
            again = both[len(x) + left] if len(x) >= TOGETHER else self._evaluate(second)
            returning = proposal(tried, second, fresh)
            reverse = values[left, 0] - again[:, 0] + proposal(second, tried, fresh) - returning
            refusals = np.log(-np.expm1(np.minimum(reverse, 0))) - np.log(-np.expm1(ratio[left]))
            won = chances[1, left] < again[:, 0] - now[left] + returning - there[left] + refusals
            self.x[left[won]], self.values[left[won]] = second[won], again[won]
        self.x[took], self.values[took] = first[took], values[took]
        return took

    @np.errstate(all="ignore")  # outside the bounds, the density is zero
    def walk(self, steps: int, every: int = 1, adapt: bool = False) -> tuple[Array, Array]:
        """The positions and their values after every few steps, shaped (chain, draw, ...)."""
        kept, taken = [], ([0.25], [self._fresh / 1.5])
        for step in range(1, steps + 1):
            fresh = self._rng.random() < self._fresh
            taken[fresh].append(self._step(fresh).mean())
            if step % every == 0:
                kept.append((self.x.copy(), self.values.copy()))
        draws, values = (np.stack(part, axis=1) for part in zip(*kept, strict=True))
        if adapt:
            pooled = draws[:, draws.shape[1] // 4 :].reshape(-1, draws.shape[2])
            trust, earlier = len(pooled) / (len(pooled) + 15 * pooled.shape[1] ** 2), self._root @ self._root.T
            seen = np.atleast_2d(np.cov(pooled.T))
            self._aim(pooled.mean(axis=0), trust * seen + (1 - trust) * earlier)
            self._scale = float(np.clip(self._scale * ((np.mean(taken[0]) + 0.02) / 0.27) ** 0.5, 0.02, 3))
            self._fresh = float(np.clip(1.5 * np.mean(taken[1]), 0.1, 0.9))
        return draws, values


def run_dram(
    density: Density,
    centre: Array,
    covariance: Array,
    names: Sequence[str],
    chains: int,
    samples: int,
    max_steps: int,
    rng: np.random.Generator,
    progress: Callable[[float], None] = lambda _: None,
) -> Chains:
    """Run until the chains agree and hold `samples` effective draws. While they do not agree, go on learning."""
    walkers, steps = _Walkers(density, centre, covariance, chains, rng), 0
    length = 20 + 10 * len(centre)
    for _ in range(2):
        walkers.walk(length, adapt=True)
        steps += length
    length, every, parts = max(2 * length, 3 * samples // (2 * chains)), 1, list[tuple[Array, Array]]()
    while True:
        learning = not parts and 8 * (steps + length) < max_steps
        parts.append(walkers.walk(length, every, adapt=learning))
        steps += length
        draws, values = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
        agreement, effective = np.array([(r_hat(one), effective_size(one)) for one in draws.transpose(2, 0, 1)]).T
        done = min(effective.min() / samples, (MAX_R_HAT - 1) / max(agreement.max() - 1, 1e-9))
        if done >= 1:
            moved = float((np.diff(draws[..., 0]) != 0).mean())
            return Chains(draws, values, agreement, effective, moved, steps)
        if steps >= max_steps:
            worst = effective.argmin()
            raise FitError(
                f"The chains did not converge in {steps} steps: {names[worst]} has R-hat {agreement[worst]:.3f} and"
                f" {effective[worst]:.0f} effective samples. Bound or fix what the data do not identify, or raise"
                " --max-steps."
            )
        progress(done)
        if learning and done < 0.15:
            parts, length = [], 2 * length
        else:
            length = int(draws.shape[1] * every * np.clip(1.1 / done - 1, 0.2, 1))
        length = max(min(length, max_steps - steps), 2 * every)
        if parts and draws.shape[1] > max(MAX_KEPT, 4 * samples // chains):
            parts, every = [(draws[:, 1::2], values[:, 1::2])], 2 * every
