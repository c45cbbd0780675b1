"""Lengths for which a Fourier transform is quick."""

from collections.abc import Iterable


def quick_length(least: int, factors: Iterable[int] = (2, 3)) -> int:
    """The shortest length from `least` up that is one of the factors times a power of two."""
    return min(factor << ((least - 1) // factor).bit_length() for factor in factors)
