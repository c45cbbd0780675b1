"""Exact dynamic mode decomposition, as the likelihood estimate of y(t + 1) = A y(t) + noise.

With the earlier rows X = V S Uᵀ cut to a rank, and the later rows X', A = X'ᵀ V S⁻¹ Uᵀ. The forecast h steps
ahead has the covariance Σᵢ Aⁱ Σ Aⁱᵀ over i < h, where Σ is that of the residuals.
"""

from collections.abc import Sequence

import numpy as np

from aiuq_cli.latent.lines import Line, find_lines
from aiuq_cli.latent.reduction import Components, Strips
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.frozen import Frozen


class Dmd(Frozen):
    """Modes stand in order: oscillations first, then the largest first, and a pair's upper half before its lower."""

    eigenvalues: Array
    errors: Array  # the standard error of the real part of each, and of its imaginary part if it has one
    oscillating: Array  # bool: whether it is a line of the spectrum
    vectors: Array  # (rank, mode)
    traces: Array  # (time, mode): each mode's coefficient
    shares: Array  # of the variance over time, that each trace alone explains
    operator: Array  # Uᵀ A U
    innovation: Array  # Uᵀ Σ U
    last: Array  # Uᵀ y, at the last time
    later: Array  # the rows of X′
    left: Array  # V
    sizes: Array  # S

    @property
    def dof(self) -> int:
        return len(self.left) - len(self.sizes)


def _matches(eigenvalues: Array, lines: Sequence[Line], steps: Array) -> list[int | None]:
    """For each line, the eigenvalue that the record cannot tell from it."""
    distances = (np.abs(eigenvalues - np.exp(1j * line.turn)) for line in lines)
    return [int(row.argmin()) if row.min() < max(np.pi / steps[-1], 0.003) else None for row in distances]


def _shares(components: Components, traces: Array) -> Array:
    changes = traces - traces.mean(axis=0)
    changes *= np.exp(-0.5j * np.angle((changes**2).sum(axis=0)))  # makes the real and imaginary parts orthogonal
    floor, scores = 1e-18 * (np.abs(changes) ** 2).sum(axis=0) + 1e-300, components.scores
    parts = (
        ((scores.T @ part) ** 2).sum(axis=0) / ((part**2).sum(axis=0) + floor) for part in (changes.real, changes.imag)
    )
    return np.add(*parts) / (components.energy - len(scores) * (scores.mean(axis=0) ** 2).sum() + 1e-300)


def _fit(components: Components, series: Array, rank: int, later: Array, steps: Array, lines: Sequence[Line]) -> Dmd:
    left, sizes, right = np.linalg.svd(series[later - 1], full_matrices=False)
    rank = min(rank, int(np.sum(sizes > 1e-11 * sizes[0])))
    left, sizes, states = left[:, :rank], sizes[:rank], series @ right[:rank].T
    operator = states[later].T @ left / sizes
    residuals = states[later] - states[later - 1] @ operator.T
    innovation = residuals.T @ residuals / (len(left) - rank)
    eigenvalues, vectors = (part.astype(complex) for part in np.linalg.eig(operator))
    duals = np.linalg.pinv(vectors)
    variances = ((duals @ innovation) * duals.conj()).real.sum(axis=1) * (np.abs(vectors.T / sizes) ** 2).sum(axis=1)
    errors, traces = np.sqrt(np.abs(variances) / (1 + (eigenvalues.imag != 0))), states @ duals.T
    upper = np.abs(eigenvalues.real + 1j * np.abs(eigenvalues.imag) - eigenvalues[:, None]).argmin(axis=0)
    oscillating = np.isin(upper, [place for place in _matches(eigenvalues, lines, steps) if place is not None])
    shares = _shares(components, traces)[upper]
    order = np.lexsort((-eigenvalues.imag, upper, -shares, ~oscillating))
    by_mode = (part[..., order] for part in (eigenvalues, errors, oscillating, vectors, traces, shares))
    return Dmd(*by_mode, operator, innovation, states[-1], later, left, sizes)  # type: ignore[call-arg]


def fit_dmd(components: Components, rank: int, steps: Array, may_grow: bool) -> Dmd:
    """`steps` are the rows' whole-numbered times.

    A pattern that swings to and fro is one component, and an oscillation needs two. If the rank `may_grow`, each
    line of the spectrum that has no eigenvalue adds its own pattern to the state, at this step and the one before.
    """
    scores, later = components.scores, 1 + np.flatnonzero(np.diff(steps) == 1)
    lines = find_lines(scores, steps)
    fit = _fit(components, scores, rank, later, steps, lines)
    missed = [line for line, place in zip(lines, _matches(fit.eigenvalues, lines, steps), strict=True) if place is None]
    later = later[np.isin(later - 1, later)]
    if not (may_grow and missed and rank + 2 * len(missed) < 0.8 * len(later)):
        return fit
    swings = np.transpose([scores[:, : len(line.direction)] @ line.direction for line in missed])
    earlier: Array = np.concatenate([swings[:1], swings[:-1]])
    series = np.c_[scores[:, :rank], swings, earlier]
    return _fit(components, series, series.shape[1], later, steps, lines)


def modes_and_forecast(dmd: Dmd, strips: Strips, modes: Array, horizon: int) -> list[Array]:
    """These modes shaped (mode, series), and the forecast and its standard deviation shaped (step, series)."""
    states, spreads, operator = [dmd.last], [np.zeros_like(dmd.operator)], dmd.operator
    for _ in range(horizon - 1):
        states.append(operator @ states[-1])
        spreads.append(operator @ spreads[-1] @ operator.T + dmd.innovation)
    vectors = dmd.vectors[:, modes] / np.where(dmd.eigenvalues == 0, 1, dmd.eigenvalues)[modes]

    def work(strip: Array) -> tuple[Array, ...]:
        rows = strip[1:] if len(dmd.later) == len(strip) - 1 else strip[dmd.later]
        explained = dmd.left.T @ rows
        residual = np.einsum("ts,ts->s", rows, rows) - np.einsum("rs,rs->s", explained, explained)
        lift = explained / dmd.sizes[:, None]
        carried = np.array([np.einsum("rs,rs->s", spread @ lift, lift) for spread in spreads])
        deviation = np.sqrt(np.maximum(residual / dmd.dof + carried, 0))
        return vectors.real.T @ lift + 1j * (vectors.imag.T @ lift), np.array(states) @ lift, deviation

    with np.errstate(over="ignore", invalid="ignore"):  # a mode may grow
        return strips.gather(work)
