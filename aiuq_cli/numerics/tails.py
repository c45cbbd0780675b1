"""Tail probabilities in closed form, because importing scipy.special takes longer than a small fit."""

from __future__ import annotations

from statistics import NormalDist


def t_critical(level: float, dof: float) -> float:
    """The two-sided critical value of Student's t, by its Cornish–Fisher series. Within 1 % from 5 dof up."""
    z = NormalDist().inv_cdf((1 + level) / 2)
    terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + sum(term / dof**power for power, term in enumerate(terms, 1))


def chi_square_score(statistic: float, dof: int) -> float:
    """The standard normal score with the same upper tail, by Wilson and Hilferty's cube root."""
    variance = 2 / (9 * dof)
    return float(((max(statistic, 0) / dof) ** (1 / 3) - 1 + variance) / variance**0.5)
