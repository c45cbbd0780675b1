"""Flow that varies over the frame, or through the depth. Velocities are x + iy, in pixel widths a frame.

A swimmer has a velocity too, but its own. What marks a flow is that other particles, beside the first and in the
other half of the video, have the same one.
"""

from collections.abc import Iterator
from copy import replace

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import reciprocal
from aiuq_cli.scattering.recording.cells import CELLS, Band, Cells
from aiuq_cli.support.frozen import Frozen

MIN_COHERENCE = 4.0  # the score that shows a flow; neighbouring pairs share cells, so chance reaches about 3
SURE_COHERENCE = 5.5  # among particles that keep their course, chance reaches about 4.5
MIN_EXPLAINED = 0.5  # of the persistent motion, by a flow whose score is less than sure
MIN_SHARED = 0.25  # of the cells' variance of velocity; independent swimmers share less with their neighbours
SEPARATION = 10.0  # over q: the distance past which two cells hold the images of different particles
SPEED_ERROR = 0.05  # what the measure is good to at best, since the static image takes some of a slow sample with it
MIN_SHEAR_SCORE = 2.5  # a low bar, because the likelihood then decides
# Speeds that differ by a fifth of their mean add Pe² percent to the MSD. Below these Péclet numbers that is harmless,
# and above them it shows. Between them it can move D by more than its interval, and no test is keen enough to tell.
HIDDEN_SHEAR = (1.2, 5.0)
SHEAR_STEPS = 4  # frames of a run over which the decay along the flow is compared with that across it


class FlowField(Frozen):
    velocity: Array  # (row, column), beyond the mean
    weight: Array  # each cell's share of the signal
    extent: tuple[float, float]  # see Cells
    error: float  # of the speeds, as a share of them

    @property
    def speed(self) -> float:
        """The root mean square."""
        return float(np.sqrt((self.weight * np.abs(self.velocity) ** 2).sum()))

    def seen_through(self, window: Array, left: float, top: float, size: tuple[float, float]) -> FlowField:
        """The flow under a coarse window whose box has this corner, width and height."""
        from scipy.ndimage import map_coordinates

        y, x = ((np.arange(count) + 0.5) / count for count in window.shape)
        places = np.meshgrid((top + y * size[1]) / self.extent[1], (left + x * size[0]) / self.extent[0], indexing="ij")
        velocity = map_coordinates(self.velocity, CELLS * np.array(places) - 0.5, order=1, mode="nearest")
        weight = window**2 / (window**2).sum()
        velocity -= (weight * velocity).sum()
        return replace(self, velocity=velocity, weight=weight, extent=size, error=2 * self.error)


def _dot(first: Array, second: Array) -> Array:
    return (first * second.conj()).real


def _smoothed(values: Array) -> Array:
    """By the weights 1, 2, 1 along each axis."""
    kernel = 2 * np.eye(CELLS) + np.eye(CELLS, k=1) + np.eye(CELLS, k=-1)
    return kernel @ values @ kernel


def _true_shifts(band: Band, apparent: Array) -> Array:
    """A shift u gives pull / stiffness = 2 ⟨q J₁(qu)⟩ / ⟨q² J₀(qu)⟩, which is u only while qu is small."""
    from scipy.special import j0, j1

    q, weights = band.q, band.ring_signal()
    shifts = np.linspace(0, 2.0 / np.sqrt(weights @ q**4 / (weights @ q**2)), 40)
    seen = 2 * j1(np.outer(shifts, q)) @ (weights * q) / (j0(np.outer(shifts, q)) @ (weights * q**2))
    return np.exp(1j * np.angle(apparent)) * np.interp(np.abs(apparent), seen, shifts)


def _neighbours(cells: Cells, q: float) -> Iterator[tuple[tuple[slice, ...], ...]]:
    """For each axis, the slices that pair each cell with one beside it."""
    for axis, length in enumerate(cells.extent[::-1]):
        apart = 1 + (length / CELLS < SEPARATION / q)
        yield tuple((slice(None),) * axis + (part,) for part in (slice(-apart), slice(apart, None)))


