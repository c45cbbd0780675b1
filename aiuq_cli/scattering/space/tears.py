"""Torn frames, in which a band of rows is left over from an earlier frame.

Noise makes every recorded row unique, so a row that is seen twice is stale. A few pixels of a few rows tell.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array

ROWS, COLUMNS = 32, 16  # the fewest that are compared, if the frame has them
MAX_SHOWINGS = 3  # a row that is seen more often is empty or masked
MAX_TORN = 0.4  # of the frames; more repeats come from a codec or a noiseless simulation
_WEIGHTS = np.sqrt(np.arange(2.0, 2 * COLUMNS + 2) + 1 / np.pi)  # no two rows of integers give the same sum


def sampled_rows(frame: Array) -> Array:
    """A copy of the pixels that stand for the frame."""
    return frame[:: max(1, frame.shape[0] // ROWS), :: max(1, frame.shape[1] // COLUMNS)].astype(float)


def row_signatures(samples: Array) -> Array:
    """One number for each row of samples shaped (frame, row, column)."""
    return (samples * _WEIGHTS[: samples.shape[-1]]).sum(axis=-1)


def torn_frames(signatures: Array) -> Array:
    """The frames that repeat a band of rows from one earlier frame, from signatures shaped (frame, row)."""
    ordered = np.sort(signatures, axis=0)
    if not (ordered[1:] == ordered[:-1]).any():
        return np.zeros(0, int)
    age, telling = np.zeros(signatures.shape, int), np.zeros(signatures.shape, bool)
    for row, values in enumerate(signatures.T):
        _, first, same, showings = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
        telling[:, row] = showings[same] <= MAX_SHOWINGS
        age[:, row] = (np.arange(len(values)) - first[same]) * telling[:, row]
    stale, fresh = (age > 0).any(axis=1), (telling & (age == 0)).any(axis=1)
    in_band = ((age[:, 1:] == age[:, :-1]) & (age[:, 1:] > 0)).sum(axis=1)
    torn = fresh & (in_band > 0) & (in_band >= (age > 0).sum(axis=1) - 2)  # one band, or one that wraps round
    by_chance = np.count_nonzero(stale & fresh & ~torn)
    return np.flatnonzero(torn & (by_chance <= torn.sum() / 2) & (torn.mean() <= MAX_TORN))
