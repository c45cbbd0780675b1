"""The gel point of a series of measurements, in the two ways of Gu's talk."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import least_squares, minimize

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

MIN_POINTS = 8
MIN_SIDE = 3  # curves before the gel point, and after it
MASTER_KNOTS = 5

type Curve = tuple[Array, Array, Array]  # log lag, log MSD, and its standard error


class GelPoint(Frozen):
    time: float
    half_width: float
    details: dict[str, object]
    exponent: tuple[float, float] | None = None  # the critical one, and the half-width of its interval


def _scaled(times: Array) -> Array:
    if len(set(times)) < MIN_POINTS:
        raise FitError(f"A gel point needs fits at {MIN_POINTS} times or more, and there are {len(set(times))}.")
    return (times - times.min()) / np.ptp(times)


def _richards(x: Array, t: Array) -> Array:
    """A generalised logistic curve, in a form whose point of steepest change is a parameter."""
    before, after, steepest, log_rate, log_skew = x
    return before + (after - before) * np.exp(
        -np.logaddexp(0, log_skew - np.exp(log_rate) * (t - steepest)) / np.exp(log_skew)
    )


def logistic_gel_point(times: Array, rho: Array, level: float) -> GelPoint:
    """Where a generalised logistic curve through the ou model's rho is steepest.

    The scatter is uneven, so the error is the larger of the ordinary one and the jackknife's.
    """
    t, ends = _scaled(times), rho[[times.argmin(), times.argmax()]]
    bounds = [-1, -1, 0, 0, -3], [2, 2, 1, 6, 3]
    fits = [
        least_squares(lambda x: _richards(x, t) - rho, [*ends, start, 2.3, 0], bounds=bounds)
        for start in (0.25, 0.5, 0.75)
    ]
    best, dof = min(fits, key=lambda fit: fit.cost), len(t) - 5
    pulls = np.linalg.pinv(best.jac)
    leverage = np.minimum(np.einsum("tp,pt->t", best.jac, pulls), 0.7)
    variance = max(2 * best.cost / dof * (pulls[2] ** 2).sum(), ((pulls[2] * best.fun / (1 - leverage)) ** 2).sum())
    half, explained = t_critical(level, dof) * np.sqrt(variance), 1 - 2 * best.cost / (len(t) * rho.var() + 1e-300)
    if explained < 0.9 or not half < min(best.x[2], 1 - best.x[2]):
        raise FitError(
            "The motion does not change from free to trapped within the series. Record both before and after it sets."
        )
    grid = np.linspace(0, 1, 100)
    curve = {"time": times.min() + np.ptp(times) * grid, "rho": _richards(best.x, grid)}
    return GelPoint(
        times.min() + np.ptp(times) * best.x[2], np.ptp(times) * half, {"curve": curve, "rho": rho, "times": times}
    )


def _superposed(x: Array, t: Array, curves: Sequence[Curve]) -> tuple[float, float]:
    """The misfit of two master curves, and z, for a gel time x[0] and shift factors a = εʸ, b = εᶻ with y = x[1].

    With ε = |t − gel time|, log (b MSD) is a spline in log (a lag): one before the gel point, and one after.
    """
    which = np.repeat(np.arange(len(t)), [len(curve[0]) for curve in curves])
    lag, msd, error = (np.concatenate(part) for part in zip(*curves, strict=True))
    distance = np.log(np.abs(t - x[0]) + 1e-3)[which]
    shifted, columns = lag + x[1] * distance, [-distance[:, None]]
    for side in ((t < x[0])[which], (t >= x[0])[which]):
        if len(set(which[side])) < MIN_SIDE - 1:
            return np.inf, np.nan
        low, high = shifted[side].min(), shifted[side].max()
        knots = np.r_[[low] * 3, np.linspace(low, high, MASTER_KNOTS), [high] * 3]
        columns.append(BSpline.design_matrix(shifted.clip(low, high), knots, 3).toarray() * side[:, None])
    design, weights = np.hstack(columns), 1 / np.hypot(error, 0.02)
    weighted: Array = design * weights[:, None]
    coefficients = np.linalg.lstsq(weighted, msd * weights)[0]
    return float((((design @ coefficients - msd) * weights) ** 2).sum()), coefficients[0]


def superposition_gel_point(times: Array, curves: Sequence[Curve], level: float) -> GelPoint:
    """Where the shift factors of time-cure superposition diverge. The errors are the jackknife's, over the curves."""
    t = _scaled(times)

    def best(kept: Array, starts: Sequence[Array]) -> Array:
        some = [curves[place] for place in kept]
        start = min(starts, key=lambda x: _superposed(x, t[kept], some)[0])
        simplex = start + np.array([[0, 0], [0.01, 0], [0, 0.2]])
        options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": 1e-2}
        return minimize(
            lambda x: _superposed(x, t[kept], some)[0],
            start,
            method="Nelder-Mead",
            bounds=[(0, 1), (0.2, 8)],
            options=options,
        ).x

    inner, every = np.sort(t)[MIN_SIDE - 1 : len(t) - MIN_SIDE + 1], np.arange(len(t))
    candidates = (inner[:-1, None] + np.diff(inner)[:, None] * [0.2, 0.5, 0.8]).ravel()
    x = best(every, [np.array([gel, y]) for gel in candidates for y in (0.7, 1.5, 3.0)])
    misfit, z = _superposed(x, t, curves)
    nearby = [np.array([gel, x[1]]) for gel in (x[0], *candidates[np.argsort(np.abs(candidates - x[0]))[:4]])]

    def without(place: int) -> tuple[float, float]:
        """The gel time and the critical exponent, with one curve left out."""
        kept = np.delete(every, place)
        found = best(kept, nearby)
        return found[0], _superposed(found, t[kept], [curves[one] for one in kept.tolist()])[1] / found[1]

    left_out = np.array([without(place) for place in range(len(t))])
    half, exponent_half = t_critical(level, len(t) - 1) * np.sqrt(len(t) - 1) * left_out.std(axis=0)
    slopes = np.array([np.polyfit(lag, msd, 1, w=1 / np.hypot(error, 0.02))[0] for lag, msd, error in curves])[
        np.argsort(t)
    ]
    if (
        slopes[:MIN_SIDE].mean() - slopes[-MIN_SIDE:].mean() < 0.15
        or misfit > 10 * sum(len(c[0]) for c in curves)
        or not inner[0] < x[0] < inner[-1]
    ):
        raise FitError(
            "The MSD curves do not superpose around a gel point within the series. Record both before and after it."
        )
    distance = np.abs(t - x[0]) + 1e-3
    details = {"times": times, "lag_shift": distance ** x[1], "msd_shift": distance**z, "critical_exponent": z / x[1]}
    return GelPoint(times.min() + np.ptp(times) * x[0], np.ptp(times) * half, details, (z / x[1], exponent_half))