def _persistent_speed(band: Band) -> float:
    """The root mean square speed, whether of a flow or of swimmers, that would steepen −log f as it steepens."""
    first, second, fourth = (band.covariance(steps).sum() for steps in (1, 2, 4))
    if not first > second > 0:
        return 0.0
    growth = (np.log(second / max(fourth, 0.02 * first)) / 2 - np.log(first / second)) / 1.5
    return float(np.sqrt(2 * max(growth, 0) / (band.ring_signal() @ band.q**2)) / band.lag)


def find_flow(band: Band, cells: Cells) -> tuple[float, FlowField | None]:
    """The score by which cells share a velocity with their neighbours, and the field if that shows one."""
    pull, stiffness = (
        np.array([half.sum(axis=0) for half in np.array_split(by_run, 2)]) for by_run in (cells.pull, cells.stiffness)
    )
    stiffness = stiffness.clip(0)
    if not stiffness.sum(axis=(1, 2)).all():
        return 0.0, None
    pull = pull - stiffness * pull.sum(axis=(1, 2), keepdims=True) / stiffness.sum(axis=(1, 2), keepdims=True)
    total = stiffness.sum(axis=0)
    root = np.sqrt(1 / (total + 0.05 * total.mean()))  # a cell with next to no signal has noise for a velocity
    (early, late), (first, second) = pull * root, stiffness * root
    pairs = list(_neighbours(cells, band.ring_signal() @ band.q))
    shared = np.concatenate([(_dot(early[a], late[b]) + _dot(late[a], early[b])).ravel() for a, b in pairs])
    overlap = sum((first[a] * second[b] + second[a] * first[b]).sum() for a, b in pairs)
    score, lasting = float(shared.sum() / (np.sqrt(shared @ shared) + 1e-300)), _dot(early, late)
    each = _dot(early + late, early + late).sum() / ((first + second) ** 2).sum()
    if score < MIN_COHERENCE or shared.sum() < MIN_SHARED * each * overlap or lasting.sum() <= 0:
        return score, None

    weight = (cells.kept + cells.lost).sum(axis=0).clip(0)
    weight /= weight.sum()
    shift = _smoothed(pull.sum(axis=0)) * reciprocal(_smoothed(total))
    shift *= np.sqrt(lasting.sum() / ((first * second) * np.abs(shift) ** 2).sum())  # smoothing had flattened it
    velocity = _true_shifts(band, shift) / band.lag
    noise = np.sqrt((np.abs(early - late) ** 2 * np.abs(early + late) ** 2).sum() / 32) / lasting.sum()
    flow = FlowField(velocity - (weight * velocity).sum(), weight, cells.extent, float(np.hypot(SPEED_ERROR, noise)))
    explains = flow.speed**2 > MIN_EXPLAINED * _persistent_speed(band) ** 2
    return score, flow if explains or score > SURE_COHERENCE else None


def shear_score(band: Band, drift: Array) -> float:
    """The standard errors by which modes along this drift, (x, y), decay faster than those across it.

    It is 0 if no spread of speeds below the drift's own could cause that much.
    """
    along = np.cos(band.grid.direction - np.arctan2(drift[1], drift[0])) ** 2
    weights = np.array([along, 1 - along]).T ** 2
    early, late = (band.covariance(steps) @ weights for steps in (1, SHEAR_STEPS))
    if (early.sum(axis=0) <= 0).any():
        return 0.0
    remaining = late.sum(axis=0) / early.sum(axis=0)
    pulls = (late - remaining * early) / early.sum(axis=0) @ [-1, 1]
    excess, most = (
        remaining @ [-1, 1],
        (np.hypot(*drift) * band.lag * SHEAR_STEPS) ** 2 * (band.ring_signal() @ band.q**2),
    )
    return float(excess / (pulls.std(ddof=1) * np.sqrt(len(pulls)) + 1e-300)) if excess < most / 4 else 0.0


def peclet_number(band: Band, drift: Array) -> float:
    """q v τ: the phase by which this drift turns the band's modes in the time τ that they take to decay."""
    early, late = (band.covariance(steps).sum() for steps in (1, 2))
    if not 0 < late < early:
        return 0.0
    return float(band.ring_signal() @ band.q * np.hypot(*drift) * band.lag / np.log(early / late))
