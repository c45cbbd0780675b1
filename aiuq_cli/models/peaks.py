"""Diffusers whose D has one, two or three peaks, each a gamma distribution with the same relative variance v.

    f(q, t) = Σₖ shareₖ (1 + v q² Dₖ t)^(−1/v)

Peaks are numbered from the slowest. `split_k` is the share of peak k in the signal that the slower ones leave.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from aiuq_cli.models.model import DIFFUSIVITY, SHARE, Kind, Model, Parameter, Values
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.complex_step import exp, log

MAX_PEAKS = 3  # more exponentials than this cannot be told apart in data of a video's precision
VARIANCE = "peak_variance"
RATE_GUESSES: dict[int, list[tuple[float, ...]]] = {
    1: [(1.0,)],
    2: [(1.0,), (3.0, 8.0, 30.0)],
    3: [(1.0,), (4.0, 12.0), (20.0, 100.0)],
}


def rates_and_shares(values: Values) -> tuple[list[Any], list[Any]]:
    """The sigma2 of each peak, and its share of the signal."""
    rates = [value for name, value in values.items() if name.startswith("sigma2")]
    shares, left = [], 1
    for number in range(1, len(rates)):
        shares.append(left * values[f"split_{number}"])
        left = left - shares[-1]
    return rates, [*shares, left]


def mean_rate(values: Values) -> Any:
    return sum(rate * share for rate, share in zip(*rates_and_shares(values), strict=True))


def polydispersity_index(values: Values) -> Any:
    """The variance of D over its squared mean, which is the second cumulant of light scattering."""
    squares = sum(rate**2 * share for rate, share in zip(*rates_and_shares(values), strict=True))
    return (1 + values[VARIANCE]) * squares / mean_rate(values) ** 2 - 1


def _msd(t: Array, **values: Any) -> Array:
    return mean_rate(values) * t


def _peak_msd(number: int, t: Array, **values: Any) -> Array:
    return values[f"sigma2_{number}"] * t


def _isf(q: Array, t: Array, **values: Any) -> Array:
    (rates, shares), variance = rates_and_shares(values), values[VARIANCE]
    peaks = (exp(log(1 + q**2 / 4 * (variance * rate * t)) * (-1 / variance)) for rate in rates)
    total = sum(share * peak for share, peak in zip(shares, peaks, strict=True))
    for slower, faster in pairwise(rates):  # or the numbers could swap
        total = total * np.where(np.real(faster) >= np.real(slower), 1, np.nan)
    return np.asarray(total)


def _rate_scatter(number: int, values: Values) -> float:
    return values[VARIANCE] / max(rates_and_shares(values)[1][number - 1], 0.01)


def _split_scatter(number: int, values: Values) -> float:
    split, left = values[f"split_{number}"], sum(rates_and_shares(values)[1][number - 1 :])
    return split * (1 - split) / max(left, 0.01)


def _variance_scatter(values: Values) -> float:
    """Of the relative variance of a sample from a gamma distribution."""
    return 2 * values[VARIANCE] ** 2 * (1 + values[VARIANCE])


def peaks_model(count: int) -> Model:
    numbers = range(1, count + 1)
    variance = Kind(0, 0, (1e-4, 1.0), logarithmic=False)  # past 1, a gamma distribution has no peak
    parameters = (
        *(
            Parameter(f"sigma2_{number}", DIFFUSIVITY, guesses, scatter=partial(_rate_scatter, number))
            for number, guesses in zip(numbers, RATE_GUESSES[count], strict=True)
        ),
        *(Parameter(f"split_{n}", SHARE, (0.3, 0.6), scatter=partial(_split_scatter, n)) for n in numbers[:-1]),
        Parameter(VARIANCE, variance, (0.03,) if count > 1 else (0.03, 0.3), scatter=_variance_scatter),
    )
    thermal = {"": _msd} | {f"_{number}": partial(_peak_msd, number) for number in numbers if count > 1}
    return Model("distribution", "a distribution of D", parameters, _msd, isf=_isf, thermal=thermal)
