"""Steady oscillations, as lines in the power spectrum of all the series together."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import SPREAD_OF_MAD

PADDING = 4
SURROUNDINGS = 10  # frequencies on each side, whose median is the background
MIN_CYCLES = 5
MAX_LINES = 6
MAX_VALUES = 4_000_000


class Line(NamedTuple):
    turn: float  # radians a step
    direction: Array  # among the components, along which it swings the most


def find_lines(scores: Array, steps: Array) -> list[Line]:
    """The strongest first. `steps` are the rows' whole-numbered times from zero, which may have gaps."""
    size = PADDING * (steps[-1] + 1)
    kept = scores[:, : max(8, MAX_VALUES // size)]
    spaced = np.zeros((steps[-1] + 1, kept.shape[1]))
    spaced[steps] = (kept - kept.mean(axis=0)) * np.sin(np.pi * (steps[:, None] + 0.5) / len(spaced)) ** 2
    spectra = np.fft.rfft(spaced, size, axis=0)
    power = (np.abs(spectra) ** 2).sum(axis=1)
    level = np.log(power + 1e-7 * power.max() + 1e-300)
    excess = level - median_filter(level[::PADDING], 2 * SURROUNDINGS + 1, mode="mirror").repeat(PADDING)[: len(level)]
    chance = max(5 * SPREAD_OF_MAD * np.median(np.abs(excess)), np.log(1.5))
    peaks = np.flatnonzero((excess > min(chance, np.log(50))) & (power == maximum_filter1d(power, 6 * PADDING + 1)))
    peaks = peaks[np.argsort(-power[peaks])]
    peaks = peaks[peaks >= PADDING * MIN_CYCLES][:MAX_LINES]
    swings = (np.linalg.svd([spectra[peak].real, spectra[peak].imag], full_matrices=False)[2][0] for peak in peaks)
    return [Line(2 * np.pi * peak / size, swing) for peak, swing in zip(peaks, swings, strict=True)]
