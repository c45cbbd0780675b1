"""Whether the sample moves faster in some parts of the frame than in others, with no model.

A part's rate is that at which its image loses its memory, so it does not depend on how bright or crowded it is.
"""

from dataclasses import dataclass

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import chi_square_score
from aiuq_cli.scattering.recording.cells import CELLS, Band, Cells
from aiuq_cli.scattering.recording.flow import FlowField

PARTS = 4  # along each axis
MIN_SCORE = 3.2  # the parts are not quite independent, so chance passes this in about one video of 100
MIN_SPREAD = 0.15  # of the log of the rate; depth of focus and the window alone make up to 0.1
MIN_SIGNAL = 0.1  # of a mean part's; what less there is may have leaked from its neighbours
MAX_ERROR = 0.5  # of a part's rate
MAX_MEMORY = 0.75  # see Band
STATIC_ERROR = 0.2  # of a part's rate, times the band's memory: its mean image holds some of its own slow motion
INDEPENDENT = 4  # places that a frame's mean rests on, when it is asked what it says of the sample


@dataclass(frozen=True)
class Patchiness:
    score: float = np.nan  # by which the parts differ, in one-sided standard normal units; NaN if that cannot be told
    spread: float = 0.0  # the standard deviation of the log of their rates, beyond chance
    slowest: float = 1.0  # over the whole frame's rate
    fastest: float = 1.0
    persistent: bool = False  # each particle keeps a speed of its own, so the few in a part differ from the rest

    @property
    def found(self) -> bool:
        return self.score > MIN_SCORE and self.spread > MIN_SPREAD * (1 + self.persistent)

    @property
    def variance(self) -> float:
        """Of the log of the frame's MSD, since how much each place counts in it is an accident of the view."""
        return self.found * self.spread**2 / INDEPENDENT


def _by_part(values: Array) -> Array:
    size = CELLS // PARTS
    return values.reshape(-1, PARTS, size, PARTS, size).sum(axis=(2, 4)).reshape(len(values), -1)


def _without_flow(band: Band, cells: Cells, flow: FlowField) -> Array:
    """C(k) − C(2k), less what each cell loses by being carried along."""
    from scipy.special import j0

    phases = np.abs(flow.velocity)[..., None] * band.lag * band.q
    once, twice = (j0(steps * phases) @ band.ring_signal() for steps in (1, 2))
    return cells.kept - (cells.kept - cells.lost) / np.maximum(twice / once, 0.3)


def find_patchiness(band: Band, cells: Cells, flow: FlowField | None, sheared: bool) -> Patchiness:
    kept, lost = _by_part(cells.kept), _by_part(_without_flow(band, cells, flow) if flow else cells.lost)
    runs, totals = len(kept), kept.sum(axis=0)
    seen = (totals > MIN_SIGNAL * totals.mean()) & (totals > 3 * np.sqrt(runs) * kept.std(axis=0, ddof=1))
    kept, lost, totals = kept[:, seen], lost[:, seen], totals[seen]
    if band.memory > MAX_MEMORY or len(totals) < 2 or lost.sum() <= 0:
        return Patchiness()
    shares, overall = lost.sum(axis=0) / totals, lost.sum() / totals.sum()
    residuals = lost - shares * kept
    residuals -= residuals.sum(axis=1, keepdims=True) * totals / totals.sum()  # what all share, such as vibration
    neighbours = (residuals[1:] * residuals[:-1]).sum() / ((residuals**2).sum() + 1e-300)  # runs' correlation
    errors = np.sqrt(runs * (1 + 2 * max(neighbours + 1 / runs, 0))) * residuals.std(axis=0, ddof=1) / totals + 1e-12
    errors = np.maximum(errors, np.median(errors / shares.clip(1e-3)) * shares.clip(1e-3) / 2)

    rates = np.geomspace(1e-3, 8, 200)  # of a mode at the band's middle, over one lag
    q2, weights = band.q**2, band.ring_signal()
    exponents = np.outer(rates, q2 / (weights @ q2))
    weights = weights * np.exp(q2 / (weights @ q2) * -np.log1p(-min(overall, 0.8)))  # as they are at lag 0
    expected = 1 - np.exp(-2 * exponents) @ weights / (np.exp(-exponents) @ weights)
    low, rate, high = (np.interp(shares + side * errors, expected, np.log(rates)) for side in (-1, 0, 1))
    error = np.hypot((high - low) / 2, max(STATIC_ERROR * band.memory, 0.02))
    known = (error < MAX_ERROR) & (shares > expected[0]) & (shares < expected[-1])
    if known.sum() < 2:
        return Patchiness()
    rate, error, totals = rate[known], error[known], totals[known]
    distances = (rate - np.average(rate, weights=error**-2)) / error
    score = chi_square_score((runs - 1.5) * np.log1p(distances**2 / (runs - 1)).sum(), len(rate) - 1)
    rate -= np.average(rate, weights=totals)
    spread2 = max(np.average(rate**2 - error**2, weights=totals), 0)
    shrunk = np.exp(rate * spread2 / (spread2 + error**2))
    return Patchiness(
        score, float(np.sqrt(spread2)), float(shrunk.min()), float(shrunk.max()), sheared or band.persistent
    )
