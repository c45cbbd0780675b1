"""Whether the sample moves faster in some parts of the frame than in others, with no model.

A part's rate is that at which its image loses its memory, so it does not depend on how bright or crowded it is.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import SPREAD_OF_MAD, chi_square_score
from aiuq_cli.scattering.modes.power import reciprocal
from aiuq_cli.scattering.recording.cells import CELLS, Band, Cells
from aiuq_cli.scattering.recording.flow import FlowField
from aiuq_cli.support.frozen import Frozen

PARTS = 4  # along each axis
MIN_SCORE = 3.3  # the parts are not quite independent, so chance passes this in about one video of 200
MIN_SPREAD = 0.15  # of the log of the rate; depth of focus and the window alone make up to 0.1
MIN_SIGNAL = 0.1  # of a mean part's; what less there is may have leaked from its neighbours
MAX_ERROR = 0.5  # of a part's rate
MAX_MEMORY = 0.75  # see Band
STATIC_ERROR = 0.2  # of a part's rate, times the band's memory: its mean image holds some of its own slow motion
UNLIKE_MARGIN = 2.0  # the variance of log rates over the squared relative spread: 1.5 at 5 : 1, and f shows less
UNSEEN_VARIANCE = 0.03  # of the particles' rates, which is too little to show in f
MIN_NEIGHBOURS = 16  # pairs of parts, of the 24 that a full frame has
NEIGHBOUR_MARGIN = 3.0  # a median of so few can give half the variance, and neighbours share some particles
INDEPENDENT = 4  # places that a frame's mean rests on, when it is asked what it says of the sample


class Patchiness(Frozen):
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


def _lost_to_the_window(band: Band, cells: Cells) -> Array:
    """The share of C(k) that each part loses from lag k to 2k, as a drift carries it over the window's slopes."""
    window, (width, height) = band.window, cells.extent
    along_y, along_x = np.gradient(window, height / window.shape[0], width / window.shape[1])
    rows, columns = (np.arange(size) * PARTS // size == np.arange(PARTS)[:, None] for size in window.shape)
    change, whole = rows @ np.array([band.shift[0] * along_x + band.shift[1] * along_y, window]) ** 2 @ columns.T
    return ((2**2 - 1) / 2 * change * reciprocal(whole)).ravel()


def _from_unlike_particles(band: Band, rate: Array, error: Array, share: Array, particles: float) -> Array:
    """The variance of each part's log rate if its few particles are drawn from an even mixture of fast and slow ones.

    How much they differ shows in how far f is from an exponential, beyond what the parts' own rates explain.
    """
    between = share @ ((np.exp(rate) / (share @ np.exp(rate)) - 1) ** 2 - error**2)
    within = max(band.rate_variance - between, 0) + UNSEEN_VARIANCE
    return UNLIKE_MARGIN * within / np.maximum(particles * share - 1, 1)


def _between_neighbours(rate: Array, parts: Array) -> float:
    """The most variance that unlike particles can give a part's log rate, since they set neighbours apart too.

    It comes from the median difference, which a boundary between two liquids hardly moves.
    """
    image = np.full((PARTS, PARTS), np.nan)
    image.flat[parts] = rate
    differences = np.concatenate([np.diff(image, axis=axis).ravel() for axis in (0, 1)])
    differences = np.abs(differences[np.isfinite(differences)])
    if len(differences) < MIN_NEIGHBOURS:
        return np.inf
    return float(NEIGHBOUR_MARGIN * (SPREAD_OF_MAD * np.median(differences)) ** 2 / 2)


def _lost_shares(kept: Array, lost: Array) -> tuple[Array, Array]:
    """1 − C(2k) / C(k) of each part, with its standard error from the scatter of the runs."""
    runs, totals = len(kept), kept.sum(axis=0)
    shares = lost.sum(axis=0) / totals
    residuals = lost - shares * kept
    residuals -= residuals.sum(axis=1, keepdims=True) * totals / totals.sum()  # what all share, such as vibration
    neighbours = (residuals[1:] * residuals[:-1]).sum() / ((residuals**2).sum() + 1e-300)  # the runs' correlation
    errors = np.sqrt(runs * (1 + 2 * max(neighbours + 1 / runs, 0))) * residuals.std(axis=0, ddof=1) / totals + 1e-12
    return shares, np.maximum(errors, np.median(errors / shares.clip(1e-3)) * shares.clip(1e-3) / 2)


def _log_rates(band: Band, shares: Array, errors: Array, overall: float) -> tuple[Array, Array]:
    """The diffusive rates that would lose these shares in the band, with errors that are infinite off the scale."""
    rates = np.geomspace(1e-3, 8, 200)  # of a mode at the band's middle, over one lag
    q2 = band.q**2 / (band.ring_signal() @ band.q**2)
    weights = band.ring_signal() * (1 - min(overall, 0.8)) ** -q2  # as they are at lag 0
    expected = 1 - np.exp(-2 * np.outer(rates, q2)) @ weights / (np.exp(-np.outer(rates, q2)) @ weights)
    low, rate, high = (np.interp(shares + side * errors, expected, np.log(rates)) for side in (-1, 0, 1))
    error = np.hypot((high - low) / 2, max(STATIC_ERROR * band.memory, 0.02))
    return rate, np.where((expected[0] < shares) & (shares < expected[-1]), error, np.inf)


def _score(rate: Array, error: Array, parts: Array, runs: int) -> float:
    """Of any differences between these parts, or of a smooth trend over the frame, which is the keener test for one."""
    distances = (rate - np.average(rate, weights=error**-2)) / error
    normal = np.sign(distances) * np.sqrt((runs - 1.5) * np.log1p(distances**2 / (runs - 1)))  # from Student's t
    y, x = np.array(np.divmod(parts, PARTS)) - (PARTS - 1) / 2
    design = np.c_[np.ones(len(x)), x, y, x**2 + y**2] / error[:, None]
    trend, _, rank, _ = np.linalg.lstsq(design, normal)
    return max(chi_square_score(normal @ normal, len(rate) - 1), chi_square_score(normal @ design @ trend, rank - 1))


def find_patchiness(band: Band, cells: Cells, flow: FlowField | None, sheared: bool, particles: float) -> Patchiness:
    """`particles` is about how many are in view."""
    kept, lost = _by_part(cells.kept), _by_part(_without_flow(band, cells, flow) if flow else cells.lost)
    if band.shift.any():
        lost -= kept * _lost_to_the_window(band, cells)
    runs, totals = len(kept), kept.sum(axis=0)
    parts = np.flatnonzero(
        totals > np.maximum(MIN_SIGNAL * totals.mean(), 3 * np.sqrt(runs) * kept.std(axis=0, ddof=1))
    )
    kept, lost = kept[:, parts], lost[:, parts]
    if band.memory > MAX_MEMORY or len(parts) < 2 or lost.sum() <= 0:
        return Patchiness()
    rate, error = _log_rates(band, *_lost_shares(kept, lost), lost.sum() / kept.sum())
    if (known := error < MAX_ERROR).sum() < 2:
        return Patchiness()
    parts, share = parts[known], totals[parts[known]] / totals[parts[known]].sum()
    rate, error = rate[known] - share @ rate[known], error[known]
    unlike = _from_unlike_particles(band, rate, error, share, particles).clip(max=_between_neighbours(rate, parts))
    score = _score(rate, np.sqrt(error**2 + unlike), parts, runs)
    variance = max(share @ (rate**2 - error**2), 0)
    shrunk = np.exp(rate * variance / (variance + error**2))
    return Patchiness(
        score, float(np.sqrt(variance)), float(shrunk.min()), float(shrunk.max()), sheared or band.persistent
    )
